#include "core/learners/search/threshold.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/data/convert.h"
#include "core/evaluate/curves.h"
#include "core/evaluate/outputs.h"
#include "core/evaluate/tasks.h"

namespace learnd {

absl::StatusOr<Table> Threshold::Apply(const Table& outputs) const {
  const Column& probabilities = *outputs.Find(kProbabilitiesColumn);
  const Strings& labels = probabilities.element_names();
  const int32_t positive = std::ranges::find(labels, positive_label) - labels.begin();
  if (labels.size() != 2 || positive == 2) return Invalid("a threshold needs exactly two labels");
  std::vector<int32_t> codes(outputs.rows());
  for (size_t row = 0; row < codes.size(); ++row) {
    codes[row] = probabilities.number(row, positive) >= probability ? positive : 1 - positive;
  }
  return WithNamedColumn(outputs, kPredictionColumn, Column::Categories(std::move(codes), labels));
}

ParameterSpec ThresholdGoal::Parameter() {
  return {"threshold", ParameterSpec::Type::kText, "",
          "Chooses when to predict the positive one of two labels: for the best f1, or f2 and the "
          "like; for at least precision:0.9 or recall:0.9; or for costs:1:5, those of a false "
          "positive and a false negative."};
}

absl::StatusOr<ThresholdGoal> ThresholdGoal::Parse(const std::string& text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, absl::ByAnyChar(":="));
  const auto positive = [](absl::string_view word) {
    const double value = ParseNumber(word).value_or(0);
    return value > 1e-9 && value < 1e9 ? value : NAN;
  };
  ThresholdGoal goal;
  goal.amount_ = NAN;
  if (words.size() == 1 && absl::StartsWith(text, "f")) {
    goal.amount_ = positive(words[0].substr(1));
  } else if (words.size() == 2 && (words[0] == "precision" || words[0] == "recall")) {
    goal.kind_ = words[0] == "recall" ? Kind::kRecall : Kind::kPrecision;
    if (positive(words[1]) <= 1) goal.amount_ = positive(words[1]);
  } else if (words.size() == 3 && words[0] == "costs") {
    goal.kind_ = Kind::kCosts;
    goal.amount_ = positive(words[2]) / positive(words[1]);
  }
  if (!std::isnan(goal.amount_)) return goal;
  return Invalid("the threshold ", Quoted(text),
                 " is not like f1, precision:0.9, recall:0.9 or costs:1:5");
}

std::optional<double> ThresholdGoal::Worth(double hits, double false_alarms,
                                           double positives) const {
  const double precision = hits > 0 ? hits / (hits + false_alarms) : 0;
  const double recall = hits / positives;
  switch (kind_) {
    case Kind::kF:
      return hits / (amount_ * amount_ * positives + hits + false_alarms);
    case Kind::kPrecision:
      return precision >= amount_ ? std::optional(recall) : std::nullopt;
    case Kind::kRecall:
      return recall >= amount_ ? std::optional(precision) : std::nullopt;
    default:
      return -false_alarms - amount_ * (positives - hits);
  }
}

absl::StatusOr<Threshold> ThresholdGoal::Choose(const Study& study, const Tested& tested) const {
  ASSIGN_OR_RETURN(const std::vector<OperatingPoint> points, Sweep(study, tested));
  const double positives = points.back().true_positives;
  Threshold threshold = {study.labels[study.Positive()], 2};  // Above 1, no row is positive.
  std::optional<double> best = Worth(0, 0, positives);
  double highest_precision = 0;
  for (size_t i = 0; i < points.size(); ++i) {
    const auto& [probability, hits, false_alarms] = points[i];
    highest_precision = std::max(highest_precision, hits / (hits + false_alarms));
    const std::optional<double> worth = Worth(hits, false_alarms, positives);
    if (worth <= best) continue;
    best = worth;
    threshold.probability =
        i + 1 == points.size() ? 0 : (probability + points[i + 1].probability) / 2;
  }
  if (best) return threshold;
  return Invalid("no threshold gives a precision of ", amount_, "; the highest is ",
                 highest_precision);
}

}  // namespace learnd
