#pragma once

#include "core/model/catalog.h"

namespace learnd {

CatalogEntry BayesNetEntry();

}  // namespace learnd
