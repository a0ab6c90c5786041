#include "core/learners/linear/linear.h"

#include <nlohmann/json.hpp>

#include "core/learners/linear/coefficients.h"
#include "core/learners/linear/linear_settings.h"
#include "core/math/least_squares.h"
#include "core/math/student_t.h"

namespace learnd {
namespace {

class LinearPredictor final : public MatrixPredictor {
 public:
  explicit LinearPredictor(LeastSquaresFit fit) : fit_(std::move(fit)) {}

  static PredictorOrError Load(const StateReader& state, MatrixShape shape, size_t /*labels*/) {
    LeastSquaresFit fit;
    ASSIGN_OR_RETURN(fit.coefficients, LoadCoefficients(state, "coefficients", shape, 1));
    ASSIGN_OR_RETURN(fit.corrections, state.Array<double>("corrections"));
    ASSIGN_OR_RETURN(const uint64_t rank, state.Scalar<uint64_t>("rank"));
    if (rank > shape.columns() || !AllFinite(fit.corrections) ||
        (!fit.corrections.empty() && fit.corrections.size() != shape.columns())) {
      return state.Damaged("its coefficients do not match its features");
    }
    if (rank > 0) {
      Uncertainty& uncertainty = fit.uncertainty.emplace();
      uncertainty.rank = rank;
      ASSIGN_OR_RETURN(uncertainty.rows, state.Scalar<uint64_t>("rows"));
      ASSIGN_OR_RETURN(uncertainty.deviation, state.Scalar<double>("deviation"));
      ASSIGN_OR_RETURN(uncertainty.whitener, LoadCoefficients(state, "whitener", shape, rank));
      if (uncertainty.rows <= rank || !std::isfinite(uncertainty.deviation)) {
        return state.Damaged("its residual deviation is impossible");
      }
    }
    return std::make_unique<LinearPredictor>(std::move(fit));
  }

  void Save(StateWriter& state) const override {
    state.Array("coefficients", fit_.coefficients);
    state.Array("corrections", fit_.corrections);
    state.Scalar<uint64_t>("rank", fit_.uncertainty ? fit_.uncertainty->rank : 0);
    if (!fit_.uncertainty) return;
    state.Scalar<uint64_t>("rows", fit_.uncertainty->rows);
    state.Scalar("deviation", fit_.uncertainty->deviation);
    state.Array("whitener", fit_.uncertainty->whitener);
  }

  void Predict(const RowBlock& block, double* out) const override {
    kernels::Multiply(block, fit_.coefficients.data(), 1, out);
  }

  std::optional<double> IntervalFactor(double coverage) const override {
    if (!fit_.uncertainty) return std::nullopt;
    return StudentCriticalValue(coverage, fit_.uncertainty->rows - fit_.uncertainty->rank);
  }

  // The error of a new row, and that of the fitted value, are independent.
  void Deviations(const RowBlock& block, double* out) const override {
    const auto& [rows, rank, deviation, whitener] = *fit_.uncertainty;
    Doubles whitened(block.rows * rank);
    kernels::Multiply(block, whitener.data(), rank, whitened.data());
    for (size_t r = 0; r < block.rows; ++r) {
      const std::span row(&whitened[r * rank], rank);
      out[r] = deviation * std::sqrt(1 + Dot(row, row) / static_cast<double>(rows));
    }
  }

  Json Describe(const MatrixLegend& legend) const override {
    const CoefficientTable table(legend, fit_.coefficients, fit_.corrections,
                                 fit_.uncertainty ? 2 : 1);
    Json description = {{"coefficients", table.Coefficients(0)}};
    if (fit_.uncertainty) {
      description["standard_errors"] = table.Keyed(StandardErrors(table, legend.encoder.shape()));
      description["residual_deviation"] = fit_.uncertainty->deviation;
      description["degrees_of_freedom"] = fit_.uncertainty->rows - fit_.uncertainty->rank;
    }
    table.NoteOmissions(description);
    return description;
  }

  size_t MemoryBytes() const override {
    return sizeof(double) * (fit_.coefficients.size() + fit_.corrections.size() +
                             (fit_.uncertainty ? fit_.uncertainty->whitener.size() : 0));
  }

