#include <map>

#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/learners/cluster/distance_rows.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/cluster/space.h"
#include "core/math/random.h"

namespace learnd {
namespace {

double Pairs(double count) { return count * (count - 1) / 2; }

// Counts rows by cluster and label.
class Contingency {
 public:
  void Add(int32_t cluster, int32_t label) { ++counts_[{cluster, label}]; }
  size_t size() const { return counts_.size(); }

  // Hubert and Arabie's: 1 if the two agree on every pair of rows, and about 0 by chance.
  double AdjustedRandIndex() const {
    std::map<int32_t, double> margins[2];
    double rows = 0;
    double both = 0;
    for (const auto& [cell, count] : counts_) {
      margins[0][cell.first] += count;
      margins[1][cell.second] += count;
      rows += count;
      both += Pairs(count);
    }
    double each[2] = {};
    for (size_t side = 0; side < 2; ++side) {
      for (const auto& [index, count] : margins[side]) each[side] += Pairs(count);
    }
    if (both == each[0] && both == each[1]) return 1;
    const double by_chance = each[0] * each[1] / Pairs(rows);
    return (both - by_chance) / ((each[0] + each[1]) / 2 - by_chance);
  }

 private:
  std::map<std::pair<int32_t, int32_t>, double> counts_;
};

class ClusteringScorer final : public Scorer {
 public:
  explicit ClusteringScorer(const ScoringOptions& options) : streaming_(options.streaming) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    constexpr size_t kMostCellsInStream = 10'000;
    ASSIGN_OR_RETURN(const Column* clusters,
                     OutputColumn(predictions, kPredictionColumn, ColumnType::kCategory, truth));
    Column labels = Column::Missing(ColumnType::kCategory, clusters->rows());
    if (truth.use.roles.contains(kTargetRole)) {
      ASSIGN_OR_RETURN(labels, RoleColumn(truth, kTargetRole, ColumnType::kCategory));
    }
    const std::optional<Points> points = PointColumns::Read(predictions);
    const Column* distances = predictions.Find("distance");
    const Column* logs = predictions.Find("log_likelihood");
    for (size_t row = 0; row < clusters->rows(); ++row, ++rows_) {
      if (distances != nullptr)
        inertia_ = inertia_.value_or(0) + std::pow(distances->number(row), 2);
      if (logs != nullptr) log_likelihood_ = log_likelihood_.value_or(0) + logs->number(row);
      const int32_t cluster = clusters_.Add(clusters->text(row));
      if (!labels.missing(row) && (!streaming_ || contingency_.size() < kMostCellsInStream)) {
        contingency_.Add(cluster, labels_.Add(labels.text(row)));
      }
      if (clusters->text(row) == kNoiseCluster) {
        ++noise_;
      } else if (points) {
        Offer(*points, row, cluster);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (rows_ == 0) return Invalid("the data has no rows");
    Metrics metrics{rows_, {{"clusters", clusters_.size() - (noise_ > 0 ? 1.0 : 0.0)}}};
    if (!streaming_) {
      const auto point = [&](size_t i) { return sample_[i][0]; };
      const Points sample =
          Points::Of(sample_.size(), sample_.empty() ? 0 : sample_[0].width(), point);
      metrics.values.push_back({"silhouette", Silhouette(sample, sample_clusters_)});
    }
    if (contingency_.size() > 0)
      metrics.values.push_back({"adjusted_rand_index", contingency_.AdjustedRandIndex()});
    if (inertia_) metrics.values.push_back({"inertia", *inertia_});
    if (log_likelihood_) metrics.values.push_back({"log_likelihood", *log_likelihood_});
    if (noise_ > 0) metrics.values.push_back({"noise", noise_ / static_cast<double>(rows_)});
    return metrics;
  }

 private:
  // Keeps an even sample of the points offered.
  void Offer(const Points& points, uint32_t row, int32_t cluster) {
    const size_t most = SilhouetteRows(points.width(), 4e9);
    const size_t place = ++offered_ <= most ? offered_ - 1 : random_.Below(offered_);
    if (place >= most) return;
    sample_.resize(std::min(offered_, most));
    sample_clusters_.resize(sample_.size());
    sample_[place] = points.Gather({&row, 1});
    sample_clusters_[place] = cluster;
  }

  const bool streaming_;
  uint64_t rows_ = 0;
  double noise_ = 0;
  std::optional<double> inertia_;
  std::optional<double> log_likelihood_;
  Dictionary clusters_;
  Dictionary labels_;
  Contingency contingency_;
  Random random_{0};
  size_t offered_ = 0;
  std::vector<Points> sample_;
  std::vector<int32_t> sample_clusters_;
};

absl::StatusOr<Table> PutAllTogether(const Dataset& /*training*/, const Table& rows) {
  return Table({{kPredictionColumn, Column::Categories(std::vector<int32_t>(rows.rows()), {"0"})}});
}

}  // namespace

const Task& ClusteringTask() {
  static const Task task{
      .name = "clustering",
      .roles = {{kTargetRole, false}},
      .outputs = {kPredictionColumn},
      .main_metric = "silhouette",
      .higher_is_better = true,
      .make_scorer = [](const ScoringOptions& options) -> std::unique_ptr<Scorer> {
        return std::make_unique<ClusteringScorer>(options);
      },
      .baseline = PutAllTogether};
  return task;
}

}  // namespace learnd
