#include "core/learners/linear/online_linear.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/evaluate/tasks.h"
#include "core/features/encoding_options.h"
#include "core/learners/linear/online_weights.h"
#include "core/learners/online/online_learner.h"
#include "core/math/loss.h"
#include "core/model/named_values.h"

// The default rule keeps three sets of weights over standardised features:
//   fast     a constant, large rate, which follows drift within a few rows;
//   steady   AdaGrad, whose rate falls as evidence builds up;
//   average  a running mean of the steady weights, which removes their noise on a steady stream.
// MarginMixer adds them up in the proportions that recent rows favour, so no rate needs tuning.

namespace learnd {
namespace {

using kernels::Derivatives;
using kernels::Margins;
using kernels::StepRule;
using Spread = RunningScaler::Spread;

constexpr double kReach = RunningScaler::kReach;
// A class is as good as certain beyond kReach, but an amount should extrapolate.
constexpr double kRegressionReach = 100;
constexpr float kLargestMargin = 1e30F;

StepRule RuleOf(const Parameters& parameters) {
  const std::string& rule = parameters.Text("rule");
  if (rule == "adaptive") return StepRule::kAdaptive;
  return rule == "sgd" ? StepRule::kSgd : StepRule::kFtrl;
}

Spread SpreadOf(const Parameters& parameters) {
  const std::string& scale = parameters.Text("scale");
  if (scale == "none") return Spread::kNone;
  return scale == "range" ? Spread::kRange : Spread::kStandardDeviation;
}

// Scaled features have a size of about 1, so these steady rates suit a true margin of about 2
// however many numbers share it. LinearRule::Step sets the rates that depend on the row.
kernels::StepRates FixedRates(const Parameters& parameters, size_t numbers) {
  const StepRule rule = RuleOf(parameters);
  const double by_default = rule == StepRule::kFtrl ? 0.2 : 1;
  const auto rate = static_cast<float>(
      parameters.IsAuto("learning_rate") ? by_default : parameters.Real("learning_rate"));
  return {.rule = rule,
          .fast = rate,
          .steady_numbers = 2 * rate / std::sqrt(static_cast<float>(numbers + 1)),
          .steady_keyed = rate,
          .l1 = static_cast<float>(parameters.Real("l1")),
          .l2 = static_cast<float>(parameters.Real("l2"))};
}

std::vector<uint8_t> TextInputs(const FeatureLayout& layout) {
  std::vector<uint8_t> is_text;
  for (const Field& field : layout.keyed_inputs()) {
    is_text.push_back(field.type == ColumnType::kText ? 1 : 0);
  }
  return is_text;
}

// By table, because the compiler would branch, and labels cannot be predicted.
double Indicator(bool condition) {
  static constexpr std::array<double, 2> kValues = {0, 1};
  return kValues[static_cast<size_t>(condition)];
}

MarginMixer::Vector Widen(const Margins& margins) { return {margins[0], margins[1], margins[2]}; }

// What regression and classification share.
class LinearRule : public UpdateRule {
 public:
  LinearRule(const Parameters& parameters, const FeatureLayout& layout, double reach,
             float largest_curvature)
      : weights_(layout.number_names().size(), TextInputs(layout), SpreadOf(parameters), reach),
        rule_(RuleOf(parameters)),
        mixer_(adaptive() ? MarginMixer::Vector{0, 1, 0} : MarginMixer::Vector{1, 0, 0}),
        numbers_(layout.number_names().size()),
        largest_curvature_(largest_curvature),
        rate_is_auto_(parameters.IsAuto("learning_rate")),
        passes_(parameters.IsAuto("epochs") ? 0 : parameters.Integer("epochs")),
        rates_(FixedRates(parameters, numbers_)) {}

