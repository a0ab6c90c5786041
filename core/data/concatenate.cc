#include "core/data/concatenate.h"

#include <algorithm>

#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd {
namespace {

// In the narrowest type that holds every part exactly.
NumberBuffer JoinNumbers(const std::vector<Column>& parts, size_t count) {
  std::vector<NumberBuffer> buffers;
  size_t element_size = 1;
  for (const Column& part : parts) {
    std::visit(
        [&](const auto& values) { element_size = std::max(element_size, sizeof(values[0])); },
        buffers.emplace_back(part.numbers()));
  }
  const auto join = [&]<class T>(BufferWriter<T> joined) -> NumberBuffer {
    T* out = joined.data();
    for (const NumberBuffer& buffer : buffers) {
      std::visit([&](const auto& values) { out = std::copy(values.begin(), values.end(), out); },
                 buffer);
    }
    return std::move(joined).Finish();
  };
  if (element_size == sizeof(double)) return join(BufferWriter<double>(count));
  if (element_size == sizeof(float)) return join(BufferWriter<float>(count));
  return join(BufferWriter<uint8_t>(count));
}

Column JoinCategories(const std::vector<Column>& parts, size_t rows) {
  Dictionary dictionary;
  std::vector<int32_t> codes;
  codes.reserve(rows);
  for (const Column& part : parts) {
    std::vector<int32_t> recoded(part.dictionary().size(), kMissingCode);
    for (size_t row = 0; row < part.rows(); ++row) {
      const int32_t code = part.code(row);
      if (code != kMissingCode && recoded[code] == kMissingCode) {
        recoded[code] = dictionary.Add(part.dictionary()[code]);
      }
      codes.push_back(code == kMissingCode ? code : recoded[code]);
    }
  }
  return Column::Categories(std::move(codes), dictionary.entries());
}

Strings JoinStrings(const std::vector<Column>& parts, size_t rows) {
  std::vector<std::string> cells;
  cells.reserve(rows);
  for (const Column& part : parts) {
    for (size_t row = 0; row < part.rows(); ++row) cells.emplace_back(part.text(row));
  }
  return cells;
}

Column JoinSparse(const std::vector<Column>& parts) {
  std::vector<uint64_t> offsets = {0};
  for (const Column& part : parts) {
    for (size_t row = 0; row < part.rows(); ++row) {
      offsets.push_back(offsets.back() + part.sparse(row).indices.size());
    }
  }
  BufferWriter<uint32_t> indices(offsets.back());
  BufferWriter<float> values(offsets.back());
  const uint64_t* offset = offsets.data();
  for (const Column& part : parts) {
    for (size_t row = 0; row < part.rows(); ++row, ++offset) {
      std::ranges::copy(part.sparse(row).indices, indices.data() + *offset);
      std::ranges::copy(part.sparse(row).values, values.data() + *offset);
    }
  }
  return Column::Sparse(std::move(offsets), std::move(indices).Finish(),
                        std::move(values).Finish());
}

absl::StatusOr<Column> JoinLists(const std::string& name, const std::vector<Column>& parts) {
  std::vector<uint64_t> offsets = {0};
  std::vector<Column> items;
  std::vector<uint64_t> own;
  for (const Column& part : parts) {
    const uint64_t before = offsets.back();
    items.push_back(part.Flatten(own));
    for (size_t row = 1; row < own.size(); ++row) offsets.push_back(before + own[row]);
  }
  std::erase_if(items, [](const Column& some) { return some.rows() == 0; });
  const auto numeric = [](const Column& some) { return some.type() == ColumnType::kNumber; };
  if (std::ranges::any_of(items, numeric) && !std::ranges::all_of(items, numeric)) {
    return Invalid("column ", Quoted(name), " has lists of numbers and lists of strings");
  }
  ASSIGN_OR_RETURN(Column joined, ConcatenateColumns(name, std::move(items)));
  return Column::Lists(std::move(offsets), std::move(joined));
}

}  // namespace

