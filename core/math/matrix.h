#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/math/doubles.h"
#include "core/math/row_block.h"
#include "core/model/learner.h"

namespace learnd {

// Compressed rows, as RowBlock views them.
struct SparseRows {
  std::vector<uint64_t> offsets;
  std::vector<uint32_t> indices;
  std::vector<float> values;

  void Clear() {
    offsets.assign(1, 0);
    indices.clear();
    values.clear();
  }
  void AppendRow(const SparseRows& other, size_t row);
  // Makes these the sparse part of `block`, whose first row is row `first` of these.
  void Attach(size_t first, RowBlock& block) const {
    block.offsets = offsets.data() + first;
    block.indices = indices.data();
    block.values = values.data();
  }
};

// Memory behind a RowBlock, which stays valid until the buffer is used again.
struct BlockBuffer {
  Scratch dense;
  SparseRows sparse;
};

// A matrix of finite features, read a block at a time so that it never has to exist whole.
// Thread-safe.
class Matrix {
 public:
  // Dense feature j of row r is (values[r * shape().dense + j] - shift[j]) * scale[j].
  struct Bytes {
    Buffer<uint8_t> values;
    std::span<const double> shift;
    std::span<const double> scale;
  };

  virtual ~Matrix() = default;

  virtual size_t rows() const = 0;
  virtual MatrixShape shape() const = 0;
  virtual size_t sparse_entries() const = 0;
  // Whether the constant column is 1.
  virtual bool has_intercept() const = 0;

  virtual RowBlock Read(size_t begin, size_t end, BlockBuffer& buffer) const = 0;
  virtual RowBlock Gather(std::span<const uint32_t> rows, BlockBuffer& buffer) const = 0;

  // How much was taken from a dense feature to centre it. The input's rounding errors are in
  // proportion to that, not to what remains.
  virtual double Offset(size_t /*feature*/) const { return 0; }
  // Set if the dense features are stored as bytes, for which there are faster products.
  virtual std::optional<Bytes> bytes() const { return std::nullopt; }

  // The values that one pass reads.
  size_t entries() const { return rows() * shape().stride() + sparse_entries(); }
};

// How many rows of `stride` doubles to work on at a time, so that they stay in cache.
size_t BlockRows(size_t stride);

// Cuts rows into runs for threads to work on. The cuts depend on the sizes alone.
struct Shards {
  // `work` counts multiplications over all rows. Each shard needs `sums` doubles of its own, and
  // together they stay small beside the `entries` of the data.
  Shards(size_t row_count, size_t work, size_t sums, size_t entries);

  size_t begin(size_t shard) const { return rows * shard / count; }
  size_t end(size_t shard) const { return begin(shard + 1); }

  size_t rows;
  size_t count;
};

struct Pass {
  size_t sums = 0;
  size_t work = 0;  // As for Shards.
  size_t block_rows = 0;
  absl::string_view stage;  // If not empty, progress is reported under this name.
};

// add(block, its first row, sums, scratch) adds a block's share to `sums`.
using BlockAdder = absl::FunctionRef<void(const RowBlock&, size_t, double*, Scratch&)>;

// One parallel pass over `matrix`, whose result does not depend on the number of threads.
absl::Status SumOverBlocks(const Matrix& matrix, const Pass& pass, FitContext& context,
                           BlockAdder add, Doubles& sums);

}  // namespace learnd
