#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry TreeEntry();
CatalogEntry ForestEntry();
CatalogEntry BoostedTreesEntry();
CatalogEntry IsolationForestEntry();

}  // namespace learnd
