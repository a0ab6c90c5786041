#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/data/buffer.h"

namespace learnd {

// The values are stored in models: append only.
enum class ColumnType : uint8_t { kNumber, kCategory, kText, kBytes, kVector, kSparse, kList };

// "number", "category", "text", "bytes", "vector", "sparse" or "list".
absl::string_view TypeName(ColumnType type);
absl::StatusOr<ColumnType> ParseTypeName(absl::string_view name);

// Numbers keep the precision in which they were sent.
using NumberBuffer = std::variant<Buffer<float>, Buffer<double>, Buffer<uint8_t>>;

inline constexpr int32_t kMissingCode = -1;
inline constexpr size_t kMaxVectorWidth = 1 << 20;  // Of a vector that comes from outside.

// Indices are in the sender's order and may repeat, in which case their values add.
struct SparseRow {
  std::span<const uint32_t> indices;
  std::span<const float> values;
};

// An immutable sequence of cells of one type. Copies, slices and selections share the cells.
//
// A missing cell is NaN in a number or vector, kMissingCode in a category, and empty otherwise.
// The factories trust their arguments; whoever reads outside input checks it first. An accessor
// may be called only on the types that its comment names.
class Column {
 public:
  // No rows, of type number.
  Column() = default;

  static Column Numbers(NumberBuffer values);
  // Row after row of `width` > 0 values. `names` is empty or names each element.
  static Column Vectors(NumberBuffer values, size_t width, Strings names = {});
  // `dictionary` has no repeats and no empty text. It may hold entries that no row uses.
  static Column Categories(Buffer<int32_t> codes, Strings dictionary);
  static Column Text(Strings cells);
  static Column Bytes(Strings cells);
  // Row r has the entries from offsets[r] up to offsets[r + 1]; offsets[0] is 0.
  static Column Sparse(Buffer<uint64_t> offsets, Buffer<uint32_t> indices, Buffer<float> values);
  static Column Lists(Buffer<uint64_t> offsets, Column items);
  // `rows` missing cells. `width` is for vectors.
  static Column Missing(ColumnType type, size_t rows, size_t width = 1);

  ColumnType type() const { return type_; }
  size_t rows() const { return rows_; }
  // Values in a row of a vector column; 1 for every other type.
  size_t width() const { return width_; }
  bool missing(size_t row) const;
  bool AllMissing() const;
  // Approximate size of the cells that this column shows.
  size_t MemoryBytes() const;

  // Number, vector.
  double number(size_t row, size_t element = 0) const {
    const size_t index = Stored(row) * width_ + element;
    return std::visit([index](const auto& values) -> double { return values[index]; }, numbers_);
  }
  // Number, vector: writes each row r in [begin, end) at out + (r - begin) * stride.
  // T is float or double.
  template <class T>
  void CopyNumbers(size_t begin, size_t end, T* out, size_t stride) const;
  // Number, vector: all values, row after row. Copies only if this is a selection.
  NumberBuffer numbers() const;
  // Number, vector: the values from `row` on, if they are stored in order as T; otherwise null.
  template <class T>
  const T* InPlace(size_t row) const {
    const auto* values = std::get_if<Buffer<T>>(&numbers_);
    return values && selection_.empty() ? values->data() + (first_ + row) * width_ : nullptr;
  }
  // Vector.
  const Strings& element_names() const { return strings_; }

  // Category.
  int32_t code(size_t row) const { return codes_[Stored(row)]; }
  const Strings& dictionary() const { return strings_; }
  // Category, text, bytes. Empty if missing.
  absl::string_view text(size_t row) const;
  // Sparse.
  SparseRow sparse(size_t row) const;
  // List: the items of one row.
  Column list(size_t row) const;
  // List: the items of all rows, end to end. Sets `offsets` as Lists takes them.
  Column Flatten(std::vector<uint64_t>& offsets) const;

  // Rows [begin, end), in constant time.
  Column Slice(size_t begin, size_t end) const;
  // The given rows, in that order, repeats allowed. No cell is copied.
  Column Select(const Buffer<uint32_t>& rows) const;

 private:
  Column(ColumnType type, size_t rows) : type_(type), rows_(rows) {}
  size_t Stored(size_t row) const {
    return selection_.empty() ? first_ + row : selection_[first_ + row];
  }

  ColumnType type_ = ColumnType::kNumber;
  size_t rows_ = 0;
  size_t width_ = 1;
  size_t first_ = 0;
  Buffer<uint32_t> selection_;
  NumberBuffer numbers_;
  Buffer<int32_t> codes_;
  Strings strings_;
  Buffer<uint64_t> offsets_;
  Buffer<uint32_t> indices_;
  std::shared_ptr<const Column> items_;
};

}  // namespace learnd
