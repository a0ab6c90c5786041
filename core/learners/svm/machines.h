#pragma once

#include "core/features/matrix_learner.h"
#include "core/learners/svm/calibration.h"

// The linear machine and the kernel machine.

namespace learnd {

// What is left unset follows the data.
struct SvmSettings {
  std::optional<double> c;
  std::optional<double> epsilon;
  std::optional<double> gamma;
  std::optional<double> tolerance;
  KernelFunction function;  // All but its gamma.
  bool squared_loss = false;
  size_t calibration_folds = 0;
  size_t cache_bytes = 0;
  uint64_t seed = 0;

  // Regression on targets standardised by `scale`.
  DualProblem Regression(const Targets& targets, TargetScale scale, double default_tolerance) const;
  // The class `positive` against the others among `rows`.
  DualProblem Classification(const Targets& targets, std::span<const uint32_t> rows,
                             int32_t positive, double default_tolerance) const;
};

inline constexpr char kUnconvergedNote[] =
    "The solver reached its limit of steps before its tolerance; lower c, or leave scale at auto.";

// One machine for each class against the rest, or one for two classes or for values.
PredictorOrError FitLinearSvm(const Matrix& x, const Targets& targets, const SvmSettings& settings,
                              FitContext& context, std::vector<std::string>& notes);
PredictorOrError LoadLinearSvm(const StateReader& state, MatrixShape shape, size_t labels);

// One machine for each pair of classes, or one for values.
PredictorOrError FitKernelSvm(const Matrix& x, const Targets& targets, const SvmSettings& settings,
                              FitContext& context, std::vector<std::string>& notes);
PredictorOrError LoadKernelSvm(const StateReader& state, MatrixShape shape, size_t labels);

}  // namespace learnd
