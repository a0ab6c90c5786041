#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry SpamEntry();

}  // namespace learnd
