#include <nlohmann/json.hpp>

#include "core/evaluate/tasks.h"
#include "core/learners/cluster/distance_rows.h"
#include "core/learners/cluster/elbow.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/cluster/lloyd.h"
#include "core/learners/cluster/space.h"
#include "core/learners/online/feature_layout.h"
#include "core/learners/online/row_updates.h"
#include "core/math/cancellable.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

// In a stream, each centre is the running mean of the rows that were nearest to it (MacQueen,
// 1967).

namespace learnd {
namespace {

constexpr char kName[] = "kmeans";
constexpr uint32_t kRuleVersion = 1;
constexpr size_t kMostClusters = 10'000;
constexpr size_t kMostCoordinates = 1 << 25;  // Of all centres.

const Schema& Roles() {
  static const Schema roles = {{kTargetRole, ColumnType::kCategory}};
  return roles;
}

// What a model knows beside its centres.
struct Summary {
  uint32_t k = 0;  // A stream adds centres until there are this many.
  double least_step = 0;
  std::vector<double> sizes;
  double inertia = 0;
  uint64_t iterations = 0;
  // If k was chosen, for each k from 1.
  std::vector<double> inertias;
  std::vector<double> silhouettes;
};

class KMeansModel final : public BasicModel<OnlineModel> {
 public:
  KMeansModel(Signature signature, Space space, Centres centres, Summary summary)
      : BasicModel(kName, std::move(signature)),
        space_(std::move(space)),
        centres_(std::move(centres)),
        summary_(std::move(summary)),
        names_(CountingNames(summary_.k)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ClusteringTask()));
    ASSIGN_OR_RETURN(Space space, Space::Load(state.Child("space"), signature.inputs));
    Summary summary;
    ASSIGN_OR_RETURN(summary.k, state.Scalar<uint32_t>("k"));
    ASSIGN_OR_RETURN(summary.least_step, state.Scalar<double>("least_step"));
    ASSIGN_OR_RETURN(summary.sizes, state.Array<double>("sizes"));
    ASSIGN_OR_RETURN(summary.inertia, state.Scalar<double>("inertia"));
    ASSIGN_OR_RETURN(summary.iterations, state.Scalar<uint64_t>("iterations"));
    ASSIGN_OR_RETURN(summary.inertias, state.Array<double>("inertias"));
    ASSIGN_OR_RETURN(summary.silhouettes,
                     state.Array<double>("silhouettes", summary.inertias.size()));
    Centres centres(space.width(), space.sparse_width());
    if (summary.sizes.empty() || summary.sizes.size() > summary.k || summary.k > kMostClusters ||
        summary.k * centres.length() > kMostCoordinates) {
      return state.Damaged("its number of clusters is impossible");
    }
    ASSIGN_OR_RETURN(const auto values,
                     state.Array<double>("centres", summary.sizes.size() * centres.length()));
    for (size_t k = 0; k < summary.sizes.size(); ++k)
      centres.Set(k, std::span(values).subspan(k * centres.length(), centres.length()));
    return std::make_unique<KMeansModel>(std::move(signature), std::move(space), std::move(centres),
                                         std::move(summary));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    Assignments assignments;
    PointColumns all(space_.width());
    RETURN_IF_ERROR(
        space_.ForEach(rows, signature().inputs, false, context, [&](const Points& points) {
          for (size_t row = 0; row < points.rows(); ++row)
            assignments.Add(centres_.Nearest(points[row]));
          if (context.for_scoring) all.Add(points);
        }));
    std::vector<NamedColumn> outputs = std::move(assignments).Finish(names_);
    if (context.for_scoring) std::move(all).AppendTo(outputs);
    return Table(std::move(outputs));
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    PointColumns all(space_.width());
    PredictContext unused;
    RETURN_IF_ERROR(space_.ForEach(rows, signature().inputs, true, unused,
                                   [&](const Points& points) { all.Add(points); }));
    std::vector<NamedColumn> columns;
    std::move(all).AppendTo(columns);
    return ExtractRoles(rows, signature(), Roles(), std::move(columns));
  }

  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    ASSIGN_OR_RETURN(const Table roles, RolesOf(features, Roles(), 2));
    const std::optional<Points> points = PointColumns::Read(features);
    if (!points || points->width() != space_.width()) return NotExtractedError();
    Assignments assignments;
    UpdateResult result = LearnEachRow(points->rows(), roles, [&](size_t row) {
      const Point point = (*points)[row];
      if (!point.InRange() || !point.WellFormed(space_.sparse_width()))
        return Invalid("a number is infinite or too large");
      auto [cluster, squared] = centres_.Nearest(point);
      assignments.Add({cluster, squared});
      if (centres_.size() < summary_.k && squared > 0) {
        cluster = centres_.size();
        summary_.sizes.push_back(0);
      } else {
        summary_.inertia += squared;
      }
      centres_.Move(cluster, point, std::max(summary_.least_step, 1 / ++summary_.sizes[cluster]));
      return absl::OkStatus();
    });
    result.predictions = Table(std::move(assignments).Finish(names_));
    return result;
  }

  Json Describe() const override {
    Json description = {{"k", centres_.size()},
                        {"inertia", summary_.inertia},
                        {"iterations", summary_.iterations},
                        {"sizes", summary_.sizes}};
    for (size_t i = 0; i < summary_.inertias.size(); ++i) {
      description["curve"].push_back({{"k", i + 1},
                                      {"inertia", summary_.inertias[i]},
                                      {"silhouette", summary_.silhouettes[i]}});
    }
    const FeatureUnits units(space_.encoder(), signature().inputs);
    NamedValueLists lists(centres_.size());
    for (size_t k = 0; k < centres_.size(); ++k)
      description["centres"][names_[k]] =
          lists.Make(units.names, space_.Restore(centres_[k], units));
    lists.NoteLeftOut(description);
    return description;
  }

  size_t WorkPerRow() const override { return 4 * centres_.size() * space_.width(); }
  size_t MemoryBytes() const override {
    return sizeof(*this) + space_.MemoryBytes() + 12 * centres_.values().size();
  }

 private:
  struct Assignments {
    void Add(std::pair<size_t, double> nearest) {
      clusters.push_back(static_cast<int32_t>(nearest.first));
      distances.push_back(std::sqrt(nearest.second));
    }
    std::vector<NamedColumn> Finish(const Strings& names) && {
      return {{kPredictionColumn, Column::Categories(std::move(clusters), names)},
              {"distance", DoubleColumn(std::move(distances))}};
    }
    std::vector<int32_t> clusters;
    std::vector<double> distances;
  };

  void SaveParts(StateWriter& state) const override {
    state.Scalar("update_rule", kRuleVersion);
    space_.Save(state.Child("space"));
    state.Array("centres", centres_.values());
    state.Scalar("k", summary_.k);
    state.Scalar("least_step", summary_.least_step);
    state.Array("sizes", summary_.sizes);
    state.Scalar("inertia", summary_.inertia);
    state.Scalar("iterations", summary_.iterations);
    state.Array("inertias", summary_.inertias);
    state.Array("silhouettes", summary_.silhouettes);
  }

  const Space space_;
  Centres centres_;
  Summary summary_;
  const Strings names_;
};

