#include "core/learners/cluster/exemplars.h"

#include <nlohmann/json.hpp>

#include "core/evaluate/tasks.h"
#include "core/learners/cluster/learners.h"
#include "core/math/neighbors.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

class ExemplarModel final : public BasicModel<Model> {
 public:
  ExemplarModel(const char* kind, Signature signature, Space space, Exemplars exemplars)
      : BasicModel(kind, std::move(signature)),
        space_(std::move(space)),
        exemplars_(std::move(exemplars)) {
    std::vector<std::string> names = {kNoiseCluster};
    if (!exemplars_.clusters.empty()) {
      index_ = NeighborIndex::Build(exemplars_.points, 2);
      std::ranges::move(CountingNames(1 + std::ranges::max(exemplars_.clusters)),
                        std::back_inserter(names));
    }
    names_ = std::move(names);
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    std::vector<int32_t> codes;
    PointColumns all(space_.width());
    RETURN_IF_ERROR(
        space_.ForEach(rows, signature().inputs, false, context, [&](const Points& points) {
          if (context.for_scoring) all.Add(points);
          if (index_ == nullptr) return codes.resize(codes.size() + points.rows());
          const auto nearest = index_->Nearest(points, 1);
          for (size_t row = 0; row < points.rows(); ++row)
            codes.push_back(1 + Cluster(points, row, nearest[row][0]));
        }));
    std::vector<NamedColumn> outputs = {
        {kPredictionColumn, Column::Categories(std::move(codes), names_)}};
    if (context.for_scoring) std::move(all).AppendTo(outputs);
    return Table(std::move(outputs));
  }

  Json Describe() const override { return Json::parse(exemplars_.description); }
  size_t WorkPerRow() const override { return index_ ? index_->Work() : 0; }
  size_t MemoryBytes() const override {
    return sizeof(*this) + space_.MemoryBytes() + 4 * exemplars_.clusters.size() +
           (index_ ? index_->MemoryBytes() : 0);
  }

 private:
  int32_t Cluster(const Points& points, size_t row, const Neighbor& nearest) const {
    int32_t cluster = exemplars_.clusters[nearest.id];
    if (exemplars_.radius < 0 || nearest.distance == 0) return cluster;
    if (nearest.distance > exemplars_.radius) return -1;
    if (cluster == 0) return cluster;
    const auto around = index_->Within(points.Slice(row, row + 1), exemplars_.radius);
    for (const Neighbor& other : around[0])
      cluster = std::min(cluster, exemplars_.clusters[other.id]);
    return cluster;
  }

  void SaveParts(StateWriter& state) const override {
    space_.Save(state.Child("space"));
    exemplars_.points.Save(state.Child("points"));
    state.Array("clusters", exemplars_.clusters);
    state.Scalar("radius", exemplars_.radius);
    state.Text("description", exemplars_.description);
  }

  const Space space_;
  const Exemplars exemplars_;
  std::unique_ptr<NeighborIndex> index_;
  Strings names_;
};

}  // namespace

std::unique_ptr<Model> MakeExemplarModel(const char* kind, Space::Fitted fitted,
                                         Exemplars exemplars) {
  return std::make_unique<ExemplarModel>(kind, std::move(fitted.signature), std::move(fitted.space),
                                         std::move(exemplars));
}

absl::StatusOr<std::unique_ptr<Model>> LoadExemplarModel(const char* kind, const StateReader& state,
                                                         const Catalog& catalog) {
  ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ClusteringTask()));
  ASSIGN_OR_RETURN(Space space, Space::Load(state.Child("space"), signature.inputs));
  Exemplars exemplars;
  ASSIGN_OR_RETURN(exemplars.points,
                   Points::Load(state.Child("points"), space.width(), space.sparse_width()));
  const size_t rows = exemplars.points.rows();
  ASSIGN_OR_RETURN(exemplars.clusters, state.Array<int32_t>("clusters", rows));
  ASSIGN_OR_RETURN(exemplars.radius, state.Scalar<double>("radius"));
  ASSIGN_OR_RETURN(exemplars.description, state.Text("description"));
  // Few brackets mean shallow nesting.
  const auto opens = [](char mark) { return mark == '[' || mark == '{'; };
  if (std::ranges::any_of(exemplars.clusters,
                          [&](int32_t cluster) { return static_cast<size_t>(cluster) >= rows; }) ||
      std::ranges::count_if(exemplars.description, opens) > 100 ||
      !Json::parse(exemplars.description, nullptr, /*allow_exceptions=*/false).is_object()) {
    return state.Damaged("its clusters are impossible");
  }
  return std::make_unique<ExemplarModel>(kind, std::move(signature), std::move(space),
                                         std::move(exemplars));
}

}  // namespace learnd