 private:
  std::vector<double> StandardErrors(const CoefficientTable& table, MatrixShape shape) const {
    const Uncertainty& uncertainty = *fit_.uncertainty;
    const double factor = uncertainty.deviation / std::sqrt(static_cast<double>(uncertainty.rows));
    std::vector<double> errors(shape.columns());
    for (size_t k = 0; k < uncertainty.rank; ++k) {
      const std::vector<double> direction = table.converter()([&](size_t column) {
        return factor * uncertainty.whitener[shape.Coefficient(column, k, uncertainty.rank)];
      });
      for (size_t j = 0; j < errors.size(); ++j) errors[j] = std::hypot(errors[j], direction[j]);
    }
    return errors;
  }

  const LeastSquaresFit fit_;
};

class LinearLearner final : public MatrixLearner {
 public:
  explicit LinearLearner(LinearSettings settings) : settings_(std::move(settings)) {}

  static absl::StatusOr<std::unique_ptr<MatrixLearner>> Create(const Parameters& parameters) {
    ASSIGN_OR_RETURN(LinearSettings settings, LinearSettings::Parse(parameters));
    return std::make_unique<LinearLearner>(std::move(settings));
  }

  void AdjustEncoding(EncodingOptions& options) const override {
    settings_.AdjustEncoding(options);
  }

  PredictorOrError Fit(const Matrix& x, const Targets& targets, FitContext& context,
                       std::vector<std::string>& notes) const override {
    LeastSquaresFit fit;
    if (SolvesDirectly(x)) {
      RETURN_IF_ERROR(CheckGramFits(x, "direct"));
      ASSIGN_OR_RETURN(
          fit, SolveLeastSquares(x, targets.values, targets.weights, *settings_.l2, context));
    } else {
      const double mean = MeanValue(targets);
      ASSIGN_OR_RETURN(Optimum optimum, settings_.Minimise(x, targets, Loss::kSquared, {&mean, 1},
                                                           0, context, notes));
      fit.coefficients = std::move(optimum.w);
    }
    if (!AllFinite(fit.coefficients)) {
      return Invalid("the coefficients overflow; rescale the features or the target");
    }
    if (fit.dependent > 0) {
      notes.push_back(absl::StrCat(
          "Some features are combinations of the others (", fit.dependent, "), as the levels of a ",
          "category always are; of the equally good fits, this has the smallest coefficients."));
    }
    return std::make_unique<LinearPredictor>(std::move(fit));
  }

  size_t EstimateMemory(size_t rows, size_t features, size_t /*labels*/) const override {
    return LinearSettings::EstimateMemory(rows, features, 1);
  }

 private:
  bool SolvesDirectly(const Matrix& x) const {
    if (settings_.solver != "auto") return settings_.solver == "direct";
    const size_t features = x.shape().features();
    return settings_.l1 == 0 && features <= std::clamp<size_t>(x.rows(), 256, kFewFeatures);
  }

  static double MeanValue(const Targets& targets) {
    double sum = 0;
    for (size_t row = 0; row < targets.values.size(); ++row) {
      sum += targets.values[row] * (targets.weights.empty() ? 1 : targets.weights[row]);
    }
    return sum / static_cast<double>(targets.values.size());
  }

  const LinearSettings settings_;
};

MatrixKind LinearKind() {
  std::vector<ParameterSpec> parameters = {
      {.name = "l1",
       .default_value = "0",
       .help = "The lasso penalty in the objective (mean squared error)/2 + l1 |w|_1 + l2/2 |w|^2, "
               "where w are the coefficients of the scaled features."},
      {.name = "l2",
       .default_value = "0",
       .help = "The ridge penalty in that objective. With l1 too, this is the elastic net."},
      {.name = "solver",
       .type = ParameterSpec::Type::kChoice,
       .default_value = "auto",
       .help = "direct factorises, and with no penalty gives standard errors and intervals; gd, "
               "minibatch and sgd are gradient descent on all, some or single rows. auto is "
               "direct, or coordinate with l1, or lbfgs for wide data.",
       .choices = {"auto", "direct", "coordinate", "lbfgs", "gd", "minibatch", "sgd"}}};
  std::ranges::move(LinearSettings::SharedParameters(), std::back_inserter(parameters));
  return {.name = "linear",
          .summary = "Linear regression: least squares, ridge, lasso and elastic net.",
          .tasks = {&RegressionTask()},
          .parameters = std::move(parameters),
          .create = LinearLearner::Create,
          .load = LinearPredictor::Load};
}

}  // namespace

CatalogEntry LinearEntry() { return MatrixEntry<LinearKind>(); }

}  // namespace learnd
