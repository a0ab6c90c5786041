#include "core/data/groups.h"
#include "core/data/mail_rows.h"
#include "core/evaluate/scorers.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/suggestions.h"
#include "core/learners/recommender/recommender.h"

namespace learnd {
namespace {

// The metrics of regression, and how many of each user's rows the lists of ten hold.
class RecommendationScorer final : public Scorer {
 public:
  explicit RecommendationScorer(const ScoringOptions& options)
      : ratings_(MakeRegressionScorer(options)) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    RETURN_IF_ERROR(ratings_->Add(predictions, truth));
    const Column* listed = predictions.Find("listed");
    const Column* popular = predictions.Find("popular");
    if (listed == nullptr || popular == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Column users, RoleColumn(truth, kUserRole, ColumnType::kCategory));
    for (size_t row = 0; row < users.rows(); ++row) {
      const size_t user = users_.Add(users.text(row));
      tallies_.resize(users_.size());
      tallies_[user].rows += 1;
      tallies_[user].hits[0] += listed->number(row);
      tallies_[user].hits[1] += popular->number(row);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    ASSIGN_OR_RETURN(Metrics metrics, ratings_->Result());
    for (size_t list = 0; list < 2 && !tallies_.empty(); ++list) {
      double precision = 0;
      double recall = 0;
      for (const Tally& tally : tallies_) {
        precision += tally.hits[list] / kUsualSuggestions / tallies_.size();
        recall += tally.hits[list] / tally.rows / tallies_.size();
      }
      const std::string prefix = list == 0 ? "" : "popularity_";
      metrics.values.push_back({prefix + "precision_at_10", precision});
      metrics.values.push_back({prefix + "recall_at_10", recall});
    }
    return metrics;
  }

 private:
  struct Tally {
    double rows = 0;
    double hits[2] = {};
  };

  const std::unique_ptr<Scorer> ratings_;
  Dictionary users_;
  std::vector<Tally> tallies_;
};

}  // namespace

const Task& RecommendationTask() {
  static const Task task{
      .name = "recommendation",
      .roles = {{kUserRole, true}, {kItemRole, true}, {kTargetRole, true}},
      .outputs = {kPredictionColumn},
      .main_metric = "rmse",
      .make_scorer = [](const ScoringOptions& options) -> std::unique_ptr<Scorer> {
        return std::make_unique<RecommendationScorer>(options);
      },
      .baseline = RegressionTask().baseline};
  return task;
}

}  // namespace learnd
