#include "core/learners/cluster/space.h"

#include "core/learners/cluster/learners.h"

namespace learnd {

absl::StatusOr<Space::Fitted> Space::Fit(const Dataset& data, const Parameters& parameters,
                                         const FitContext& context,
                                         std::vector<std::string>& notes) {
  ASSIGN_OR_RETURN(EncodedData encoded,
                   EncodedData::Fit(data, ClusteringTask(), parameters, false, context, notes));
  const EncodedMatrix matrix = encoded.TakeMatrix();
  PointLayout layout = PointLayout::Choose(matrix);
  ASSIGN_OR_RETURN(Points points, layout.Convert(matrix, context));
  return Fitted{std::move(encoded.signature), Space(std::move(encoded.encoder), std::move(layout)),
                std::move(points)};
}

size_t Space::EstimateMemory(const Dataset& data, const Parameters& parameters) {
  const auto [bytes, features] =
      EncodedMatrix::EstimateFor(data.table, parameters.Integer("degree"));
  size_t cells = 0;
  for (const auto& [name, column] : data.table.columns())
    cells += column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector
                 ? column.width()
                 : 16;
  return 2 * bytes +
         4 * data.table.rows() *
             (4 + std::min(features, parameters.Integer("degree") > 1 ? features : cells));
}

absl::StatusOr<Space> Space::Load(const StateReader& state, const Schema& inputs) {
  ASSIGN_OR_RETURN(Encoder encoder, Encoder::Load(state.Child("encoder"), inputs));
  ASSIGN_OR_RETURN(PointLayout layout, PointLayout::Load(state.Child("layout"), encoder.shape()));
  return Space(std::move(encoder), std::move(layout));
}

void Space::Save(StateWriter state) const {
  encoder_.Save(state.Child("encoder"));
  layout_.Save(state.Child("layout"));
}

absl::Status Space::ForEach(const Table& rows, const Schema& inputs, bool any_size,
                            PredictContext& context,
                            absl::FunctionRef<void(const Points&)> visit) const {
  return ForEachBlock(
      encoder_, inputs, rows, context, [&](const RowBlock& block, size_t /*first*/) {
        const Points points = layout_.Convert(block);
        const std::optional<size_t> oversized = any_size ? std::nullopt : points.FindOutOfRange();
        if (!oversized) visit(points);
        return oversized;
      });
}

std::vector<double> Space::Restore(std::span<const double> coordinates,
                                   const FeatureUnits& units) const {
  const size_t dense = encoder_.shape().dense;
  std::vector<double> features(coordinates.data(), coordinates.data() + dense);
  features.insert(features.end(), coordinates.data() + width(),
                  coordinates.data() + coordinates.size());
  features.resize(units.names.size());
  for (size_t i = 0; i < layout_.promoted().size(); ++i)
    features[dense + layout_.promoted()[i]] = coordinates[dense + i];
  for (size_t j = 0; j < features.size(); ++j) features[j] = units.Restore(j, features[j]);
  return features;
}

void PointColumns::Add(const Points& points) {
  for (size_t row = 0; row < points.rows(); ++row) {
    const Point point = points[row];
    dense_.insert(dense_.end(), point.dense.begin(), point.dense.end());
    dense_.push_back(0);
    for (size_t e = 0; e < point.indices.size(); ++e)
      sparse_.Add(point.indices[e], point.values[e]);
    sparse_.EndRow();
  }
}

void PointColumns::AppendTo(std::vector<NamedColumn>& columns) && {
  columns.emplace_back("point", Column::Vectors(Buffer<float>(std::move(dense_)), width_ + 1));
  columns.emplace_back("sparse_point", std::move(sparse_).Finish());
}

std::optional<Points> PointColumns::Read(const Table& table) {
  const Column* dense = table.Find("point");
  const Column* sparse = table.Find("sparse_point");
  if (!dense || !sparse || dense->type() != ColumnType::kVector ||
      sparse->type() != ColumnType::kSparse)
    return std::nullopt;
  std::vector<float> values(table.rows() * dense->width());
  dense->CopyNumbers(0, table.rows(), values.data(), dense->width());
  return Points::Of(table.rows(), dense->width() - 1, [&](size_t row) {
    return Point{{&values[row * dense->width()], dense->width() - 1},
                 sparse->sparse(row).indices,
                 sparse->sparse(row).values};
  });
}

std::vector<ParameterSpec> WithEncoding(std::vector<ParameterSpec> own) {
  std::ranges::move(EncodingParameters(), std::back_inserter(own));
  return own;
}

}  // namespace learnd
