#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry KnnEntry();

}  // namespace learnd
