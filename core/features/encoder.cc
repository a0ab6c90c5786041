#include "core/features/encoder.h"

#include "absl/container/flat_hash_set.h"
#include "core/data/convert.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr uint32_t kEncodingVersion = 1;
constexpr size_t kMostCachedValues = 2 << 20;

absl::StatusOr<std::vector<size_t>> SparseColumns(const Schema& schema,
                                                  const DenseFeatures& dense) {
  std::vector<size_t> columns;
  for (size_t i = 0; i < schema.size(); ++i) {
    if (schema[i].type == ColumnType::kBytes || schema[i].type == ColumnType::kList) {
      return Invalid("column ", Quoted(schema[i].name), " is of type ", TypeName(schema[i].type),
                     ", which this learner cannot read; leave it out with --ignore");
    }
    if (!dense.Reads(i)) columns.push_back(i);
  }
  return columns;
}

}  // namespace

absl::StatusOr<Encoder> Encoder::Fit(const Table& table, const Schema& schema,
                                     const EncodingOptions& options,
                                     std::span<const double> weights, const FitContext& context,
                                     SparseRows& sparse_rows) {
  Encoder encoder;
  ASSIGN_OR_RETURN(encoder.dense_, DenseFeatures::Fit(table, schema, options, weights, context));
  ASSIGN_OR_RETURN(const auto columns, SparseColumns(schema, encoder.dense_));
  ASSIGN_OR_RETURN(encoder.sparse_, SparseFeatures::Fit(table, schema, columns, options.scale,
                                                        context, sparse_rows));
  return encoder;
}

absl::StatusOr<Encoder> Encoder::Load(const StateReader& state, const Schema& schema) {
  RETURN_IF_ERROR(state.RequireVersion("encoding", kEncodingVersion));
  Encoder encoder;
  ASSIGN_OR_RETURN(encoder.dense_, DenseFeatures::Load(state.Child("dense"), schema));
  const auto columns = SparseColumns(schema, encoder.dense_);
  if (!columns.ok()) return state.Damaged("it has a column that it cannot read");
  ASSIGN_OR_RETURN(encoder.sparse_, SparseFeatures::Load(state.Child("sparse"), schema, *columns));
  return encoder;
}

void Encoder::Save(StateWriter state) const {
  state.Scalar("encoding", kEncodingVersion);
  dense_.Save(state.Child("dense"));
  sparse_.Save(state.Child("sparse"));
}

RowBlock Encoder::Read(const Table& table, size_t begin, size_t end, BlockBuffer& buffer,
                       PredictContext& context) const {
  RowBlock block = {shape(), end - begin};
  double* dense = buffer.dense.Get(block.rows * block.shape.stride());
  block.dense = dense;
  context.unseen_categories += dense_.Read(table, begin, end, dense);
  context.unseen_categories += sparse_.Read(table, begin, end, buffer.sparse);
  if (block.shape.sparse > 0) buffer.sparse.Attach(0, block);
  return block;
}

std::vector<std::string> Encoder::Names(const Schema& schema,
                                        std::span<const size_t> columns) const {
  std::vector<std::string> dense_names = dense_.Names(schema);
  dense_names.emplace_back("intercept");
  const size_t stride = shape().stride();
  absl::flat_hash_set<std::string> taken;
  std::vector<std::string> names;
  for (const size_t j : columns) {
    const std::string name = j < stride ? dense_names[j] : sparse_.Name(schema, j - stride);
    std::string& distinct = names.emplace_back(name);
    for (int count = 2; !taken.insert(distinct).second; ++count) {
      distinct = absl::StrCat(name, " (", count, ")");
    }
  }
  return names;
}

std::vector<double> Encoder::UnitConverter::operator()(
    absl::FunctionRef<long double(size_t)> coefficient) const {
  const MatrixShape shape = encoder_.shape();
  std::vector<long double> dense(shape.stride());
  dense[shape.constant()] = coefficient(shape.constant());
  for (size_t j = 0; j < shape.dense; ++j) {
    const long double value = coefficient(j);
    for (const auto& [term, factor] : sums_[j]) dense[term] += value * factor;
  }
  std::vector<double> converted(dense.begin(), dense.end());
  for (size_t j = 0; j < shape.sparse; ++j) {
    converted.push_back(
        static_cast<double>(coefficient(shape.stride() + j) * encoder_.sparse_.Factor(j)));
  }
  return converted;
}

