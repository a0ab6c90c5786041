#pragma once

#include <optional>

#include "core/math/objective.h"

// Each optimiser minimises an Objective from the starting coefficients `w`. It reports progress to
// the objective's context and stops promptly when that is cancelled.

namespace learnd {

struct OptimiserOptions {
  // Iterations, or for the stochastic method passes over the rows.
  size_t max_iterations = 1000;
  // Stop once no slope of the objective exceeds this, in units of the feature's own size where
  // that is above 1, and of the target's standard deviation.
  double tolerance = 1e-6;
  // For the two gradient descents. Unset, it is found from the data.
  std::optional<double> learning_rate;
  size_t batch_size = 1;
  uint64_t seed = 0;
};

struct Optimum {
  Doubles w;
  double value = 0;
  size_t iterations = 0;
  bool converged = false;  // False if max_iterations ended the search.
};

// L-BFGS, and with an L1 term its orthant-wise variant OWL-QN. Starts from a diagonal estimate of
// the Hessian, and takes up the objective's full curvature once that would repay its cost.
absl::StatusOr<Optimum> MinimiseByLbfgs(Objective& objective, Doubles w,
                                        const OptimiserOptions& options);

// Proximal Newton: cyclic coordinate descent on the quadratic model of the objective, then a line
// search. For the squared loss the model is exact. Needs at most kMaxGramFeatures features.
absl::StatusOr<Optimum> MinimiseByCoordinateDescent(Objective& objective, Doubles w,
                                                    const OptimiserOptions& options);

// Proximal gradient descent on all rows at once. With no learning rate, each step is the
// Barzilai-Borwein one, halved until the objective falls. With one, a rise is an error.
absl::StatusOr<Optimum> MinimiseByGradientDescent(Objective& objective, Doubles w,
                                                  const OptimiserOptions& options);

// Gradient descent on shuffled batches of rows, at learning_rate / sqrt(1 + passes made). Also
// stops when several passes in a row gain less than `tolerance` of the objective.
absl::StatusOr<Optimum> MinimiseByStochasticDescent(Objective& objective, Doubles w,
                                                    const OptimiserOptions& options);

}  // namespace learnd
