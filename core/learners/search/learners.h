#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry AutoEntry();
CatalogEntry TuneEntry();

}  // namespace learnd
