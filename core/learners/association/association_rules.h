#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Input: a list of items, or the roles basket and item. Outputs: the lists "items" and "scores".
// For scoring, on one row of each basket: "rules_fired", the rules whose left side is in the
// basket; "rules_held", those whose right side is too; and "by_chance", the sum of the former's
// right sides' supports.
const Task& AssociationTask();

CatalogEntry AssociationRulesEntry();

}  // namespace learnd
