#pragma once

#include "core/model/catalog.h"

// The learners that combine any others.

namespace learnd {

CatalogEntry BaggingEntry();
CatalogEntry AdaBoostEntry();
CatalogEntry VotingEntry();
CatalogEntry StackingEntry();
CatalogEntry SelfTrainingEntry();

}  // namespace learnd
