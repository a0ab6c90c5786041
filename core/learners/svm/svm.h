#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry SvmEntry();

}  // namespace learnd