absl::Status OversizedRowError(const Table& table, const Schema& schema, size_t row) {
  double largest = 0;
  absl::string_view culprit;
  for (size_t i = 0; i < schema.size(); ++i) {
    const Column& column = table.column(i);
    const auto consider = [&](double value) {
      if (!(std::abs(value) > std::abs(largest))) return;
      largest = value;
      culprit = schema[i].name;
    };
    if (column.type() == ColumnType::kSparse) {
      for (const float value : column.sparse(row).values) consider(value);
    } else if (column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector) {
      for (size_t e = 0; e < column.width(); ++e) consider(column.number(row, e));
    }
  }
  return Invalid("row ", row + 1, ", column ", Quoted(culprit), ": ", FormatNumber(largest),
                 " is too large for a finite result; correct it, or leave the cell empty");
}

size_t EstimatePointWidth(const Table& table, uint32_t degree) {
  size_t dense = 0;
  size_t others = 0;
  for (const auto& [name, column] : table.columns()) {
    if (column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector) {
      dense += column.width();
    } else if (column.type() == ColumnType::kCategory) {
      others += std::min<size_t>(column.dictionary().size(), 16);
    } else {
      others += column.MemoryBytes() / (2 * column.rows() + 1);
    }
  }
  const absl::StatusOr<Polynomial> terms = Polynomial::Of(dense, degree);
  return others + (terms.ok() ? terms->size() : dense);
}

EncodedMatrix::EncodedMatrix(const Encoder& encoder, Table table, SparseRows sparse_rows)
    : dense_(encoder.dense()),
      shape_(encoder.shape()),
      table_(std::move(table)),
      sparse_(std::move(sparse_rows)),
      bytes_(dense_.bytes(table_)) {
  const size_t stride = shape_.stride();
  if (rows() * stride > kMostCachedValues) return;
  BufferWriter<double> cache(rows() * stride);
  const size_t block_rows = BlockRows(stride);
  ParallelFor((rows() + block_rows - 1) / block_rows, [&](size_t block) {
    const size_t begin = block * block_rows;
    dense_.Read(table_, begin, std::min(begin + block_rows, rows()), cache.data() + begin * stride);
  });
  cache_ = std::move(cache).Finish();
}

EncodedMatrix::Estimate EncodedMatrix::EstimateFor(const Table& table, uint32_t degree) {
  size_t dense = 0;
  size_t sparse = 0;
  size_t entries = 0;
  for (const auto& [name, column] : table.columns()) {
    if (column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector) {
      dense += column.width();
    } else if (column.type() == ColumnType::kCategory) {
      sparse += std::min(column.dictionary().size(), column.rows());
      entries += 3 * column.rows();
    } else {
      // A word or an entry takes about 8 bytes, and most of them are repeats.
      sparse += column.MemoryBytes() / 160;
      entries += column.MemoryBytes() / 8 + column.rows();
    }
  }
  const absl::StatusOr<Polynomial> terms = Polynomial::Of(dense, degree);
  if (terms.ok()) dense = terms->size();
  const size_t cached = std::min(table.rows() * PadRow(dense + 1), kMostCachedValues);
  return {8 * (entries + cached) + 64 * (dense + sparse), dense + sparse};
}

RowBlock EncodedMatrix::Read(size_t begin, size_t end, BlockBuffer& buffer) const {
  RowBlock block = {shape_, end - begin};
  if (cache_.empty()) {
    double* dense = buffer.dense.Get(block.rows * shape_.stride());
    dense_.Read(table_, begin, end, dense);
    block.dense = dense;
  } else {
    block.dense = cache_.data() + begin * shape_.stride();
  }
  if (shape_.sparse > 0) sparse_.Attach(begin, block);
  return block;
}

RowBlock EncodedMatrix::Gather(std::span<const uint32_t> rows, BlockBuffer& buffer) const {
  const size_t stride = shape_.stride();
  double* dense = buffer.dense.Get(rows.size() * stride);
  if (cache_.empty()) {
    dense_.Read(table_.Select(Buffer<uint32_t>(rows, nullptr)), 0, rows.size(), dense);
  } else {
    for (size_t r = 0; r < rows.size(); ++r) {
      std::copy_n(cache_.data() + rows[r] * stride, stride, dense + r * stride);
    }
  }
  RowBlock block = {shape_, rows.size(), dense};
  if (shape_.sparse == 0) return block;
  buffer.sparse.Clear();
  for (const uint32_t row : rows) buffer.sparse.AppendRow(sparse_, row);
  buffer.sparse.Attach(0, block);
  return block;
}

}  // namespace learnd
