#include "absl/strings/str_join.h"
#include "core/data/convert.h"
#include "core/learners/cluster/distance_rows.h"
#include "core/learners/cluster/elbow.h"
#include "core/learners/cluster/exemplars.h"
#include "core/learners/cluster/learners.h"
#include "core/math/cancellable.h"
#include "core/math/neighbors.h"
#include "core/model/basic_model.h"

// DBSCAN (Ester and others, 1996). A core point has at least min_points points within eps, itself
// included. Core points within eps of each other share a cluster.

namespace learnd {
namespace {

constexpr char kName[] = "dbscan";
constexpr double kMostPairs = 2e10;
constexpr double kMostWork = 2e14;
constexpr size_t kSurveyRows = 512;

class DbscanLearner final : public Learner {
 public:
  explicit DbscanLearner(Parameters parameters)
      : parameters_(std::move(parameters)), min_points_(parameters_.Integer("min_points")) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    FitResult result{.rows = data.table.rows()};
    ASSIGN_OR_RETURN(Space::Fitted fitted, Space::Fit(data, parameters_, context, result.notes));
    const Points& points = fitted.points;
    const std::unique_ptr<NeighborIndex> index = NeighborIndex::Build(points, 2);
    if (static_cast<double>(index->Work()) * points.rows() > kMostWork) {
      return absl::ResourceExhaustedError(
          absl::StrCat("comparing every pair of ", points.rows(), " rows of ", points.width(),
                       " features would take too long; use a sample, fewer features, or kmeans"));
    }
    const Points survey =
        points.Gather(SampleRows(points.rows(), kSurveyRows, parameters_.Integer("seed")));
    const double eps =
        parameters_.IsAuto("eps") ? ChooseEps(*index, survey) : parameters_.Real("eps");
    if (parameters_.IsAuto("eps")) result.notes.push_back(absl::StrCat("Chose eps = ", eps, "."));
    // Points that are exactly eps apart stay neighbours when their coordinates are rounded.
    Exemplars cores{.radius = eps * (1 + 1e-6)};

    constexpr size_t kProbes = 32;
    double neighbours = 0;
    const Points probes = survey.Gather(SampleRows(survey.rows(), kProbes, 0));
    for (size_t i = 0; i < probes.rows(); ++i) {
      neighbours +=
          static_cast<double>(index->Within(probes.Slice(i, i + 1), cores.radius)[0].size()) /
          probes.rows();
    }
    if (neighbours * points.rows() > kMostPairs) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "a row has about ", std::lround(neighbours), " others within eps, and ", points.rows(),
          " such rows would take too long; lower eps, or use a sample"));
    }
    DisjointSets sets(points.rows());
    ASSIGN_OR_RETURN(const std::vector<uint32_t> core_rows,
                     LinkCores(*index, cores.radius, neighbours, context, sets));
    cores.points = points.Gather(core_rows);
    cores.clusters = sets.Number(core_rows);
    std::vector<size_t> sizes(core_rows.empty() ? 0 : 1 + std::ranges::max(cores.clusters));
    for (const int32_t cluster : cores.clusters) ++sizes[cluster];
    result.notes.push_back(absl::StrCat("Found ", sizes.size(), " clusters, with ",
                                        core_rows.size(), " core points."));
    cores.description = absl::StrCat(
        R"({"clusters":)", sizes.size(), R"(,"eps":)", FormatNumber(eps), R"(,"core_points":)",
        core_rows.size(), R"(,"core_points_by_cluster":[)",
        absl::StrJoin(std::span(sizes).first(std::min<size_t>(sizes.size(), 10'000)), ","), "]}");
    result.model = MakeExemplarModel(kName, std::move(fitted), std::move(cores));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    return 3 * Space::EstimateMemory(data, parameters_) + 64 * data.table.rows() + (64 << 20);
  }

 private:
  // At the elbow of the distances from each point to its min_points-th nearest.
  double ChooseEps(const NeighborIndex& index, const Points& survey) const {
    std::vector<double> distances;
    for (const auto& nearest : index.Nearest(survey, std::max<size_t>(min_points_, 2)))
      distances.push_back(nearest.back().distance);
    std::ranges::sort(distances);
    return distances[FindElbow(distances)];
  }

  // Returns the core points. Each is joined to the earlier core points near it, in rounds whose
  // lists of neighbours stay small.
  absl::StatusOr<std::vector<uint32_t>> LinkCores(const NeighborIndex& index, double radius,
                                                  double neighbours, FitContext& context,
                                                  DisjointSets& sets) const {
    const Points& points = index.points();
    const size_t run = std::clamp<size_t>(static_cast<size_t>(1e5 / (neighbours + 1)), 1, 128);
    const size_t round = 32 * run;
    std::vector<uint32_t> core_rows;
    std::vector<uint8_t> is_core(points.rows());
    std::vector<std::vector<uint32_t>> earlier(round);
    for (size_t first = 0; first < points.rows(); first += round) {
      context.ReportProgress("finding neighbours", static_cast<double>(first) / points.rows());
      const size_t count = std::min(round, points.rows() - first);
      RETURN_IF_ERROR(TryInRuns(count, run, context, [&](size_t i, size_t end) {
        for (const auto& around : index.Within(points.Slice(first + i, first + end), radius)) {
          is_core[first + i] = around.size() >= min_points_;
          earlier[i].clear();
          for (const Neighbor& other : around) {
            if (other.id < first + i) earlier[i].push_back(other.id);
          }
          ++i;
        }
        return absl::OkStatus();
      }));
      for (size_t i = 0; i < count; ++i) {
        if (is_core[first + i] == 0) continue;
        core_rows.push_back(first + i);
        for (const uint32_t other : earlier[i]) {
          if (is_core[other] != 0) sets.Join(first + i, other);
        }
      }
    }
    return core_rows;
  }

  const Parameters parameters_;
  const size_t min_points_;
};

}  // namespace

CatalogEntry DbscanEntry() {
  using enum ParameterSpec::Type;
  return {.name = kName,
          .summary = "Finds dense regions of any shape, and calls the other rows noise.",
          .tasks = {&ClusteringTask()},
          .parameters = WithEncoding(
              {{"eps", kReal, "auto",
                "How near a neighbour is, after scaling. auto takes the elbow of the distances to "
                "the min_points-th nearest row.",
                0, 1e30},
               {"min_points", kInteger, "5",
                "The rows within eps, itself included, that make a row a core point.", 1, 1e4}}),
          .create = CreateFrom<DbscanLearner>,
          .load = [](const StateReader& state, const Catalog& catalog) {
            return LoadExemplarModel(kName, state, catalog);
          }};
}

}  // namespace learnd
