#pragma once

#include "core/model/trained_model.h"

namespace learnd {

// Reads a model that learnd exported, an XGBoost JSON model or a LightGBM text model. What cannot
// be reproduced exactly is refused by name, and so is a file that `memory_bytes` could not parse.
absl::StatusOr<TrainedModel> ReadModelFile(absl::string_view bytes, const Catalog& catalog,
                                           size_t memory_bytes);

}  // namespace learnd
