#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry LogisticEntry();

}  // namespace learnd
