#pragma once

#include "core/model/catalog.h"

namespace learnd {

// `online_linear`: least squares, logistic or softmax regression, learned a row at a time.
CatalogEntry OnlineLinearEntry();

}  // namespace learnd
