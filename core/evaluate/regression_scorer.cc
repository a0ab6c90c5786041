#include <cmath>

#include "core/data/status.h"
#include "core/evaluate/scorers.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"

namespace learnd {
namespace {

// Weighted sums over rows. The spread is kept about the mean, so a large offset costs no digits.
struct Sums {
  uint64_t rows = 0;
  double weight = 0;
  double mean = 0;
  double spread = 0;
  double squared_error = 0;
  double absolute_error = 0;

  void Merge(const Sums& other) {
    if (other.rows == 0) return;
    const double gap = other.mean - mean;
    const double share = other.weight / (weight + other.weight);
    spread += other.spread + weight * share * gap * gap;
    mean += gap * share;
    rows += other.rows;
    weight += other.weight;
    squared_error += other.squared_error;
    absolute_error += other.absolute_error;
  }
};

Sums SumRows(std::span<const double> targets, std::span<const double> predictions,
             std::span<const double> weights, std::vector<double>* losses) {
  const auto for_each_scored = [&](const auto& visit) {
    for (size_t row = 0; row < targets.size(); ++row) {
      const double weight = weights.empty() ? 1 : weights[row];
      if (weight > 0 && !std::isnan(targets[row])) visit(targets[row], predictions[row], weight);
    }
  };
  Sums sums;
  double origin = 0;  // Makes the mean of a constant target exact.
  double offsets = 0;
  for_each_scored([&](double target, double prediction, double weight) {
    if (sums.rows++ == 0) origin = target;
    sums.weight += weight;
    offsets += weight * (target - origin);
    const double loss = weight * (target - prediction) * (target - prediction);
    if (losses != nullptr) losses->push_back(loss);
    sums.squared_error += loss;
    sums.absolute_error += weight * std::abs(target - prediction);
  });
  if (sums.rows == 0) return sums;
  sums.mean = origin + offsets / sums.weight;
  for_each_scored([&](double target, double /*prediction*/, double weight) {
    sums.spread += weight * (target - sums.mean) * (target - sums.mean);
  });
  return sums;
}

std::vector<double> Doubles(const Column& column) {
  std::vector<double> values(column.rows());
  column.CopyNumbers(0, column.rows(), values.data(), 1);
  return values;
}

class RegressionScorer final : public Scorer {
 public:
  explicit RegressionScorer(const ScoringOptions& options)
      : streaming_(options.streaming), losses_(options.losses) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    if (truth.table.rows() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Column target, RoleColumn(truth, kTargetRole, ColumnType::kNumber));
    ASSIGN_OR_RETURN(const std::vector<double> weights, RowWeights(truth));
    ASSIGN_OR_RETURN(const Column* predicted,
                     OutputColumn(predictions, kPredictionColumn, ColumnType::kNumber, truth));
    sums_.Merge(SumRows(Doubles(target), Doubles(*predicted), weights, losses_));
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (!streaming_ && sums_.rows == 0) return NothingToScoreError();
    if (!streaming_ && !std::isfinite(sums_.squared_error + sums_.spread)) {
      return Invalid("a target or a prediction is infinite, or too large to square");
    }
    Metrics metrics{.rows = sums_.rows};
    const auto add = [&](const char* name, double value) {
      if (std::isfinite(value)) metrics.values.push_back({name, value});
    };
    add("rmse", std::sqrt(sums_.squared_error / sums_.weight));
    add("mae", sums_.absolute_error / sums_.weight);
    add("r2", 1 - sums_.squared_error / sums_.spread);
    return metrics;
  }

 private:
  bool streaming_;
  std::vector<double>* losses_;
  Sums sums_;
};

}  // namespace

std::unique_ptr<Scorer> MakeRegressionScorer(const ScoringOptions& options) {
  return std::make_unique<RegressionScorer>(options);
}

}  // namespace learnd
