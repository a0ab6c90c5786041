#pragma once

#include "core/features/matrix_learner.h"
#include "core/math/optimisers.h"

namespace learnd {

// The parameters that `linear` and `logistic` share, and the iterative fit that they choose.
struct LinearSettings {
  // Those after `l1`, `l2` and `solver`, which each learner declares in its own words.
  static std::vector<ParameterSpec> SharedParameters();
  static absl::StatusOr<LinearSettings> Parse(const Parameters& parameters);

  void AdjustEncoding(EncodingOptions& options) const;

  // Minimises the objective from `intercepts`, one for each output, with other coefficients 0.
  // `default_l2` stands for auto.
  absl::StatusOr<Optimum> Minimise(const Matrix& x, const Targets& targets, Loss loss,
                                   std::span<const double> intercepts, double default_l2,
                                   FitContext& context, std::vector<std::string>& notes) const;
  static size_t EstimateMemory(size_t rows, size_t features, size_t outputs);

  double l1 = 0;
  std::optional<double> l2;
  std::string solver;
  bool intercept = true;
  std::optional<double> tolerance;
  OptimiserOptions optimiser;
};

// Up to this many features, solver=auto may form their Gram matrix.
inline constexpr size_t kFewFeatures = 2048;

// Fails if `x` is too wide for a solver that needs the Gram matrix.
absl::Status CheckGramFits(const Matrix& x, absl::string_view solver);

}  // namespace learnd