class KMeansLearner final : public Learner {
 public:
  explicit KMeansLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    return Place(data, false, context);
  }
  // The sample also gives the scales, and where the centres start, with the weight of one row each.
  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitContext context;
    return Place(sample, true, context);
  }
  size_t EstimateMemory(const Dataset& data) const override {
    const size_t features =
        EncodedMatrix::EstimateFor(data.table, parameters_.Integer("degree")).features;
    return Space::EstimateMemory(data, parameters_) +
           64 * std::min(MostK() * features, kMostCoordinates) + (32 << 20);
  }

 private:
  size_t MostK() const { return parameters_.Integer(parameters_.IsAuto("k") ? "max_k" : "k"); }

  absl::StatusOr<FitResult> Place(const Dataset& data, bool for_stream, FitContext& context) const {
    FitResult result{.rows = for_stream ? 0 : data.table.rows()};
    ASSIGN_OR_RETURN(Space::Fitted fitted, Space::Fit(data, parameters_, context, result.notes));
    const size_t sparse_width = fitted.space.sparse_width();
    if (MostK() * (fitted.space.width() + sparse_width) > kMostCoordinates) {
      return absl::ResourceExhaustedError(
          absl::StrCat("k times the features may be ", kMostCoordinates, "; lower k"));
    }
    Summary summary{.k = static_cast<uint32_t>(MostK()),
                    .least_step = parameters_.Real("learning_rate")};
    if (parameters_.IsAuto("k")) {
      RETURN_IF_ERROR(ChooseK(fitted.points, sparse_width, context, summary));
      result.notes.push_back(
          absl::StrCat("Chose k = ", summary.k, " at the elbow; describe shows the curve."));
    }
    ASSIGN_OR_RETURN(Partition best,
                     BestOfRestarts(fitted.points, sparse_width, summary.k, context));
    if (!for_stream && best.centres.size() < summary.k) {
      result.notes.push_back(absl::StrCat("Made only ", best.centres.size(),
                                          " clusters, as there are no more distinct rows."));
    }
    summary.sizes = for_stream ? std::vector<double>(best.sizes.size(), 1) : best.sizes;
    summary.inertia = for_stream ? 0 : best.inertia;
    summary.iterations = for_stream ? 0 : best.iterations;
    result.model =
        std::make_unique<KMeansModel>(std::move(fitted.signature), std::move(fitted.space),
                                      std::move(best.centres), std::move(summary));
    return result;
  }

  absl::StatusOr<Partition> BestOfRestarts(const Points& points, size_t sparse_width, size_t k,
                                           FitContext& context) const {
    const size_t work =
        kernels::PadColumns(k) * (points.rows() * (points.width() + 16) + points.sparse_entries());
    size_t restarts = parameters_.IsAuto("restarts") ? std::clamp<size_t>(50'000'000 / work, 1, 10)
                                                     : parameters_.Integer("restarts");
    if (k == 1) restarts = 1;
    std::optional<Partition> best;
    for (size_t first = 0; first < restarts; first += 2) {
      context.ReportProgress(absl::StrCat("clustering with k = ", k),
                             static_cast<double>(first) / restarts);
      std::vector<std::optional<Partition>> tries(std::min<size_t>(2, restarts - first));
      RETURN_IF_ERROR(TryInParallel(tries.size(), context, [&](size_t i) -> absl::Status {
        const LloydSettings settings = {
            k, static_cast<size_t>(parameters_.Integer("max_iterations")),
            parameters_.Real("tolerance"),
            1000 * static_cast<uint64_t>(parameters_.Integer("seed")) + first + i};
        ASSIGN_OR_RETURN(tries[i], RunLloyd(points, sparse_width, settings, context));
        return absl::OkStatus();
      }));
      for (std::optional<Partition>& trial : tries) {
        if (!best || trial->inertia < best->inertia) best = std::move(trial);
      }
    }
    return *std::move(best);
  }

  // At the elbow of the logarithm of the inertia, on a sample if the points are many.
  absl::Status ChooseK(const Points& all, size_t sparse_width, FitContext& context,
                       Summary& summary) const {
    const Points points =
        all.Gather(SampleRows(all.rows(), std::max<size_t>(10'000, 100 * MostK()), 0));
    const std::vector<uint32_t> few =
        SampleRows(points.rows(), SilhouetteRows(points.width(), 1e8), 0);
    std::vector<double> logs;
    for (size_t k = 1; k <= MostK(); ++k) {
      ASSIGN_OR_RETURN(const Partition partition, BestOfRestarts(points, sparse_width, k, context));
      std::vector<int32_t> clusters;
      for (const uint32_t row : few) clusters.push_back(partition.clusters[row]);
      summary.inertias.push_back(partition.inertia * all.rows() / points.rows());
      summary.silhouettes.push_back(Silhouette(points.Gather(few), clusters));
      logs.push_back(std::log(summary.inertias.back() + 1e-12 * summary.inertias[0] + 1e-300));
    }
    summary.k = 1 + FindElbow(logs);
    return absl::OkStatus();
  }

  const Parameters parameters_;
};

}  // namespace

CatalogEntry KMeansEntry() {
  using enum ParameterSpec::Type;
  return {.name = kName,
          .summary = "Divides rows among the nearest of k centres.",
          .tasks = {&ClusteringTask()},
          .online = true,
          .parameters = WithEncoding(
              {{"k", kInteger, "auto",
                "The number of clusters. auto takes the elbow of the inertia.", 1, kMostClusters},
               {"max_k", kInteger, "12", "The largest k that auto tries.", 3, 200},
               {"restarts", kInteger, "auto",
                "Runs from different starts, of which the best is kept. auto is 10, and fewer on "
                "large data.",
                1, 1000},
               {"max_iterations", kInteger, "300", "The most rounds of a run.", 1},
               {"tolerance", kReal, "0.0001",
                "A run ends when the centres' squared moves add up to less than this times a "
                "feature's mean variance."},
               {"learning_rate", kReal, "0",
                "In a stream, the least share of the way that a centre moves to a row. Above 0, "
                "centres follow drift.",
                0, 1}}),
          .create = CreateFrom<KMeansLearner>,
          .load = KMeansModel::Load};
}

}  // namespace learnd