  size_t MaxClasses() const override { return weights_.MaxOutputs(); }
  bool DependsOnOrder() const override { return true; }
  size_t Passes(size_t rows) const override {
    return passes_ > 0 ? passes_ : std::clamp<size_t>(200'000 / rows, 1, 5);
  }
  absl::Status LearnFromArchive(const Example& example, const Target& target,
                                size_t pass) override {
    mixing_ = pass == 0;  // A row that has been learned would flatter the margins.
    return Learn(example, target, UnusedOutput());
  }
  void EndArchive() override { mixing_ = true; }

  void Save(StateWriter state) const override {
    weights_.Save(state.Child("weights"));
    mixer_.Save(state.Child("mixer"));
    state.Array("row_weights", std::array{mean_weight_, weights_counted_});
  }
  size_t MemoryBytes() const override { return sizeof(*this) + weights_.MemoryBytes(); }

 protected:
  // Large enough for any output.
  std::span<double> UnusedOutput() {
    unused_output_.resize(weights_.outputs() + 1);
    return unused_output_;
  }

  bool adaptive() const { return rule_ == StepRule::kAdaptive; }
  bool mixing() const { return adaptive() && mixing_; }

  absl::Status LoadShared(const StateReader& state, size_t outputs) {
    ASSIGN_OR_RETURN(const auto row_weights, state.Array<double>("row_weights", 2));
    mean_weight_ = row_weights[0];
    weights_counted_ = row_weights[1];
    RETURN_IF_ERROR(mixer_.Load(state.Child("mixer")));
    return weights_.Load(state.Child("weights"), outputs);
  }

  absl::Status ScoreMargins(const Example& example, OnlineWeights::Row& row) const {
    weights_.Score(example, mixer_, row);
    return row.sizes.margins < kLargestMargin ? absl::OkStatus() : OverflowError();
  }

  // Fails unless a step from row_ with slopes up to `slope` in size leaves every cell finite.
  absl::Status CheckStep(double slope) const {
    return slope * slope * row_.sizes.squared_length < kLargestMargin ? absl::OkStatus()
                                                                      : OverflowError();
  }

  // The default rule has no rate to tune to the size of weights, so it divides by their mean.
  double RowWeight(const Target& target) const {
    if (!adaptive()) return target.weight;
    return target.weight == mean_weight_ ? 1 : target.weight / NextMeanWeight(target);
  }

  // Steps from row_ by derivatives_.
  void Step(const Example& example, const Target& target) {
    if (adaptive()) {
      // Moves the margin by about twice the slope.
      rates_.fast =
          2 * rates_.steady_keyed / static_cast<float>(numbers_ + 1 + example.keyed.size());
    } else if (rule_ == StepRule::kSgd && rate_is_auto_) {
      rates_.fast = 0.1F / (largest_curvature_ * row_.sizes.squared_length);
    }
    weights_.Step(example, row_, rates_, derivatives_);
    if (target.weight != mean_weight_) mean_weight_ = NextMeanWeight(target);
    weights_counted_ = std::min(weights_counted_ + 1, 1e4);
    if (mixing()) mixer_.EndRow();
  }

  // The names of the values that Coefficients gives.
  std::vector<std::string> FeatureNames(const RuleNames& names) const {
    std::vector<std::string> all = {"intercept"};
    all.insert(all.end(), names.layout.number_names().begin(), names.layout.number_names().end());
    for (std::string& name : names.vocabulary.Names(weights_.keyed_rows()))
      all.push_back(std::move(name));
    return all;
  }
  // The intercept, the numbers and then keyed features up to `count` values, times `factor`.
  std::vector<double> Coefficients(const RuleNames& names, size_t output, size_t count,
                                   double factor) const {
    std::vector<double> values =
        names.layout.InInputUnits(weights_.NumberCoefficients(output, mixer_));
    for (uint32_t id = 0; values.size() < count; ++id) {
      values.push_back(weights_.KeyedCoefficient(id, output, mixer_));
    }
    for (double& value : values) value = value * factor + 0.0;  // Adding 0 turns -0 into 0.
    return values;
  }
  void DescribeMix(Json& description) const {
    if (!adaptive()) return;
    const auto [fast, steady, average] = mixer_.shares();
    description["mix"] = {{"fast", fast}, {"steady", steady}, {"average", average}};
  }

  OnlineWeights weights_;
  const StepRule rule_;
  MarginMixer mixer_;
  OnlineWeights::Row row_;
  std::vector<Derivatives> derivatives_{1};

 private:
  static absl::Status OverflowError() {
    return Invalid("the model's arithmetic would overflow on this row; ",
                   "use scale=auto, a lower learning_rate or smaller weights");
  }

  double NextMeanWeight(const Target& target) const {
    return (mean_weight_ * weights_counted_ + target.weight) / (weights_counted_ + 1);
  }

  const size_t numbers_;
  const float largest_curvature_;
  const bool rate_is_auto_;
  const size_t passes_;  // 0 for auto.
  kernels::StepRates rates_;
  bool mixing_ = true;
  double mean_weight_ = 1;
  double weights_counted_ = 0;
  std::vector<double> unused_output_;
};

// Squared loss on the scaled target. Errors beyond kReach count as that large, as in Huber's loss.
class Regressor final : public LinearRule {
 public:
  Regressor(const Parameters& parameters, const FeatureLayout& layout)
      : LinearRule(parameters, layout, kRegressionReach, 1),
        scales_target_(adaptive() || SpreadOf(parameters) != Spread::kNone),
        target_(scales_target_ ? Spread::kStandardDeviation : Spread::kNone, 1, 1) {}

