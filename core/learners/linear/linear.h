#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry LinearEntry();

}  // namespace learnd
