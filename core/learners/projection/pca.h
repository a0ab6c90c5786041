#pragma once

#include "core/model/catalog.h"

namespace learnd {

// The optional role target only keeps its column out of the inputs. Output: the vector
// "projection". To explain, and for scoring: "error", the squared distance of the scaled row from
// its reconstruction, and "spread", that from the mean. To explain: the vector "reconstruction".
const Task& ProjectionTask();

CatalogEntry PcaEntry();

}  // namespace learnd
