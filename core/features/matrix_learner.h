#pragma once

#include "core/evaluate/tasks.h"
#include "core/features/encoder.h"
#include "core/math/kernels/losses.h"
#include "core/model/catalog.h"

// The adapter for classification and regression. A learner implements the two narrow interfaces
// below, and MatrixEntry gives it columns bound by name, preprocessing that is fitted and saved
// with the model, labels, weights and output columns.

namespace learnd {

struct Targets {
  std::vector<double> values;       // Regression.
  std::vector<int32_t> classes;     // Classification: indices into `labels`.
  std::vector<std::string> labels;  // Two or more for classification, and none for regression.
  // Row weights times class weights, scaled to a mean of 1; or empty if all are equal.
  std::vector<double> weights;
  double total_weight = 0;  // Before that scaling.
};

// Null where a vector is empty.
kernels::RowTargets PointersTo(const Targets& targets);

// The mean and deviation of regression targets. The deviation is above 0.
struct TargetScale {
  double mean = 0;
  double deviation = 1;

  std::vector<double> Standardise(std::span<const double> values) const;
};
TargetScale ScaleOf(const Targets& targets);

struct LabelledRows;
// Moves the targets out of `rows`, checks them, and applies the parameter below if it is declared.
absl::StatusOr<Targets> TakeTargets(LabelledRows& rows, const Signature& signature,
                                    const Parameters& parameters);
ParameterSpec ClassWeightsParameter();

// What a predictor's features and outputs stand for.
struct MatrixLegend {
  const Encoder& encoder;
  const Schema& inputs;
  std::span<const std::string> labels;
};

// A fitted model over matrix rows. Thread-safe.
class MatrixPredictor {
 public:
  virtual ~MatrixPredictor() = default;

  // Writes a value for each row, or a probability for each label. A row's result must not depend
  // on the other rows; one that is not finite becomes an error.
  virtual void Predict(const RowBlock& block, double* out) const = 0;
  // The class to predict. By default, the first of the likeliest.
  virtual int32_t Decide(std::span<const double> probabilities) const;

  // For a regressor with prediction intervals, each is the prediction plus or minus
  // IntervalFactor(coverage) times the row's Deviations.
  virtual std::optional<double> IntervalFactor(double /*coverage*/) const { return std::nullopt; }
  virtual void Deviations(const RowBlock& /*block*/, double* /*out*/) const {}

  // As Model's.
  virtual size_t WorkPerRow() const { return 0; }
  virtual Json Describe(const MatrixLegend& legend) const = 0;
  virtual void Save(StateWriter& state) const = 0;
  virtual size_t MemoryBytes() const = 0;
};

using PredictorOrError = absl::StatusOr<std::unique_ptr<MatrixPredictor>>;

// An immutable way to fit a MatrixPredictor. Thread-safe.
class MatrixLearner {
 public:
  virtual ~MatrixLearner() = default;

  // May change how features are made, where the user's choices leave room.
  virtual void AdjustEncoding(EncodingOptions& /*options*/) const {}
  virtual PredictorOrError Fit(const Matrix& x, const Targets& targets, FitContext& context,
                               std::vector<std::string>& notes) const = 0;
  // Beside the matrix and the targets. `labels` is 0 for regression.
  virtual size_t EstimateMemory(size_t rows, size_t features, size_t labels) const = 0;
  // Beside that, how many copies of the rows it makes as 32-bit points.
  virtual size_t PointCopies() const { return 0; }
};

// All that the adapter needs to know of one kind of learner.
struct MatrixKind {
  std::string name;
  std::string summary;
  std::vector<const Task*> tasks;
  std::vector<ParameterSpec> parameters;  // Its own. The adapter adds those that it reads.
  absl::StatusOr<std::unique_ptr<MatrixLearner>> (*create)(const Parameters& parameters);
  // `labels` is 0 for regression.
  PredictorOrError (*load)(const StateReader& state, MatrixShape shape, size_t labels);
};

// The parts of MatrixEntry that need not be a template.
CatalogEntry DescribeMatrixKind(const MatrixKind& kind);
absl::StatusOr<std::unique_ptr<Learner>> CreateMatrixLearner(const MatrixKind& kind,
                                                             const Parameters& parameters);
absl::StatusOr<std::unique_ptr<Model>> LoadMatrixModel(const MatrixKind& kind,
                                                       const StateReader& state,
                                                       const Catalog& catalog);

template <MatrixKind (*Kind)()>
CatalogEntry MatrixEntry() {
  CatalogEntry entry = DescribeMatrixKind(Kind());
  entry.create = [](const Parameters& parameters, Learners /*children*/) {
    return CreateMatrixLearner(Kind(), parameters);
  };
  entry.load = [](const StateReader& state, const Catalog& catalog) {
    return LoadMatrixModel(Kind(), state, catalog);
  };
  return entry;
}

}  // namespace learnd