  void AddClass() override { LEARND_CHECK(false); }

  absl::Status Score(const Example& example, std::span<double> output) const override {
    OnlineWeights::Row row;
    RETURN_IF_ERROR(ScoreMargins(example, row));
    output[0] = Prediction(row);
    return absl::OkStatus();
  }

  absl::Status Learn(const Example& example, const Target& target,
                     std::span<double> output) override {
    RETURN_IF_ERROR(ScoreMargins(example, row_));
    output[0] = Prediction(row_);
    const Margins& margins = row_.margins[0];
    const double wanted = (target.value - target_.centre(0)) * target_.inverse_spread(0);
    const double weight = RowWeight(target);
    const double limit = scales_target_ ? kReach : INFINITY;
    const auto slope = [&](size_t part) {
      return weight * std::clamp(SquaredLoss(margins[part], wanted).slope, -limit, limit);
    };
    RETURN_IF_ERROR(CheckStep(std::max(std::abs(slope(0)), std::abs(slope(1)))));

    const auto curvature = static_cast<float>(weight);
    derivatives_[0] = {{{static_cast<float>(slope(0)), static_cast<float>(slope(1))}},
                       {{curvature, curvature}}};
    if (mixing()) AddToMixer(Widen(margins), wanted, weight);
    Step(example, target);
    for (const auto& revision : target_.Add({&target.value, 1})) weights_.FollowTarget(revision);
    return absl::OkStatus();
  }

  void Describe(const RuleNames& names, Json& description) const override {
    const std::vector<std::string> features = FeatureNames(names);
    std::vector<double> values = Coefficients(names, 0, features.size(), target_.spread(0));
    values[0] += target_.centre(0);
    NamedValueLists lists(1);
    description["coefficients"] = lists.Make(features, values);
    lists.NoteLeftOut(description);
    DescribeMix(description);
  }

  void Save(StateWriter state) const override {
    LinearRule::Save(state);
    target_.Save("target", state);
    state.Scalar("error_variance", error_variance_);
  }
  absl::Status Load(const StateReader& state, size_t /*classes*/) override {
    RETURN_IF_ERROR(target_.Load("target", state));
    ASSIGN_OR_RETURN(error_variance_, state.Scalar<double>("error_variance"));
    return LoadShared(state, 1);
  }

 private:
  double Prediction(const OnlineWeights::Row& row) const {
    return target_.centre(0) + target_.spread(0) * row.margins[0][kernels::kMixed];
  }

