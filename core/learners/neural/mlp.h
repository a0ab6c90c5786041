#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry MlpEntry();

}  // namespace learnd
