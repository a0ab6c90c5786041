#pragma once

#include "server/models/served_model.h"

// For models whose every row is costly, such as a search for neighbours.

namespace learnd {

// Whether a request of `bytes` is sure to take `model` little time.
bool AnswersQuickly(const ServedModel& model, size_t bytes);

// Model::Predict. A costly batch is shared with further threads, of which the whole process has
// fewer than `threads` at a time. They are not ParallelFor's, which have the low priority of jobs.
absl::StatusOr<Table> PredictShared(const Model& model, const Table& rows, PredictContext& context,
                                    int threads);

}  // namespace learnd
