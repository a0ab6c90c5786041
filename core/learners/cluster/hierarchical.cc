#include "absl/strings/str_join.h"
#include "core/learners/cluster/exemplars.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/cluster/linkage.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

constexpr char kName[] = "hierarchical";
constexpr size_t kMostRows = 50'000;

std::vector<std::string> LinkageNames() { return {"single", "complete", "average", "ward"}; }

std::string Describe(std::span<const int32_t> clusters, std::span<const Merge> merges) {
  constexpr size_t kMergesShown = 30;
  std::vector<size_t> sizes(1 + std::ranges::max(clusters));
  for (const int32_t cluster : clusters) ++sizes[cluster];
  std::vector<std::string> last;
  for (size_t left = 1; left <= std::min(kMergesShown, merges.size()); ++left) {
    const Merge& merge = merges[merges.size() - left];
    last.push_back(absl::StrCat(R"({"clusters_left":)", left, R"(,"distance":)", merge.distance,
                                R"(,"sizes":[)", merge.a_size, ",", merge.b_size, "]}"));
  }
  return absl::StrCat(R"({"clusters":)", sizes.size(), R"(,"sizes":[)", absl::StrJoin(sizes, ","),
                      R"(],"last_merges":[)", absl::StrJoin(last, ","), "]}");
}

class HierarchicalLearner final : public Learner {
 public:
  explicit HierarchicalLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    const size_t rows = data.table.rows();
    if (rows > kMostRows) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "linkage compares every pair of rows, so it takes up to ", kMostRows,
          " and the data has ", rows, "; train on a sample and predict the rest, or use kmeans"));
    }
    FitResult result{.rows = rows};
    ASSIGN_OR_RETURN(Space::Fitted fitted, Space::Fit(data, parameters_, context, result.notes));
    const std::vector<std::string> names = LinkageNames();
    const auto linkage =
        static_cast<Linkage>(std::ranges::find(names, parameters_.Text("linkage")) - names.begin());
    ASSIGN_OR_RETURN(const std::vector<Merge> merges, Agglomerate(fitted.points, linkage, context));
    ASSIGN_OR_RETURN(const size_t count, CountMerges(merges));
    if (parameters_.IsAuto("k"))
      result.notes.push_back(absl::StrCat("Cut the tree into ", rows - count, " clusters."));
    DisjointSets sets(rows);
    for (const Merge& merge : std::span(merges).first(count)) sets.Join(merge.a, merge.b);
    std::vector<uint32_t> all(rows);
    std::iota(all.begin(), all.end(), 0);
    Exemplars exemplars{fitted.points, sets.Number(all)};
    exemplars.description = Describe(exemplars.clusters, merges);
    result.model = MakeExemplarModel(kName, std::move(fitted), std::move(exemplars));
    return result;
  }

  // Too many rows are for Fit to refuse, which can say why.
  size_t EstimateMemory(const Dataset& data) const override {
    const size_t rows = data.table.rows();
    return rows > kMostRows
               ? 1
               : 3 * Space::EstimateMemory(data, parameters_) + 2 * rows * (rows + 128);
  }

 private:
  // How many of the merges to make.
  absl::StatusOr<size_t> CountMerges(std::span<const Merge> merges) const {
    const double limit = parameters_.Real("distance");
    if (!parameters_.IsAuto("k")) {
      if (limit > 0) return Invalid("set k or distance, not both");
      const auto k = static_cast<size_t>(parameters_.Integer("k"));
      if (k > merges.size() + 1)
        return Invalid("k is ", k, ", but there are only ", merges.size() + 1, " rows");
      return merges.size() + 1 - k;
    }
    if (limit > 0)
      return std::ranges::lower_bound(merges, limit, {}, &Merge::distance) - merges.begin();
    size_t best = merges.size();
    double steepest = 1;
    for (size_t k = 2; k <= std::min<size_t>(20, (merges.size() + 1) / 2); ++k) {
      const size_t count = merges.size() + 1 - k;
      const double rise = merges[count].distance / (merges[count - 1].distance + 1e-30);
      if (rise > steepest) best = count;
      steepest = std::max(steepest, rise);
    }
    return best;
  }

  const Parameters parameters_;
};

}  // namespace

CatalogEntry HierarchicalEntry() {
  using enum ParameterSpec::Type;
  return {.name = kName,
          .summary = "Merges the two nearest clusters again and again, and cuts the tree.",
          .tasks = {&ClusteringTask()},
          .parameters = WithEncoding(
              {{"k", kInteger, "auto",
                "The number of clusters. auto cuts at `distance`, or else where the merges' "
                "distance rises by the largest factor, up to 20.",
                1, kMostRows},
               {"distance", kReal, "0", "If above 0, only clusters nearer than this are merged."},
               {.name = "linkage",
                .type = kChoice,
                .default_value = "ward",
                .help = "The distance of two clusters: that of their nearest rows, their furthest, "
                        "the mean over pairs, or by the variance that merging adds.",
                .choices = LinkageNames()}}),
          .create = CreateFrom<HierarchicalLearner>,
          .load = [](const StateReader& state, const Catalog& catalog) {
            return LoadExemplarModel(kName, state, catalog);
          }};
}

}  // namespace learnd
