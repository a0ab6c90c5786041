#pragma once

#include "core/features/matrix_learner.h"
#include "core/learners/online/example.h"
#include "core/learners/online/label_set.h"
#include "core/math/points.h"

// For classifiers and regressors that are fitted on all rows at once, as points, and can then go on
// learning row by row. Their preprocessing is fitted once, and never changes.

namespace learnd {

// The mathematics of such a model. An output is one value for regression, and otherwise a
// probability for each class so far.
class PointRule {
 public:
  virtual ~PointRule() = default;

  // Writes each point's output. One that is not finite becomes an error.
  virtual void Score(const Points& points, double* out) const = 0;
  // Columns that say why, or none.
  virtual Table Explain(const Points& /*points*/) const { return {}; }
  // Learns a single point, adding its class if that is new. On failure nothing has changed.
  virtual absl::Status Learn(const Points& point, const Target& target) = 0;

  // Whether Score has anything to go on.
  virtual bool CanScore() const { return true; }
  virtual size_t WorkPerRow() const = 0;
  // Adds to the object `description`.
  virtual void Describe(Json& description) const = 0;
  virtual void Save(StateWriter state) const = 0;
  virtual size_t MemoryBytes() const = 0;
};

using RuleOrError = absl::StatusOr<std::unique_ptr<PointRule>>;

struct PointShape {
  size_t width = 0;
  size_t sparse_width = 0;
  bool classifies = false;
  size_t classes = 0;
};

struct PointTraining {
  PointShape shape;
  Points points;
  Targets targets;
  Buffer<uint32_t> kept;  // As LabelledRows's.
  size_t rows_given = 0;
  const PointRule* source = nullptr;  // For transfer: a rule of the same kind.
  bool same_outputs = false;          // Whether it has the same task and classes.
};

class PointLearner : public Learner {
 public:
  PointLearner(std::string kind, Parameters parameters, EncodingOptions encoding)
      : kind_(std::move(kind)),
        parameters_(std::move(parameters)),
        encoding_(std::move(encoding)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const final;
  size_t EstimateMemory(const Dataset& data) const final;
  // The preprocessing is fitted on `sample`.
  absl::StatusOr<FitResult> Start(const Dataset& sample) const final;

 protected:
  const Parameters& parameters() const { return parameters_; }

 private:
  // As for PointLayout::Choose.
  virtual bool UsesUnitLength() const { return false; }
  // A stored model of the same kind, whose inputs and preprocessing to take over; or empty.
  virtual std::string SourceName() const { return ""; }
  virtual RuleOrError FitRule(const PointTraining& training, FitContext& context,
                              std::vector<std::string>& notes) const = 0;
  // A rule of sample.shape that has learned nothing. The sample's targets have labels of their own.
  virtual RuleOrError StartRule(const PointTraining& sample) const = 0;
  // Beside the points.
  virtual size_t EstimateRuleMemory(size_t rows, PointShape shape) const = 0;

  const std::string kind_;
  const Parameters parameters_;
  const EncodingOptions encoding_;
};

// An online entry for both tasks, with the shared parameters added. It lacks `create` and `load`.
CatalogEntry DescribePointLearner(std::string name, std::string summary,
                                  std::vector<ParameterSpec> parameters);

absl::StatusOr<std::unique_ptr<Model>> LoadPointModel(
    std::string kind, const StateReader& state, const Catalog& catalog,
    RuleOrError (*load_rule)(const StateReader& state, PointShape shape));

}  // namespace learnd
