#pragma once

#include "core/model/catalog.h"

// Shows a learner each column of dates as the columns NAME:days, :month, :day, :weekday and, if
// there are times, :hour.

namespace learnd {

// Data with no dates goes to `learner` as it is, and gives that learner's own model. A column that
// has a role, or is declared a category, is not taken for dates.
std::unique_ptr<Learner> WithDates(std::unique_ptr<Learner> learner);

// The model that is shown the parts of `model`'s dates, or `model` if it reads none.
const Model& BehindDates(const Model& model);

// Users cannot name it as a learner.
CatalogEntry DatedEntry();

}  // namespace learnd
