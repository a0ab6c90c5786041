#include "core/learners/linear/logistic.h"

#include <nlohmann/json.hpp>

#include "core/learners/linear/coefficients.h"
#include "core/learners/linear/linear_settings.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

constexpr double kEvenOdds = 0.5;

// Two labels share one score, which is for the later of them.
size_t CountOutputs(size_t labels) { return labels == 2 ? 1 : labels; }

class LogisticPredictor final : public MatrixPredictor {
 public:
  LogisticPredictor(Doubles coefficients, size_t labels, bool one_versus_all, double threshold)
      : coefficients_(std::move(coefficients)),
        labels_(labels),
        one_versus_all_(one_versus_all),
        threshold_(threshold) {}

  static PredictorOrError Load(const StateReader& state, MatrixShape shape, size_t labels) {
    ASSIGN_OR_RETURN(Doubles coefficients,
                     LoadCoefficients(state, "coefficients", shape, CountOutputs(labels)));
    ASSIGN_OR_RETURN(const uint8_t one_versus_all, state.Scalar<uint8_t>("one_versus_all"));
    ASSIGN_OR_RETURN(const double threshold, state.Scalar<double>("threshold"));
    if (!(threshold >= 0 && threshold <= 1)) return state.Damaged("its threshold is impossible");
    return std::make_unique<LogisticPredictor>(std::move(coefficients), labels, one_versus_all != 0,
                                               threshold);
  }

  void Save(StateWriter& state) const override {
    state.Array("coefficients", coefficients_);
    state.Scalar<uint8_t>("one_versus_all", one_versus_all_);
    state.Scalar("threshold", threshold_);
  }

  void Predict(const RowBlock& block, double* out) const override {
    kernels::Multiply(block, coefficients_.data(), CountOutputs(labels_), out);
    if (labels_ == 2) {
      // Backwards, because each score becomes two probabilities in the same array.
      for (size_t r = block.rows; r-- > 0;) {
        const double score = out[r];
        out[2 * r] = std::isfinite(score) ? Sigmoid(-score) : score;
        out[2 * r + 1] = Sigmoid(score);
      }
      return;
    }
    for (size_t r = 0; r < block.rows; ++r) {
      const std::span scores(out + r * labels_, labels_);
      // Normalises the sigmoids through their logarithms, which cannot all underflow.
      if (one_versus_all_) {
        for (double& score : scores) score = -LogisticLoss(score, 1).value;
      }
      Softmax(scores);
    }
  }

  int32_t Decide(std::span<const double> probabilities) const override {
    if (labels_ == 2) return probabilities[1] > threshold_ ? 1 : 0;
    return MatrixPredictor::Decide(probabilities);
  }

  Json Describe(const MatrixLegend& legend) const override {
    const CoefficientTable table(legend, coefficients_, {}, 1);
    Json description = Json::object();
    if (labels_ == 2) {
      description["positive_label"] = legend.labels[1];
      description["threshold"] = threshold_;
      description["coefficients"] = table.Coefficients(0);
    } else {
      description["multiclass"] = one_versus_all_ ? "one_versus_all" : "softmax";
      for (size_t k = 0; k < labels_; ++k) {
        description["coefficients"][legend.labels[k]] = table.Coefficients(k);
      }
    }
    table.NoteOmissions(description);
    return description;
  }

  size_t MemoryBytes() const override { return coefficients_.size() * sizeof(double); }

 private:
  const Doubles coefficients_;
  const size_t labels_;
  const bool one_versus_all_;
  const double threshold_;
};

// About the best intercepts for a model with no features.
std::vector<double> PriorScores(const Targets& targets, Loss loss) {
  std::vector<double> counts(targets.labels.size(), 0.5);  // A label may have no rows.
  for (size_t row = 0; row < targets.classes.size(); ++row) {
    counts[targets.classes[row]] += targets.weights.empty() ? 1 : targets.weights[row];
  }
  if (counts.size() == 2) return {std::log(counts[1] / counts[0])};
  const auto labels = static_cast<double>(counts.size());
  const double total = static_cast<double>(targets.classes.size()) + 0.5 * labels;
  for (double& count : counts) {
    count = std::log(loss == Loss::kSoftmax ? count : count / (total - count));
  }
  return counts;
}

