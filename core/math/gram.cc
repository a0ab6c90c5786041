#include "core/math/gram.h"

#include <atomic>

#include "core/math/interruption.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

bool UsesBytes(const Matrix& x, bool weighted) {
  return !weighted && x.shape().sparse == 0 && x.bytes().has_value();
}

// The sums of products of the raw bytes and a final column of ones. Whole numbers add exactly, so
// their order does not matter.
absl::StatusOr<Symmetric> SumByteProducts(const Matrix& x, const Buffer<uint8_t>& bytes,
                                          absl::string_view stage, FitContext& context) {
  constexpr size_t kBlockRows = 256;
  const size_t width = x.shape().dense;
  const size_t side = kernels::ByteGramSide(width);
  Shards shards(x.rows(), GramWork(x, false), side * side, x.entries());
  while (x.rows() / shards.count >= kernels::kMaxByteGramRows) shards.count *= 2;
  Symmetric total = {x.shape().columns(), Doubles(x.shape().columns() * x.shape().columns())};
  std::atomic<size_t> rows_done = 0;
  const Interruption interruption(context);
  ParallelFor(shards.count, [&](size_t shard) {
    const BufferWriter<int32_t> memory(side * (side + kBlockRows / 2));
    int32_t* sums = memory.data();
    std::fill_n(sums, side * side, 0);
    for (size_t begin = shards.begin(shard); begin < shards.end(shard); begin += kBlockRows) {
      if (interruption.Happened()) return;
      const size_t rows = std::min(kBlockRows, shards.end(shard) - begin);
      kernels::AddByteGram(bytes.data() + begin * width, rows, width, sums + side * side, sums);
      const size_t done = rows_done += rows;
      if (!stage.empty()) context.ReportProgress(stage, static_cast<double>(done) / x.rows());
    }
    for (size_t i = 0; i <= width; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        std::atomic_ref(total(i, j)).fetch_add(sums[i * side + j], std::memory_order_relaxed);
      }
    }
  });
  RETURN_IF_ERROR(context.CheckCancelled());
  return total;
}

absl::StatusOr<Symmetric> ByteGram(const Matrix& x, absl::string_view stage, FitContext& context) {
  const Matrix::Bytes bytes = *x.bytes();
  ASSIGN_OR_RETURN(Symmetric gram, SumByteProducts(x, bytes.values, stage, context));
  const size_t width = x.shape().dense;
  const auto rows = static_cast<double>(x.rows());
  double* sums = &gram(width, 0);
  std::vector<double> means(width);  // Of the features, rather than the bytes.
  for (size_t i = 0; i < width; ++i) means[i] = (sums[i] / rows - bytes.shift[i]) * bytes.scale[i];
  for (size_t i = 0; i < width; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      // Extended precision holds both products exactly, so that a constant column gives 0.
      const auto covariance = static_cast<double>(static_cast<long double>(gram(i, j)) * rows -
                                                  static_cast<long double>(sums[i]) * sums[j]);
      gram(i, j) =
          covariance / (rows * rows) * bytes.scale[i] * bytes.scale[j] + means[i] * means[j];
    }
  }
  const double constant = x.has_intercept() ? 1 : 0;
  for (size_t j = 0; j < width; ++j) sums[j] = means[j] * constant;
  sums[width] = constant;
  return gram;
}

}  // namespace

size_t GramWork(const Matrix& x, bool weighted) {
  constexpr size_t kScatteredCost = 24;  // Of one addition to a random place.
  const size_t stride = x.shape().stride();
  const size_t dense = x.rows() * stride * (stride / 2 + 16);
  if (UsesBytes(x, weighted)) return dense / 4;
  const size_t per_row = x.sparse_entries() / x.rows() + 1;
  return dense + x.sparse_entries() * (2 * stride + kScatteredCost * (per_row / 2 + 1));
}

absl::StatusOr<Symmetric> Gram(const Matrix& x, std::span<const double> weights,
                               absl::string_view stage, FitContext& context) {
  if (UsesBytes(x, !weights.empty())) return ByteGram(x, stage, context);
  const size_t stride = x.shape().stride();
  Symmetric gram = {x.shape().columns()};
  const Pass pass = {.sums = gram.side * gram.side,
                     .work = GramWork(x, !weights.empty()),
                     .block_rows = kGramBlockRows,
                     .stage = stage};
  const auto add = [&](const RowBlock& block, size_t first, double* sums, Scratch& scratch) {
    if (weights.empty()) {
      kernels::AddGram(block, nullptr, nullptr, sums);
    } else {
      kernels::AddGram(block, &weights[first], scratch.Get(block.rows * stride), sums);
    }
  };
  RETURN_IF_ERROR(SumOverBlocks(x, pass, context, add, gram.values));
  const double share = 1 / static_cast<double>(x.rows());
  for (double& value : gram.values) value *= share;
  return gram;
}

absl::StatusOr<Doubles> GramDiagonal(const Matrix& x, std::span<const double> weights,
                                     FitContext& context) {
  const size_t stride = x.shape().stride();
  const Pass pass = {
      .sums = x.shape().columns(), .work = 4 * x.entries(), .block_rows = BlockRows(stride)};
  const auto add = [&](const RowBlock& block, size_t first, double* sums, Scratch& /*scratch*/) {
    kernels::AddSquares(block, weights.empty() ? nullptr : &weights[first], sums);
  };
  Doubles diagonal;
  RETURN_IF_ERROR(SumOverBlocks(x, pass, context, add, diagonal));
  for (double& value : diagonal) value /= static_cast<double>(x.rows());
  return diagonal;
}

}  // namespace learnd
