#pragma once

#include "core/features/encoder.h"

// The preprocessing of a learner that has no target to learn from. Features are always centred.

namespace learnd {

struct EncodedData {
  // `parameters` has EncodingParameters. With `numbers_only`, other columns are left out.
  static absl::StatusOr<EncodedData> Fit(const Dataset& data, const Task& task,
                                         const Parameters& parameters, bool numbers_only,
                                         const FitContext& context,
                                         std::vector<std::string>& notes);

  // Once only. The encoder must stay in place while the matrix is used.
  EncodedMatrix TakeMatrix() { return {encoder, table, std::move(sparse_rows)}; }

  Signature signature;
  Table table;  // Bound to the inputs.
  Encoder encoder;
  SparseRows sparse_rows;
};

// What the features stand for: first the dense and then the sparse. The value in the input's units
// is feature * unit + origin. Polynomial terms stay in the model's units.
struct FeatureUnits {
  FeatureUnits(const Encoder& encoder, const Schema& inputs);

  double Restore(size_t feature, double value) const {
    return value * units[feature] + origins[feature];
  }

  std::vector<std::string> names;
  std::vector<double> units;
  std::vector<double> origins;
  bool has_products = false;
};

// Calls `visit` with each block of `rows` and its first row, having bound them. If it returns a row
// of the block, that row is reported as too large.
using BlockVisitor = absl::FunctionRef<std::optional<size_t>(const RowBlock&, size_t)>;
absl::Status ForEachBlock(const Encoder& encoder, const Schema& inputs, const Table& rows,
                          PredictContext& context, BlockVisitor visit);

}  // namespace learnd
