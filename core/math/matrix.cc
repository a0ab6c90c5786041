#include "core/math/matrix.h"

#include <atomic>
#include <bit>

#include "core/math/interruption.h"
#include "core/math/parallel.h"

namespace learnd {

void SparseRows::AppendRow(const SparseRows& other, size_t row) {
  const uint64_t first = other.offsets[row];
  const uint64_t last = other.offsets[row + 1];
  indices.insert(indices.end(), other.indices.data() + first, other.indices.data() + last);
  values.insert(values.end(), other.values.data() + first, other.values.data() + last);
  offsets.push_back(indices.size());
}

size_t BlockRows(size_t stride) {
  constexpr size_t kBlockValues = 32768;
  return std::clamp<size_t>(kBlockValues / stride / 8 * 8, 8, 256);
}

Shards::Shards(size_t row_count, size_t work, size_t sums, size_t entries) : rows(row_count) {
  constexpr size_t kLeastWork = 50'000;  // Repays waking a thread.
  constexpr size_t kMost = 32;
  const size_t for_work = work / std::max(kLeastWork, 16 * sums);
  const size_t for_memory = std::max<size_t>(2, entries / (16 * sums + 1));
  count = std::bit_floor(std::clamp<size_t>(std::min({rows, for_work, for_memory}), 1, kMost));
}

absl::Status SumOverBlocks(const Matrix& matrix, const Pass& pass, FitContext& context,
                           BlockAdder add, Doubles& sums) {
  const Shards shards(matrix.rows(), pass.work, pass.sums, matrix.entries());
  const size_t stride = PadRow(pass.sums) + kRowPadding;  // No two shards share a cache line.
  const BufferWriter<double> others((shards.count - 1) * stride);
  sums.resize(pass.sums);
  std::atomic<size_t> rows_done = 0;
  const Interruption interruption(context);
  ParallelFor(shards.count, [&](size_t shard) {
    double* own = shard == 0 ? sums.data() : others.data() + (shard - 1) * stride;
    std::fill_n(own, pass.sums, 0);
    BlockBuffer buffer;
    Scratch scratch;
    const size_t last = shards.end(shard);
    for (size_t begin = shards.begin(shard); begin < last; begin += pass.block_rows) {
      if (interruption.Happened()) return;
      const size_t end = std::min(begin + pass.block_rows, last);
      add(matrix.Read(begin, end, buffer), begin, own, scratch);
      if (pass.stage.empty()) continue;
      const size_t done = rows_done += end - begin;
      context.ReportProgress(pass.stage, static_cast<double>(done) / matrix.rows());
    }
  });
  RETURN_IF_ERROR(context.CheckCancelled());
  for (size_t shard = 1; shard < shards.count; ++shard) {
    AddScaled(1, {others.data() + (shard - 1) * stride, pass.sums}, sums);
  }
  return absl::OkStatus();
}

}  // namespace learnd