absl::StatusOr<Column> ConcatenateColumns(const std::string& name, std::vector<Column> parts) {
  if (parts.empty()) return Column();
  if (parts.size() == 1) return parts[0];
  const auto filled = std::ranges::find_if_not(parts, &Column::AllMissing);
  const Column first = filled == parts.end() ? parts[0] : *filled;
  size_t rows = 0;
  for (Column& part : parts) {
    const bool both_lists = part.type() == ColumnType::kList && first.type() == ColumnType::kList;
    absl::StatusOr<Column> converted =
        both_lists ? part : Convert(part, {name, first.type(), first.width()});
    if (!converted.ok()) {
      return WithContext(absl::StrCat("in the chunk after row ", rows), converted.status());
    }
    part = *std::move(converted);
    rows += part.rows();
  }
  switch (first.type()) {
    case ColumnType::kNumber:
      return Column::Numbers(JoinNumbers(parts, rows));
    case ColumnType::kVector:
      return Column::Vectors(JoinNumbers(parts, rows * first.width()), first.width(),
                             first.element_names());
    case ColumnType::kCategory:
      return JoinCategories(parts, rows);
    case ColumnType::kText:
      return Column::Text(JoinStrings(parts, rows));
    case ColumnType::kBytes:
      return Column::Bytes(JoinStrings(parts, rows));
    case ColumnType::kSparse:
      return JoinSparse(parts);
    case ColumnType::kList:
      break;
  }
  return JoinLists(name, parts);
}

void Concatenator::Joined::Add(const Column& column, size_t rows_before, size_t rows) {
  const bool is_vector = column.type() == ColumnType::kVector;
  if (column.type() == ColumnType::kCategory || column.type() == ColumnType::kSparse) {
    // Copied, because its cells may be a view that keeps the whole part alive.
    return rest.push_back(column.type() == ColumnType::kSparse
                              ? JoinSparse({column})
                              : JoinCategories({column}, column.rows()));
  }
  if (!rest.empty() || (column.type() != ColumnType::kNumber && !is_vector))
    return rest.push_back(column);
  const size_t width = column.width();
  const auto append = [&]<class T>(const Buffer<T>& values) {
    if (memory == nullptr) {
      memory = AllocateBytes(rows * width * sizeof(T));
      const Buffer<T> all({static_cast<const T*>(memory.get()), rows * width}, memory);
      numbers =
          is_vector ? Column::Vectors(all, width, column.element_names()) : Column::Numbers(all);
    }
    if (numbers.type() != column.type() || numbers.width() != width ||
        !std::holds_alternative<Buffer<T>>(numbers.numbers())) {
      return rest.push_back(column);
    }
    std::ranges::copy(values, static_cast<T*>(memory.get()) + rows_before * width);
    number_rows += column.rows();
  };
  std::visit(append, column.numbers());
}

absl::Status Concatenator::Add(const Table& part) {
  if (names_.size() == 0) {
    for (const NamedColumn& named : part.columns()) names_.Add(named.name);
    columns_.resize(names_.size());
  }
  if (part.rows() > rows_ - rows_added_)
    return Invalid("the chunks have more than ", rows_, " rows");
  for (const auto& [name, column] : part.columns()) {
    const int32_t index = names_.Find(name);
    if (index == kMissingCode) return Invalid("column ", Quoted(name), " is only in some chunks");
    columns_[index].Add(column, rows_added_, rows_);
  }
  if (part.columns().size() < columns_.size()) {
    for (const std::string& name : names_.entries()) {
      if (part.Find(name) == nullptr)
        return Invalid("column ", Quoted(name), " is only in some chunks");
    }
  }
  rows_added_ += part.rows();
  return absl::OkStatus();
}

absl::StatusOr<Table> Concatenator::Finish() && {
  std::vector<NamedColumn> columns;
  for (const std::string& name : names_.entries()) {
    Joined joined = std::move(columns_[columns.size()]);
    if (joined.memory != nullptr) {
      joined.rest.insert(joined.rest.begin(), joined.numbers.Slice(0, joined.number_rows));
    }
    ASSIGN_OR_RETURN(Column column, ConcatenateColumns(name, std::move(joined.rest)));
    columns.push_back({name, std::move(column)});
  }
  return Table(std::move(columns));
}

absl::StatusOr<Table> Concatenate(std::span<const Table> parts) {
  if (parts.size() == 1) return parts[0];
  size_t rows = 0;
  for (const Table& part : parts) rows += part.rows();
  Concatenator all(rows);
  for (const Table& part : parts) RETURN_IF_ERROR(all.Add(part));
  return std::move(all).Finish();
}

}  // namespace learnd
