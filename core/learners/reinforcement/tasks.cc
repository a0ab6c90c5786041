#include "core/evaluate/tasks.h"

#include <cmath>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/truth.h"
#include "core/features/levels.h"
#include "core/learners/reinforcement/learners.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

// Estimates the mean reward of the model's policy p from rows that another chose with propensity
// q. With the weight w = p(action) / q, "ips" is the mean of w * reward; "value" divides by the
// mean of w; and "doubly_robust" is the model's own estimate plus the mean of w times its error.
class PolicyScorer final : public Scorer {
 public:
  explicit PolicyScorer(const ScoringOptions& options) : streaming_(options.streaming) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    if (!truth.use.roles.contains(kPropensityRole)) {
      return Invalid(
          "estimating a policy's value needs the probability with which each logged "
          "action was chosen; name its column with --role propensity=COLUMN");
    }
    ASSIGN_OR_RETURN(const Column actions, RoleColumn(truth, kActionRole, ColumnType::kCategory));
    ASSIGN_OR_RETURN(const Column rewards, RoleColumn(truth, kRewardRole, ColumnType::kNumber));
    ASSIGN_OR_RETURN(const Column propensities,
                     RoleColumn(truth, kPropensityRole, ColumnType::kNumber));
    ASSIGN_OR_RETURN(const Column* shares,
                     OutputColumn(predictions, kProbabilitiesColumn, ColumnType::kVector, truth));
    ASSIGN_OR_RETURN(const Column* values,
                     OutputColumn(predictions, "values", ColumnType::kVector, truth));
    std::vector<double> own_shares(shares->width());
    std::vector<double> own_values(values->width());
    std::vector<int32_t> indices;
    Levels(shares->element_names().span()).Find(actions, 0, actions.rows(), indices);
    for (size_t row = 0; row < actions.rows(); ++row) {
      const double reward = rewards.number(row);
      const double propensity = propensities.number(row);
      if (actions.missing(row) || std::isnan(reward)) continue;
      ++rows_;
      rewards_ += reward;
      if (streaming_ && std::isnan(propensity)) continue;
      if (!(propensity >= 1e-30 && propensity <= 1) || std::isinf(reward)) {
        return Invalid("row ", row + 1,
                       ": a propensity must be above 0 and at most 1, and a reward finite");
      }
      ++weighted_rows_;
      shares->CopyNumbers(row, row + 1, own_shares.data(), own_shares.size());
      values->CopyNumbers(row, row + 1, own_values.data(), own_values.size());
      robust_ += std::inner_product(own_shares.begin(), own_shares.end(), own_values.begin(), 0.0);
      if (indices[row] < 0) continue;
      const double weight = own_shares[indices[row]] / propensity;
      weights_ += weight;
      squared_weights_ += weight * weight;
      weighted_rewards_ += weight * reward;
      robust_ += weight * (reward - own_values[indices[row]]);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (rows_ == 0)
      return streaming_ ? absl::StatusOr<Metrics>(Metrics())
                        : Invalid("no row has an action and a reward");
    Metrics metrics{rows_, {{"logged_reward", rewards_ / static_cast<double>(rows_)}}};
    if (squared_weights_ > 0) {
      metrics.values.insert(metrics.values.end(),
                            {{"value", weighted_rewards_ / weights_},
                             {"ips", weighted_rewards_ / weighted_rows_},
                             {"doubly_robust", robust_ / weighted_rows_},
                             {"effective_rows", weights_ * weights_ / squared_weights_}});
    }
    return metrics;
  }

 private:
  const bool streaming_;
  uint64_t rows_ = 0;
  double rewards_ = 0;
  double weighted_rows_ = 0;
  double weights_ = 0;
  double squared_weights_ = 0;
  double weighted_rewards_ = 0;
  double robust_ = 0;
};

absl::StatusOr<Table> ChooseEvenly(const Dataset& training, const Table& rows) {
  ASSIGN_OR_RETURN(const Column actions, RoleColumn(training, kActionRole, ColumnType::kCategory));
  const Strings& names = actions.dictionary();
  if (names.empty()) return Invalid("a baseline needs actions");
  const auto all = [&](double value) {
    return Column::Vectors(Buffer<double>(std::vector(rows.rows() * names.size(), value)),
                           names.size(), names);
  };
  return Table({{kProbabilitiesColumn, all(1.0 / names.size())}, {"values", all(0)}});
}

// How far the values are from Bellman's equation, and how often the logged action is the best.
class ControlScorer final : public Scorer {
 public:
  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    ASSIGN_OR_RETURN(const Column actions, RoleColumn(truth, kActionRole, ColumnType::kCategory));
    ASSIGN_OR_RETURN(const Column rewards, RoleColumn(truth, kRewardRole, ColumnType::kNumber));
    const Column* best = predictions.Find("best_action");
    const Column* errors = predictions.Find("bellman_error");
    for (size_t row = 0; row < rewards.rows(); ++row) {
      if (rewards.missing(row)) continue;
      ++rows_;
      rewards_ += rewards.number(row);
      agreements_ += best != nullptr && best->text(row) == actions.text(row) ? 1 : 0;
      if (errors == nullptr || errors->missing(row)) continue;
      ++errors_;
      squares_ += std::pow(errors->number(row), 2);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (rows_ == 0) return Invalid("no row has a reward");
    const auto rows = static_cast<double>(rows_);
    Metrics metrics{rows_, {{"logged_reward", rewards_ / rows}, {"agreement", agreements_ / rows}}};
    if (errors_ > 0) metrics.values.push_back({"bellman_error", std::sqrt(squares_ / errors_)});
    return metrics;
  }

 private:
  uint64_t rows_ = 0;
  double rewards_ = 0;
  double agreements_ = 0;
  double errors_ = 0;
  double squares_ = 0;
};

// With every value 0, the error is the reward.
absl::StatusOr<Table> ValueNothing(const Dataset& training, const Table& rows) {
  ASSIGN_OR_RETURN(Column rewards,
                   RoleColumn({rows, training.use}, kRewardRole, ColumnType::kNumber));
  return Table({{"bellman_error", std::move(rewards)}});
}

std::vector<std::string> PolicyOutputs() {
  return {kActionRole, kPropensityRole, "best_action", kProbabilitiesColumn, "values"};
}

}  // namespace

const Task& BanditTask() {
  static const Task task{
      .name = "bandit",
      .roles = {{kActionRole, true},
                {kRewardRole, true},
                {kPropensityRole, false},
                {kSeedRole, false}},
      .outputs = PolicyOutputs(),
      .default_split = Task::Split::kTimeOrdered,
      .main_metric = "value",
      .higher_is_better = true,
      .make_scorer = [](const ScoringOptions& options) -> std::unique_ptr<Scorer> {
        return std::make_unique<PolicyScorer>(options);
      },
      .baseline = ChooseEvenly};
  return task;
}

const Task& ControlTask() {
  static const Task task{.name = "control",
                         .roles = {{kStateRole, true},
                                   {kActionRole, true},
                                   {kRewardRole, true},
                                   {kNextStateRole, true},
                                   {kDoneRole, false},
                                   {kSeedRole, false}},
                         .outputs = PolicyOutputs(),
                         .default_split = Task::Split::kTimeOrdered,
                         .main_metric = "bellman_error",
                         .make_scorer = [](const ScoringOptions&) -> std::unique_ptr<Scorer> {
                           return std::make_unique<ControlScorer>();
                         },
                         .baseline = ValueNothing};
  return task;
}

}  // namespace learnd
