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
  CategoryBuilder words;
  std::vector<double> numbers;
  for (const Column& part : parts) {
    for (size_t row = 0; row < part.rows(); ++row) {
      const Column items = part.list(row);
      for (size_t item = 0; item < items.rows(); ++item) {
        if (items.type() == ColumnType::kNumber) {
          numbers.push_back(items.number(item));
        } else {
          words.Add(items.text(item));
        }
      }
      offsets.push_back(offsets.back() + items.rows());
    }
  }
  if (numbers.empty()) return Column::Lists(std::move(offsets), std::move(words).Finish());
  if (numbers.size() < offsets.back()) {
    return Invalid("column ", Quoted(name), " has lists of numbers and lists of strings");
  }
  return Column::Lists(std::move(offsets), Column::Numbers(Buffer<double>(std::move(numbers))));
}

}  // namespace

absl::StatusOr<Column> ConcatenateColumns(const std::string& name, std::vector<Column> parts) {
  if (parts.empty()) return Column();
  if (parts.size() == 1) return parts[0];
  const auto filled = std::ranges::find_if_not(parts, &Column::AllMissing);
  const Column first = filled == parts.end() ? parts[0] : *filled;
  size_t rows = 0;
  for (Column& part : parts) {
    absl::StatusOr<Column> converted = Convert(part, {name, first.type(), first.width()});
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

absl::StatusOr<Table> Concatenate(std::span<const Table> parts) {
  if (parts.empty()) return Table();
  if (parts.size() == 1) return parts[0];
  Dictionary names;
  for (const NamedColumn& named : parts[0].columns()) names.Add(named.name);
  std::vector<std::vector<Column>> pieces(names.size());
  for (const Table& part : parts) {
    for (const auto& [name, column] : part.columns()) {
      const int32_t index = names.Find(name);
      if (index == kMissingCode) return Invalid("column ", Quoted(name), " is only in some chunks");
      pieces[index].push_back(column);
    }
  }
  std::vector<NamedColumn> columns;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const std::string& name = names.entries()[index];
    if (pieces[index].size() != parts.size()) {
      return Invalid("column ", Quoted(name), " is only in some chunks");
    }
    ASSIGN_OR_RETURN(Column column, ConcatenateColumns(name, std::move(pieces[index])));
    columns.push_back({name, std::move(column)});
  }
  return Table(std::move(columns));
}

}  // namespace learnd