// Softmax ignores a common shift of its intercepts; by convention those of the centred features add
// up to 0.
void CentreIntercepts(MatrixShape shape, size_t labels, Doubles& w) {
  double mean = 0;
  for (size_t k = 0; k < labels; ++k)
    mean += w[shape.Coefficient(shape.constant(), k, labels)] / labels;
  for (size_t k = 0; k < labels; ++k) w[shape.Coefficient(shape.constant(), k, labels)] -= mean;
}

class LogisticLearner final : public MatrixLearner {
 public:
  LogisticLearner(LinearSettings settings, const Parameters& parameters)
      : settings_(std::move(settings)),
        one_versus_all_(parameters.Text("multiclass") == "one_versus_all"),
        threshold_(parameters.Real("threshold")) {}

  static absl::StatusOr<std::unique_ptr<MatrixLearner>> Create(const Parameters& parameters) {
    ASSIGN_OR_RETURN(LinearSettings settings, LinearSettings::Parse(parameters));
    return std::make_unique<LogisticLearner>(std::move(settings), parameters);
  }

  void AdjustEncoding(EncodingOptions& options) const override {
    settings_.AdjustEncoding(options);
  }

  PredictorOrError Fit(const Matrix& x, const Targets& targets, FitContext& context,
                       std::vector<std::string>& notes) const override {
    const size_t labels = targets.labels.size();
    if (labels > 2 && threshold_ != kEvenOdds) {
      return Invalid("threshold needs two labels, and the target has ", labels,
                     "; use class_weights to favour some");
    }
    const Loss loss = labels == 2 || one_versus_all_ ? Loss::kLogistic : Loss::kSoftmax;
    const double default_l2 = settings_.l1 > 0 ? 0 : 1 / targets.total_weight;
    ASSIGN_OR_RETURN(Optimum optimum,
                     settings_.Minimise(x, targets, loss, PriorScores(targets, loss), default_l2,
                                        context, notes));
    if (loss == Loss::kSoftmax) CentreIntercepts(x.shape(), labels, optimum.w);
    return std::make_unique<LogisticPredictor>(std::move(optimum.w), labels, one_versus_all_,
                                               threshold_);
  }

  size_t EstimateMemory(size_t rows, size_t features, size_t labels) const override {
    return LinearSettings::EstimateMemory(rows, features, CountOutputs(labels));
  }

 private:
  const LinearSettings settings_;
  const bool one_versus_all_;
  const double threshold_;
};

MatrixKind LogisticKind() {
  using Type = ParameterSpec::Type;
  std::vector<ParameterSpec> parameters = {
      {.name = "l1",
       .default_value = "0",
       .help = "The L1 penalty in the objective (mean log loss) + l1 |w|_1 + l2/2 |w|^2, where w "
               "are the coefficients of the scaled features."},
      {.name = "l2",
       .default_value = "auto",
       .help = "The L2 penalty in that objective. auto is 1 / (the total weight of the rows), or "
               "0 if l1 is set."},
      {.name = "solver",
       .type = Type::kChoice,
       .default_value = "auto",
       .help = "gd, minibatch and sgd are gradient descent on all, some or single rows. auto is "
               "lbfgs, or coordinate for l1 with two labels and few features.",
       .choices = {"auto", "lbfgs", "coordinate", "gd", "minibatch", "sgd"}},
      {.name = "multiclass",
       .type = Type::kChoice,
       .default_value = "softmax",
       .help = "For more than two labels: one joint model, or one for each label against the rest.",
       .choices = {"softmax", "one_versus_all"}},
      {.name = "threshold",
       .default_value = "0.5",
       .help = "With two labels, the later in sorted order is predicted above this probability.",
       .max = 1}};
  std::ranges::move(LinearSettings::SharedParameters(), std::back_inserter(parameters));
  return {.name = "logistic",
          .summary = "Logistic regression: binary, softmax and one-versus-all.",
          .tasks = {&ClassificationTask()},
          .parameters = std::move(parameters),
          .create = LogisticLearner::Create,
          .load = LogisticPredictor::Load};
}

}  // namespace

CatalogEntry LogisticEntry() { return MatrixEntry<LogisticKind>(); }

}  // namespace learnd
