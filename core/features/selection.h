#pragma once

#include "core/model/catalog.h"

namespace learnd {

// `select`, a step that hands on the features that say most about the target.
CatalogEntry SelectEntry();

}  // namespace learnd
