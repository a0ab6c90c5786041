#include <nlohmann/json.hpp>
#include <numeric>

#include "core/learners/linear/coefficients.h"
#include "core/learners/svm/machines.h"
#include "core/math/loss.h"
#include "core/math/optimisers.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr double kDualTolerance = 0.05;

size_t CountOutputs(size_t labels) { return labels > 2 ? labels : 1; }
int32_t PositiveClass(size_t output, size_t outputs) { return outputs == 1 ? 1 : output; }

struct LinearMachines {
  Doubles w;
  std::vector<Calibration> calibrations;  // For regression, none.
  bool converged = true;
};

class LinearSvmPredictor final : public MatrixPredictor {
 public:
  LinearSvmPredictor(LinearMachines machines, size_t labels)
      : machines_(std::move(machines)), labels_(labels) {}

  void Save(StateWriter& state) const override {
    state.Scalar<uint8_t>("linear", 1);
    state.Array("coefficients", machines_.w);
    SaveCalibrations(machines_.calibrations, state);
  }

  void Predict(const RowBlock& block, double* out) const override {
    const size_t outputs = CountOutputs(labels_);
    kernels::Multiply(block, machines_.w.data(), outputs, out);
    // Backwards, because one score may become two probabilities in the same array.
    for (size_t r = labels_ == 0 ? 0 : block.rows; r-- > 0;) {
      const std::span row(out + r * labels_, labels_);
      if (outputs == 1) {
        const double odds = machines_.calibrations[0](out[r]);
        row[0] = std::isfinite(odds) ? Sigmoid(-odds) : odds;
        row[1] = Sigmoid(odds);
        continue;
      }
      for (size_t k = 0; k < outputs; ++k) {
        row[k] = -LogisticLoss(machines_.calibrations[k](row[k]), 1).value;
      }
      Softmax(row);
    }
  }

  Json Describe(const MatrixLegend& legend) const override {
    const CoefficientTable table(legend, machines_.w, {}, 1);
    Json description = {{"kernel", "linear"}};
    if (labels_ == 2) description["positive_label"] = legend.labels[1];
    if (labels_ <= 2) description["coefficients"] = table.Coefficients(0);
    for (size_t k = 0; k < labels_ && labels_ > 2; ++k) {
      description["coefficients"][legend.labels[k]] = table.Coefficients(k);
    }
    table.NoteOmissions(description);
    return description;
  }

  size_t MemoryBytes() const override { return machines_.w.size() * sizeof(double); }

 private:
  const LinearMachines machines_;
  const size_t labels_;
};

// With many rows for each feature the dual is slow, so this minimises  |w|^2 / 2 + c (the sum of
// squared losses)  itself. The scores are about `unit` in size.
absl::StatusOr<Optimum> MinimisePrimal(const Matrix& x, Objective::Terms terms, double unit,
                                       const SvmSettings& settings, FitContext& context) {
  terms.l2 = 1 / (settings.c.value_or(1) * static_cast<double>(x.rows()));
  Objective objective(x, terms, context);
  return MinimiseByLbfgs(objective, Doubles(objective.size()),
                         {.tolerance = unit * settings.tolerance.value_or(1e-4)});
}

// For the targets that `scale` standardised.
LinearMachines Unscaled(Doubles w, bool converged, TargetScale scale, MatrixShape shape) {
  for (double& coefficient : w) coefficient *= scale.deviation;
  w[shape.constant()] += scale.mean;
  return {std::move(w), {}, converged};
}

// The target is measured in epsilons, which changes nothing else because the loss is squared.
absl::StatusOr<LinearMachines> FitPrimalValues(const Matrix& x, const Targets& targets,
                                               const SvmSettings& settings, FitContext& context) {
  const auto [mean, deviation] = ScaleOf(targets);
  const TargetScale scale = {mean,
                             std::max(settings.epsilon.value_or(deviation / 10), 1e-6 * deviation)};
  const std::vector<double> values = scale.Standardise(targets.values);
  if (std::ranges::all_of(values, [](double value) { return std::abs(value) <= 1; })) {
    return Unscaled(Doubles(x.shape().columns()), true, scale, x.shape());
  }
  Objective::Terms terms = {.loss = Loss::kSquaredExcess, .targets = PointersTo(targets)};
  terms.targets.values = values.data();
  ASSIGN_OR_RETURN(Optimum optimum,
                   MinimisePrimal(x, terms, deviation / scale.deviation, settings, context));
  return Unscaled(std::move(optimum.w), optimum.converged, scale, x.shape());
}

// With so many rows, their scores are hardly biased, and serve for calibration.
absl::StatusOr<LinearMachines> FitPrimal(const Matrix& x, const Targets& targets,
                                         const SvmSettings& settings, FitContext& context) {
  if (targets.labels.empty()) return FitPrimalValues(x, targets, settings, context);
  constexpr size_t kCalibrationRows = 20'000;
  const size_t outputs = CountOutputs(targets.labels.size());
  ASSIGN_OR_RETURN(
      Optimum optimum,
      MinimisePrimal(x, {Loss::kSquaredHinge, outputs, PointersTo(targets)}, 1, settings, context));
  std::vector<Calibrator> calibrators(outputs);
  std::vector<double> scores(outputs);
  BlockBuffer buffer;
  // An even sample of each class, whose rows stand for those left out.
  for (const std::vector<uint32_t>& rows : RowsByClass(targets.classes, targets.labels.size())) {
    const size_t count = std::min(rows.size(), kCalibrationRows / targets.labels.size());
    for (size_t i = 0; i < count; ++i) {
      const size_t row = rows[i * rows.size() / count];
      kernels::Multiply(x.Read(row, row + 1, buffer), optimum.w.data(), outputs, scores.data());
      const double weight = (targets.weights.empty() ? 1 : targets.weights[row]) *
                            static_cast<double>(rows.size()) / static_cast<double>(count);
      for (size_t k = 0; k < outputs; ++k) {
        calibrators[k].Add(scores[k], targets.classes[row] == PositiveClass(k, outputs), weight);
      }
    }
  }
  LinearMachines machines = {std::move(optimum.w), std::vector<Calibration>(outputs),
                             optimum.converged};
  ParallelFor(outputs, [&](size_t k) { machines.calibrations[k] = calibrators[k].Fit(); });
  return machines;
}