  // The mixer's loss is a Gaussian's with the variance of recent errors. A row with a wild error or
  // wild margins counts as one at the edge of reach.
  void AddToMixer(const MarginMixer::Vector& margins, double wanted, double weight) {
    const double limit = kReach * std::sqrt(error_variance_);
    const double error = std::min(std::max(mixer_.Mix(margins) - wanted, -limit), limit);
    error_variance_ = std::max(0.98 * error_variance_ + 0.02 * error * error, 1e-12);
    const double size = std::max({kReach, std::abs(margins[0]), std::abs(margins[1])});
    const double curvature = weight * kReach * kReach / (size * size * error_variance_);
    mixer_.Add(margins, curvature * error, curvature);
  }

  const bool scales_target_;
  RunningScaler target_;
  double error_variance_ = 1;
};

// Softmax loss, with an output for each class. Up to two classes there is one output, and the
// second class has a margin of 0; so a third class needs only new outputs that start at 0.
class Classifier final : public LinearRule {
 public:
  Classifier(const Parameters& parameters, const FeatureLayout& layout)
      : LinearRule(parameters, layout, kReach, kLargestCurvature) {}

  void AddClass() override {
    weights_.Grow(Outputs(++classes_));
    derivatives_.resize(weights_.outputs());
  }

  absl::Status Score(const Example& example, std::span<double> output) const override {
    OnlineWeights::Row row;
    RETURN_IF_ERROR(ScoreMargins(example, row));
    Probabilities(row, output);
    return absl::OkStatus();
  }

  absl::Status Learn(const Example& example, const Target& target,
                     std::span<double> output) override {
    RETURN_IF_ERROR(ScoreMargins(example, row_));
    Probabilities(row_, output);
    const double weight = RowWeight(target);
    RETURN_IF_ERROR(CheckStep(weight));

    if (target.label == classes_) {
      AddClass();
      row_.margins.resize(weights_.outputs());
      Probabilities(row_, UnusedOutput());
    } else if (mixing() && classes_ > 1) {
      AddToMixer(output, target.label, weight);
    }
    Differentiate(target.label, static_cast<float>(weight));
    Step(example, target);
    return absl::OkStatus();
  }

  void Describe(const RuleNames& names, Json& description) const override {
    const std::vector<std::string> features = FeatureNames(names);
    NamedValueLists lists(weights_.outputs());
    if (classes_ == 2) {
      const double sign = names.labels.rank(0) == 1 ? 1 : -1;
      description["positive_label"] = names.labels.sorted()[1];
      description["coefficients"] =
          lists.Make(features, Coefficients(names, 0, features.size(), sign));
    } else if (classes_ > 2) {
      Json& by_label = description["coefficients"];
      for (const std::string& label : names.labels.sorted()) by_label[label] = nullptr;
      for (size_t index = 0; index < classes_; ++index) {
        by_label[names.labels.label(index)] =
            lists.Make(features, Coefficients(names, index, features.size(), 1));
      }
    }
    lists.NoteLeftOut(description);
    DescribeMix(description);
  }

  absl::Status Load(const StateReader& state, size_t classes) override {
    classes_ = classes;
    derivatives_.resize(Outputs(classes));
    return LoadShared(state, Outputs(classes));
  }

 private:
  static constexpr float kLargestCurvature = 0.25;

  static size_t Outputs(size_t classes) { return classes <= 2 ? 1 : classes; }

  void Probabilities(OnlineWeights::Row& row, std::span<double> output) const {
    if (row.probabilities.size() != row.margins.size())
      row.probabilities.resize(row.margins.size());
    std::array<double, 2> unused;
    kernels::LinearProbabilities(row.margins, row.probabilities.data(),
                                 classes_ < 2 ? unused.data() : output.data());
    if (classes_ == 1) output[0] = 1;
  }

