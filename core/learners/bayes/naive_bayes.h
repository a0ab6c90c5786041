#pragma once

#include "core/model/catalog.h"

namespace learnd {

// `naive_bayes`: a classifier that takes the columns to be independent within each class.
CatalogEntry NaiveBayesEntry();

}  // namespace learnd