class DualFit {
 public:
  DualFit(const Matrix& x, const SvmSettings& settings, const FitContext& context)
      : settings_(settings),
        interruption_(context),
        x_(x.Read(0, x.rows(), buffer_)),
        lengths_(SquaredLengths(x_)) {}

  absl::StatusOr<LinearSolution> Solve(const DualProblem& problem) const {
    return SolveLinearDual(problem, x_, lengths_, settings_.squared_loss, settings_.seed,
                           interruption_);
  }

  absl::StatusOr<LinearSolution> SolveAndCalibrate(const DualProblem& problem,
                                                   Calibration& calibration) const {
    const CalibrationFolds folds(problem, settings_.calibration_folds, settings_.seed);
    std::vector<absl::StatusOr<LinearSolution>> solutions(1 + folds.used());
    ParallelFor(solutions.size(), [&](size_t i) {
      solutions[i] = i == 0 ? Solve(problem) : Solve(folds.Without(i - 1));
    });
    Calibrator calibrator;
    const auto add = [&](const LinearSolution& solution, size_t row) {
      double score = 0;
      kernels::Multiply(x_.Slice(row, row + 1), solution.w.data(), 1, &score);
      calibrator.Add(score, problem.targets[row] > 0, problem.costs[row]);
    };
    for (const auto& solution : solutions) RETURN_IF_ERROR(solution.status());
    for (size_t fold = 0; fold < folds.used(); ++fold) {
      for (const uint32_t row : folds.HeldOut(fold)) add(*solutions[fold + 1], row);
    }
    for (size_t row = 0; row < x_.rows && folds.used() == 0; ++row) add(*solutions[0], row);
    calibration = calibrator.Fit();
    return std::move(solutions[0]);
  }

 private:
  const SvmSettings& settings_;
  const Interruption interruption_;
  BlockBuffer buffer_;
  const RowBlock x_;
  const std::vector<double> lengths_;
};

absl::StatusOr<LinearMachines> FitDual(const Matrix& x, const Targets& targets,
                                       const SvmSettings& settings, FitContext& context) {
  const DualFit fit(x, settings, context);
  context.ReportProgress("optimising", 0);
  if (targets.labels.empty()) {
    const TargetScale scale = ScaleOf(targets);
    ASSIGN_OR_RETURN(LinearSolution solution,
                     fit.Solve(settings.Regression(targets, scale, kDualTolerance)));
    return Unscaled(std::move(solution.w), solution.converged, scale, x.shape());
  }
  const size_t outputs = CountOutputs(targets.labels.size());
  std::vector<uint32_t> rows(x.rows());
  std::iota(rows.begin(), rows.end(), 0);
  LinearMachines machines = {Doubles(x.shape().columns() * outputs),
                             std::vector<Calibration>(outputs)};
  std::vector<absl::StatusOr<LinearSolution>> solutions(outputs);
  std::atomic<size_t> done = 0;
  ParallelFor(outputs, [&](size_t k) {
    solutions[k] = fit.SolveAndCalibrate(
        settings.Classification(targets, rows, PositiveClass(k, outputs), kDualTolerance),
        machines.calibrations[k]);
    context.ReportProgress("optimising", static_cast<double>(++done) / outputs);
  });
  for (size_t k = 0; k < outputs; ++k) {
    RETURN_IF_ERROR(solutions[k].status());
    machines.converged &= solutions[k]->converged;
    for (size_t j = 0; j < x.shape().columns(); ++j) {
      machines.w[x.shape().Coefficient(j, k, outputs)] = solutions[k]->w[j];
    }
  }
  return machines;
}

}  // namespace

PredictorOrError FitLinearSvm(const Matrix& x, const Targets& targets, const SvmSettings& settings,
                              FitContext& context, std::vector<std::string>& notes) {
  constexpr size_t kRowsPerFeature = 20;
  const bool primal = settings.squared_loss && x.rows() >= kRowsPerFeature * x.shape().features();
  ASSIGN_OR_RETURN(LinearMachines machines,
                   (primal ? FitPrimal : FitDual)(x, targets, settings, context));
  if (!machines.converged) notes.emplace_back(kUnconvergedNote);
  return std::make_unique<LinearSvmPredictor>(std::move(machines), targets.labels.size());
}

PredictorOrError LoadLinearSvm(const StateReader& state, MatrixShape shape, size_t labels) {
  LinearMachines machines;
  ASSIGN_OR_RETURN(machines.w,
                   LoadCoefficients(state, "coefficients", shape, CountOutputs(labels)));
  ASSIGN_OR_RETURN(machines.calibrations,
                   LoadCalibrations(state, labels == 0 ? 0 : CountOutputs(labels)));
  return std::make_unique<LinearSvmPredictor>(std::move(machines), labels);
}

}  // namespace learnd
