#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry GaussianAnomalyEntry();

}  // namespace learnd
