#include <algorithm>

#include "core/data/builders.h"
#include "core/evaluate/auc.h"
#include "core/evaluate/scorers.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/supervised.h"

namespace learnd {
namespace {

class AnomalyScorer final : public Scorer {
 public:
  explicit AnomalyScorer(ScoringOptions options) : options_(std::move(options)) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    if (truth.table.rows() == 0) return absl::OkStatus();
    if (!truth.use.roles.contains(kTargetRole)) {
      return Invalid("evaluating an anomaly model needs labels; name their column with --target");
    }
    ASSIGN_OR_RETURN(const Column target, RoleColumn(truth, kTargetRole, ColumnType::kCategory));
    ASSIGN_OR_RETURN(const std::vector<double> weights, RowWeights(truth));
    ASSIGN_OR_RETURN(const Column* scores,
                     OutputColumn(predictions, kScoreColumn, ColumnType::kNumber, truth));
    const Column* flags = predictions.Find(kAnomalyColumn);
    has_flags_ = flags != nullptr;
    for (size_t row = 0; row < target.rows(); ++row) {
      const double weight = weights.empty() ? 1 : weights[row];
      if (target.missing(row) || weight == 0) continue;
      if (scores->missing(row)) return absl::InternalError("the model gave no score");
      const bool room = labels_.size() <= kMaxLabels;
      const int32_t label = room ? labels_.Add(target.text(row)) : labels_.Find(target.text(row));
      if (label == kMissingCode) continue;
      if (labels_.size() > kMaxLabels && !options_.streaming) {
        return Invalid("the target has more than ", kMaxLabels, " labels");
      }
      label_weights_.resize(labels_.size());
      label_weights_[label] += weight;
      rows_.push_back({scores->number(row), weight, label, has_flags_ && flags->code(row) == 1});
      ++scored_;
    }
    constexpr ptrdiff_t kRecentRows = 2048;
    if (options_.streaming && rows_.size() > 2 * kRecentRows) {
      rows_.erase(rows_.begin(), rows_.end() - kRecentRows);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    Metrics metrics{.rows = scored_, .positive_label = options_.positive_label};
    const bool named = !options_.positive_label.empty();
    const int32_t label = named ? labels_.Find(options_.positive_label) : CommonestLabel();
    ExactAuc auc;
    for (const Row& row : rows_) auc.Add(row.score, (row.label == label) == named, row.weight);
    if (const std::optional<double> area = auc.Result()) {
      metrics.values.push_back({"auc", *area});
      if (has_flags_) AddFlagMetrics(label, named, metrics);
      if (!named && labels_.size() == 2) metrics.positive_label = labels_.entries()[1 - label];
      if (!named && labels_.size() > 2 && has_flags_) {
        metrics.positive_label = "all but " + labels_.entries()[label];
      }
    } else if (!options_.streaming) {
      if (rows_.empty()) return NothingToScoreError();
      return Invalid("AUC needs both normal rows and anomalies",
                     named ? ", which are labelled " + Quoted(options_.positive_label) : "",
                     "; the data's labels are ", QuotedList(labels_.entries()));
    }
    return metrics;
  }

 private:
  struct Row {
    double score;
    double weight;
    int32_t label;
    bool flagged;
  };

  void AddFlagMetrics(int32_t label, bool is_positive, Metrics& metrics) const {
    double anomalies = 0;
    double flagged = 0;
    double caught = 0;
    for (const Row& row : rows_) {
      const double anomalous = (row.label == label) == is_positive ? row.weight : 0;
      anomalies += anomalous;
      flagged += row.flagged ? row.weight : 0;
      caught += row.flagged ? anomalous : 0;
    }
    metrics.values.push_back({"precision", flagged > 0 ? caught / flagged : 0});
    metrics.values.push_back({"recall", caught / anomalies});
    metrics.values.push_back({"f1", 2 * caught / (flagged + anomalies)});
  }

  // A tie goes to the earlier label, so that 0 is normal and 1 is not.
  int32_t CommonestLabel() const {
    size_t best = 0;
    for (size_t label = 1; label < labels_.size(); ++label) {
      const double lead = label_weights_[label] - label_weights_[best];
      if (lead > 0 || (lead == 0 && LabelLess(labels_.entries()[label], labels_.entries()[best]))) {
        best = label;
      }
    }
    return static_cast<int32_t>(best);
  }

  ScoringOptions options_;
  Dictionary labels_;
  std::vector<double> label_weights_;
  std::vector<Row> rows_;
  uint64_t scored_ = 0;
  bool has_flags_ = false;
};

}  // namespace

std::unique_ptr<Scorer> MakeAnomalyScorer(const ScoringOptions& options) {
  return std::make_unique<AnomalyScorer>(options);
}

}  // namespace learnd
