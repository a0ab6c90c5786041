#pragma once

#include <cmath>
#include <optional>

#include "core/features/supervised.h"
#include "core/learners/online/example.h"
#include "core/learners/online/label_set.h"

// What every online classifier and regressor does with the targets and weights of a stream.

namespace learnd {

// `tasks` is how many the learner can do.
LabelSet::Policy ChooseLabelPolicy(size_t tasks, const Parameters& parameters,
                                   const Signature& signature, const ColumnUse& use);

// For Extract: appends the target of `rows`, and the weight if the model has one.
absl::Status ExtractRoles(const Table& rows, const Signature& signature,
                          std::vector<NamedColumn>& columns);

struct RoleColumns {
  const Column* targets = nullptr;
  const Column* weights = nullptr;  // May be null.
};

// What ExtractRoles appended to `first` columns, or nothing if `table` is not so made.
std::optional<RoleColumns> FindRoles(const Table& table, size_t first, const Signature& signature);

inline constexpr double kLargestWeight = 1e30;

inline absl::Status CheckWeight(double weight) {
  if (weight > 0 && weight <= kLargestWeight) return absl::OkStatus();
  if (weight == 0) return Invalid("the weight is 0, so there is nothing to learn");
  return Invalid("the weight must be a number from 0 to 1e30");
}

inline absl::Status CheckValue(double target) {
  if (std::abs(target) <= kLargestNumber) return absl::OkStatus();
  return Invalid(std::isnan(target) ? "the target is missing"
                                    : "the target is infinite or too large");
}

// The rows of `column` that are not among `refused`.
Column Learned(const Column& column, const std::vector<RefusedRow>& refused);
// UpdateResult::truth, from the learned rows' targets and all rows' weights.
Dataset Truth(Column targets, const Column* weights, const std::vector<RefusedRow>& refused);

// These two call learn(row, target, output), which writes what the model predicts for the row and
// then learns it, or else changes nothing and returns the reason.

template <class Learn>
UpdateResult UpdateClassifier(RoleColumns roles, LabelSet& labels, const Learn& learn) {
  const Column& targets = *roles.targets;
  const Column* weights = roles.weights;
  UpdateResult result;
  ProbabilityRows probabilities(targets.rows(), labels.size());
  std::vector<int32_t> actual;
  actual.reserve(targets.rows());
  std::vector<int32_t> class_of_code(targets.dictionary().size(), kMissingCode);
  const auto learn_row = [&](size_t row) -> absl::Status {
    const int32_t code = targets.code(row);
    if (code == kMissingCode) return Invalid("the target is missing");
    Target target{.label = static_cast<size_t>(class_of_code[code]),
                  .weight = weights == nullptr ? 1 : weights->number(row)};
    if (class_of_code[code] == kMissingCode) {
      ASSIGN_OR_RETURN(target.label, labels.Resolve(targets.text(row)));
    }
    const size_t classes = labels.size();
    RETURN_IF_ERROR(learn(row, target, probabilities.Next(classes)));
    probabilities.Keep(classes);
    if (target.label == classes) labels.Add(targets.text(row));
    class_of_code[code] = static_cast<int32_t>(target.label);
    actual.push_back(class_of_code[code]);
    return absl::OkStatus();
  };
  for (size_t row = 0; row < targets.rows(); ++row) {
    if (const absl::Status status = learn_row(row); !status.ok()) {
      result.refused.push_back({row, std::string(status.message())});
    }
  }
  if (labels.size() > 0) result.predictions = probabilities.Finish(labels);
  for (int32_t& label : actual) label = labels.rank(label);
  result.truth =
      Truth(Column::Categories(std::move(actual), labels.sorted()), weights, result.refused);
  return result;
}

template <class Learn>
UpdateResult UpdateRegressor(RoleColumns roles, const Learn& learn) {
  const Column& targets = *roles.targets;
  const Column* weights = roles.weights;
  UpdateResult result;
  std::vector<double> predictions;
  predictions.reserve(targets.rows());
  for (size_t row = 0; row < targets.rows(); ++row) {
    const Target target{.value = targets.number(row),
                        .weight = weights == nullptr ? 1 : weights->number(row)};
    double prediction = 0;
    absl::Status status = CheckValue(target.value);
    if (status.ok()) status = learn(row, target, std::span(&prediction, 1));
    if (status.ok()) {
      predictions.push_back(prediction);
    } else {
      result.refused.push_back({row, std::string(status.message())});
    }
  }
  result.predictions = RegressionOutput(std::move(predictions));
  result.truth = Truth(Learned(targets, result.refused), weights, result.refused);
  return result;
}

}  // namespace learnd
