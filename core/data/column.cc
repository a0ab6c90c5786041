#include "core/data/column.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/data/status.h"

namespace learnd {
namespace {

constexpr std::array<const char*, 7> kTypeNames = {"number", "category", "text", "bytes",
                                                   "vector", "sparse",   "list"};

size_t Size(const NumberBuffer& values) {
  return std::visit([](const auto& buffer) { return buffer.size(); }, values);
}

}  // namespace

absl::string_view TypeName(ColumnType type) { return kTypeNames[static_cast<size_t>(type)]; }

absl::StatusOr<ColumnType> ParseTypeName(absl::string_view name) {
  const auto* found = std::find(kTypeNames.begin(), kTypeNames.end(), name);
  if (found == kTypeNames.end()) {
    return Invalid("there is no column type ", Quoted(name), "; the types are ",
                   QuotedList(kTypeNames));
  }
  return static_cast<ColumnType>(found - kTypeNames.begin());
}

Column Column::Numbers(NumberBuffer values) {
  Column column(ColumnType::kNumber, Size(values));
  column.numbers_ = std::move(values);
  return column;
}

Column Column::Vectors(NumberBuffer values, size_t width, Strings names) {
  LEARND_CHECK(width > 0);
  Column column(ColumnType::kVector, Size(values) / width);
  column.width_ = width;
  column.numbers_ = std::move(values);
  column.strings_ = std::move(names);
  return column;
}

Column Column::Categories(Buffer<int32_t> codes, Strings dictionary) {
  Column column(ColumnType::kCategory, codes.size());
  column.codes_ = std::move(codes);
  column.strings_ = std::move(dictionary);
  return column;
}

Column Column::Text(Strings cells) {
  Column column(ColumnType::kText, cells.size());
  column.strings_ = std::move(cells);
  return column;
}

Column Column::Bytes(Strings cells) {
  Column column = Text(std::move(cells));
  column.type_ = ColumnType::kBytes;
  return column;
}

Column Column::Sparse(Buffer<uint64_t> offsets, Buffer<uint32_t> indices, Buffer<float> values) {
  Column column(ColumnType::kSparse, offsets.size() - 1);
  column.offsets_ = std::move(offsets);
  column.indices_ = std::move(indices);
  column.numbers_ = std::move(values);
  return column;
}

Column Column::Lists(Buffer<uint64_t> offsets, Column items) {
  Column column(ColumnType::kList, offsets.size() - 1);
  column.offsets_ = std::move(offsets);
  column.items_ = std::make_shared<const Column>(std::move(items));
  return column;
}

Column Column::Missing(ColumnType type, size_t rows, size_t width) {
  if (rows > 1) return Missing(type, 1, width).Select(std::vector<uint32_t>(rows, 0));
  const auto nans = [](size_t count) {
    return Buffer<float>(std::vector<float>(count, std::numeric_limits<float>::quiet_NaN()));
  };
  switch (type) {
    case ColumnType::kNumber:
      return Numbers(nans(rows));
    case ColumnType::kVector:
      return Vectors(nans(rows * width), width);
    case ColumnType::kCategory:
      return Categories(std::vector<int32_t>(rows, kMissingCode), {});
    case ColumnType::kText:
      return Text(std::vector<std::string>(rows));
    case ColumnType::kBytes:
      return Bytes(std::vector<std::string>(rows));
    case ColumnType::kSparse:
      return Sparse(std::vector<uint64_t>(rows + 1), {}, {});
    case ColumnType::kList:
      break;
  }
  return Lists(std::vector<uint64_t>(rows + 1), Column());
}

bool Column::missing(size_t row) const {
  switch (type_) {
    case ColumnType::kNumber:
    case ColumnType::kVector:
      for (size_t element = 0; element < width_; ++element) {
        if (!std::isnan(number(row, element))) return false;
      }
      return true;
    case ColumnType::kSparse:
    case ColumnType::kList:
      return offsets_[Stored(row)] == offsets_[Stored(row) + 1];
    default:
      return text(row).empty();
  }
}

bool Column::AllMissing() const {
  for (size_t row = 0; row < rows_; ++row) {
    if (!missing(row)) return false;
  }
  return true;
}

size_t Column::MemoryBytes() const {
  size_t bytes = 0;
  switch (type_) {
    case ColumnType::kNumber:
    case ColumnType::kVector:
      return rows_ * width_ *
             std::visit([](const auto& values) { return sizeof(values[0]); }, numbers_);
    case ColumnType::kCategory:
      for (const std::string& entry : strings_) bytes += sizeof(entry) + entry.size();
      return bytes + rows_ * sizeof(int32_t);
    case ColumnType::kSparse:
      for (size_t row = 0; row < rows_; ++row) bytes += 8 + 8 * sparse(row).indices.size();
      return bytes;
    case ColumnType::kList:
      return 8 * rows_ + (rows_ == 0 ? 0 : items_->MemoryBytes() * rows_ / (offsets_.size() - 1));
    default:
      for (size_t row = 0; row < rows_; ++row) bytes += sizeof(std::string) + text(row).size();
      return bytes;
  }
}

template <class T>
void Column::CopyNumbers(size_t begin, size_t end, T* out, size_t stride) const {
  std::visit(
      [&](const auto& values) {
        if (selection_.empty() && width_ == 1 && stride != 1) {
          const auto* in = values.data() + first_ + begin;
          for (size_t row = 0; row < end - begin; ++row) out[row * stride] = in[row];
        } else if (selection_.empty() && width_ == stride) {
          std::copy_n(values.data() + (first_ + begin) * width_, (end - begin) * width_, out);
        } else if (width_ == 1) {
          const uint32_t* rows = selection_.data() + first_ + begin;
          for (size_t row = 0; row < end - begin; ++row) out[row * stride] = values[rows[row]];
        } else {
          for (size_t row = begin; row < end; ++row, out += stride) {
            std::copy_n(values.data() + Stored(row) * width_, width_, out);
          }
        }
      },
      numbers_);
}
template void Column::CopyNumbers(size_t, size_t, float*, size_t) const;
template void Column::CopyNumbers(size_t, size_t, double*, size_t) const;

NumberBuffer Column::numbers() const {
  return std::visit(
      [this]<class T>(const Buffer<T>& values) -> NumberBuffer {
        if (selection_.empty()) return values.Slice(first_ * width_, (first_ + rows_) * width_);
        BufferWriter<T> gathered(rows_ * width_);
        CopyNumbers(0, rows_, gathered.data(), width_);
        return std::move(gathered).Finish();
      },
      numbers_);
}

absl::string_view Column::text(size_t row) const {
  if (type_ != ColumnType::kCategory) return strings_[Stored(row)];
  return code(row) == kMissingCode ? absl::string_view() : strings_[code(row)];
}

SparseRow Column::sparse(size_t row) const {
  const size_t begin = offsets_[Stored(row)];
  const size_t count = offsets_[Stored(row) + 1] - begin;
  return {indices_.span().subspan(begin, count),
          std::get<Buffer<float>>(numbers_).span().subspan(begin, count)};
}

Column Column::list(size_t row) const {
  return items_->Slice(offsets_[Stored(row)], offsets_[Stored(row) + 1]);
}

Column Column::Flatten(std::vector<uint64_t>& offsets) const {
  offsets.assign(1, 0);
  std::vector<uint32_t> chosen;
  for (size_t row = 0; row < rows_; ++row) {
    const uint64_t begin = offsets_[Stored(row)];
    const uint64_t end = offsets_[Stored(row) + 1];
    offsets.push_back(offsets.back() + end - begin);
    for (uint64_t item = begin; !selection_.empty() && item < end; ++item) chosen.push_back(item);
  }
  if (offsets.back() == 0) return items_->Slice(0, 0);
  if (!selection_.empty()) return items_->Select(std::move(chosen));
  return items_->Slice(offsets_[first_], offsets_[first_ + rows_]);
}

Column Column::Slice(size_t begin, size_t end) const {
  LEARND_CHECK(begin <= end && end <= rows_);
  Column slice = *this;
  slice.first_ += begin;
  slice.rows_ = end - begin;
  return slice;
}

Column Column::Select(const Buffer<uint32_t>& rows) const {
  Column selected = *this;
  selected.first_ = 0;
  selected.rows_ = rows.size();
  selected.selection_ = rows;
  if (first_ != 0 || !selection_.empty()) {
    std::vector<uint32_t> stored(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) stored[i] = Stored(rows[i]);
    selected.selection_ = std::move(stored);
  }
  return selected;
}

}  // namespace learnd
