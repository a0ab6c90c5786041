#pragma once

#include "core/learners/neural/trainer.h"

namespace learnd {

struct EpochOptions {
  StepOptions step;
  double learning_rate = 0;
  size_t batch_size = 0;
  size_t epochs = 0;
  bool early_stopping = false;
  size_t patience = 0;
};

struct TrainedNetwork {
  Network network;
  size_t epochs = 0;  // That made it.
};

// Mini-batch descent from `start`, over the rows in a new order each epoch. Values in `targets`
// have mean 0 and deviation 1. Divergence is an error that says what to change.
//
// Without early stopping, the rate falls to 0 in a straight line over the second half. With it,
// the rate halves whenever held-out rows have not gained for a while, and the best epoch is kept.
// Since few rows cannot spare any, for those the held-out rows only choose the number of epochs.
absl::StatusOr<TrainedNetwork> TrainNetwork(const Network& start, const Points& points,
                                            kernels::RowTargets targets,
                                            const EpochOptions& options, FitContext& context);

}  // namespace learnd
