#pragma once

#include "core/features/dense_features.h"
#include "core/features/sparse_features.h"

namespace learnd {

// The fitted preprocessing of a schema's columns, fused into one step from cells to matrix rows.
// Every table given to it is bound to that schema.
class Encoder {
 public:
  // Fits on `table`, and sets `sparse_rows` to its sparse features. Weights may be empty.
  static absl::StatusOr<Encoder> Fit(const Table& table, const Schema& schema,
                                     const EncodingOptions& options,
                                     std::span<const double> weights, const FitContext& context,
                                     SparseRows& sparse_rows);
  static absl::StatusOr<Encoder> Load(const StateReader& state, const Schema& schema);
  void Save(StateWriter state) const;

  MatrixShape shape() const { return {dense_.width(), sparse_.width()}; }
  const DenseFeatures& dense() const { return dense_; }
  const SparseFeatures& sparse() const { return sparse_; }

  // Rows [begin, end). An infinite cell gives an infinite feature.
  RowBlock Read(const Table& table, size_t begin, size_t end, BlockBuffer& buffer,
                PredictContext& context) const;

  // The sparse features of all rows, as Fit gives them.
  void ReadSparse(const Table& table, SparseRows& rows) const {
    sparse_.Read(table, 0, table.rows(), rows);
  }

  // The names of the given columns of the matrix, such as "x^2", "colour=red" and "intercept".
  // Those that would coincide are told apart by a number.
  std::vector<std::string> Names(const Schema& schema, std::span<const size_t> columns) const;
  size_t MemoryBytes() const { return dense_.MemoryBytes() + sparse_.MemoryBytes(); }

  // Changes the coefficients of features, one for each column, into those of unscaled inputs.
  class UnitConverter {
   public:
    explicit UnitConverter(const Encoder& encoder)
        : encoder_(encoder), sums_(encoder.dense_.InInputUnits()) {}
    std::vector<double> operator()(absl::FunctionRef<long double(size_t)> coefficient) const;

   private:
    const Encoder& encoder_;
    std::vector<std::vector<Polynomial::Multiple>> sums_;
  };

 private:
  DenseFeatures dense_;
  SparseFeatures sparse_;
};

// The error for a row of a bound table that gave a result that is not finite.
absl::Status OversizedRowError(const Table& table, const Schema& schema, size_t row);

// Roughly how many floats each row of `table` takes as a point (core/math/points.h).
size_t EstimatePointWidth(const Table& table, uint32_t degree);

// The training rows as a Matrix. Dense features are computed afresh for each block unless they are
// few, so training needs no second copy of a large table.
class EncodedMatrix final : public Matrix {
 public:
  // The arguments are those of Encoder::Fit. `encoder` must outlive the matrix.
  EncodedMatrix(const Encoder& encoder, Table table, SparseRows sparse_rows);

  // Roughly what the matrix of `table` and its encoder allocate, and its number of features.
  struct Estimate {
    size_t bytes = 0;
    size_t features = 0;
  };
  static Estimate EstimateFor(const Table& table, uint32_t degree);

  size_t rows() const override { return table_.rows(); }
  MatrixShape shape() const override { return shape_; }
  size_t sparse_entries() const override { return sparse_.indices.size(); }
  bool has_intercept() const override { return dense_.has_intercept(); }
  RowBlock Read(size_t begin, size_t end, BlockBuffer& buffer) const override;
  RowBlock Gather(std::span<const uint32_t> rows, BlockBuffer& buffer) const override;
  double Offset(size_t feature) const override { return dense_.Offset(feature); }
  std::optional<Bytes> bytes() const override { return bytes_; }

 private:
  const DenseFeatures& dense_;
  const MatrixShape shape_;
  const Table table_;
  const SparseRows sparse_;
  const std::optional<Bytes> bytes_;
  Buffer<double> cache_;  // All dense rows, or empty.
};

}  // namespace learnd