  void AddToMixer(std::span<const double> probabilities, size_t label, double weight) {
    if (classes_ == 2) {
      mixer_.Add(Widen(row_.margins[0]), weight * (probabilities[0] - Indicator(label == 0)),
                 weight * probabilities[0] * probabilities[1]);
      return;
    }
    MarginMixer::Vector mean{};
    for (size_t i = 0; i < classes_; ++i) {
      for (size_t part = 0; part < 3; ++part)
        mean[part] += probabilities[i] * row_.margins[i][part];
    }
    for (size_t i = 0; i < classes_; ++i) {
      const Margins& margins = row_.margins[i];
      mixer_.Add({margins[0] - mean[0], margins[1] - mean[1], margins[2] - mean[2]},
                 -weight * Indicator(i == label), weight * probabilities[i]);
    }
  }

  void Differentiate(size_t label, float weight) {
    // A heavy row moves the margin far, to where the curvature may be its largest.
    const float light = std::min(weight, 1.0F);
    const float extra = (weight - light) * kLargestCurvature;
    for (size_t output = 0; output < derivatives_.size(); ++output) {
      const Margins probabilities = row_.probabilities[output];
      const auto wanted = static_cast<float>(Indicator(output == label));
      Derivatives loss;
      for (size_t part = 0; part < kernels::kCellSize; ++part) {
        // Rounds away slopes too small to matter, whose squares would be slow denormals.
        const float p = (probabilities[part] + 1e-6F) - 1e-6F;
        loss.slope[part] = weight * (p - wanted);
        loss.curvature[part] = light * p * (1 - p) + extra;
      }
      derivatives_[output] = loss;
    }
  }

  size_t classes_ = 0;
};

absl::Status CheckPenalties(const Parameters& parameters, Settings& /*settings*/) {
  if (RuleOf(parameters) != StepRule::kFtrl && parameters.Real("l1") + parameters.Real("l2") > 0) {
    return Invalid("the parameters \"l1\" and \"l2\" need rule=ftrl");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<UpdateRule>> MakeRule(const Parameters& parameters,
                                                     const FeatureLayout& layout,
                                                     const Task& task) {
  if (&task == &RegressionTask()) return std::make_unique<Regressor>(parameters, layout);
  return std::make_unique<Classifier>(parameters, layout);
}

const OnlineAlgorithm& OnlineLinear() {
  using enum ParameterSpec::Type;
  static const OnlineAlgorithm algorithm{
      .name = "online_linear",
      .summary = "A linear model that learns row by row, for regression or any number of classes.",
      .tasks = {&ClassificationTask(), &RegressionTask()},
      .parameters =
          {{.name = "rule",
            .type = kChoice,
            .default_value = "adaptive",
            .help = "How weights move. adaptive needs no tuning and follows drift; sgd is plain "
                    "stochastic gradient descent; ftrl can make weights exactly 0.",
            .choices = {"adaptive", "sgd", "ftrl"}},
           {.name = "learning_rate",
            .default_value = "auto",
            .help = "For sgd the constant rate (auto: set by each row's length), for ftrl alpha "
                    "(auto: 0.2), and for adaptive a factor on its own rates (auto: 1).",
            .min = 1e-30,
            .max = 1e3},
           {.name = "l1", .default_value = "0", .help = "ftrl's L1 penalty.", .max = 1e9},
           {.name = "l2", .default_value = "0", .help = "ftrl's L2 penalty.", .max = 1e9},
           {.name = "epochs",
            .type = kInteger,
            .default_value = "auto",
            .help = "Shuffled passes that train makes over its data (auto: 1 to 5, more for fewer "
                    "rows). A stream learns each row once.",
            .min = 1,
            .max = 1000},
           ScaleParameter("How numbers are scaled, by their recent values. auto means standard."),
           DegreeParameter(),
           BitsParameter(),
           TaskParameter(std::array{&ClassificationTask(), &RegressionTask()}),
           LabelsParameter()},
      .centres_factors = true,
      .complete = CheckPenalties,
      .make_rule = MakeRule};
  return algorithm;
}

}  // namespace

CatalogEntry OnlineLinearEntry() { return OnlineEntry<OnlineLinear>(); }

}  // namespace learnd
