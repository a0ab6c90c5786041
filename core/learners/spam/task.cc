#include "core/learners/spam/task.h"

#include "absl/strings/ascii.h"
#include "core/data/builders.h"
#include "core/data/status.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"

namespace learnd {
namespace {

// Only the target of `data`, with each label under its usual name.
absl::StatusOr<Dataset> WithUsualLabels(const Dataset& data) {
  ASSIGN_OR_RETURN(const Column target, RoleColumn(data, kTargetRole, ColumnType::kCategory));
  CategoryBuilder labels;
  for (size_t row = 0; row < target.rows(); ++row) {
    const std::optional<SpamLabel> label = ParseSpamLabel(target.text(row));
    labels.Add(label ? SpamLabelNames()[static_cast<size_t>(*label)] : target.text(row));
  }
  return Dataset{Table({{kTargetRole, std::move(labels).Finish()}}),
                 {{{kTargetRole, kTargetRole}}}};
}

class SpamScorer final : public Scorer {
 public:
  explicit SpamScorer(const ScoringOptions& options)
      : scorer_(ClassificationTask().make_scorer(options)) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    ASSIGN_OR_RETURN(const Dataset usual, WithUsualLabels(truth));
    return scorer_->Add(predictions, usual);
  }
  absl::StatusOr<Metrics> Result() const override { return scorer_->Result(); }

 private:
  std::unique_ptr<Scorer> scorer_;
};

absl::StatusOr<Table> PredictLabelShares(const Dataset& training, const Table& rows) {
  ASSIGN_OR_RETURN(const Dataset usual, WithUsualLabels(training));
  return ClassificationTask().baseline(usual, rows);
}

}  // namespace

const Strings& VerdictNames() {
  static const Strings names = SpamLabelNames().Slice(0, 2);
  return names;
}

std::optional<SpamLabel> ParseSpamLabel(absl::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "ham" || word == "0" || word == "false") return SpamLabel::kHam;
  if (word == "spam" || word == "1" || word == "true") return SpamLabel::kSpam;
  if (word == "forget") return SpamLabel::kForget;
  return std::nullopt;
}

const Task& SpamTask() {
  static const Task task{
      .name = kSpamTask,
      .roles = {{kTargetRole, true}, {kUserRole, false}},
      .outputs = {kPredictionColumn, kProbabilitiesColumn, kThresholdColumn},
      .default_split = Task::Split::kStratified,
      .main_metric = "log_loss",
      .make_scorer = [](const ScoringOptions& options) -> std::unique_ptr<Scorer> {
        return std::make_unique<SpamScorer>(options);
      },
      .baseline = PredictLabelShares};
  return task;
}

}  // namespace learnd
