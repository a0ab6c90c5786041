#include "proto/table_codec.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/data/status.h"
#include "proto/row_codec.h"

namespace learnd {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;
using Owner = std::shared_ptr<const void>;

template <class T>
Buffer<T> View(const RepeatedField<T>& values, const Owner& owner) {
  if (values.empty()) return {};
  return {std::span<const T>(values.data(), values.size()), owner};
}

Strings CopyStrings(const RepeatedPtrField<std::string>& values) {
  if (values.empty()) return {};
  return std::vector<std::string>(values.begin(), values.end());
}

absl::StatusOr<NumberBuffer> DecodeNumbers(const v1::Numbers& message, const Owner& owner) {
  const std::string& octets = message.octets();
  if (!message.floats().empty() + !message.doubles().empty() + !octets.empty() > 1) {
    return Invalid("set only one of floats, doubles and octets");
  }
  if (!message.doubles().empty()) return View(message.doubles(), owner);
  if (octets.empty()) return View(message.floats(), owner);
  return Buffer<uint8_t>({reinterpret_cast<const uint8_t*>(octets.data()), octets.size()}, owner);
}

absl::StatusOr<Column> DecodeCategories(const v1::Categories& message, const Owner& owner) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const std::string& entry : message.dictionary()) {
    if (entry.empty() || (message.dictionary_size() > 1 && !seen.insert(entry).second)) {
      return Invalid("the dictionary entry ", Quoted(entry), " is empty or repeated");
    }
  }
  for (const int32_t code : message.codes()) {
    if (code < kMissingCode || code >= message.dictionary_size()) {
      return Invalid("the code ", code, " is not in a dictionary of ", message.dictionary_size());
    }
  }
  return Column::Categories(View(message.codes(), owner), CopyStrings(message.dictionary()));
}

absl::StatusOr<Column> DecodeVectors(const v1::Vectors& message, const Owner& owner) {
  ASSIGN_OR_RETURN(NumberBuffer values, DecodeNumbers(message.values(), owner));
  const size_t count = std::visit([](const auto& buffer) { return buffer.size(); }, values);
  const size_t width = message.width();
  if (width == 0 || width > kMaxVectorWidth) {
    return Invalid("the width ", width, " is not from 1 to ", kMaxVectorWidth);
  }
  if (count % width != 0) return Invalid(count, " values do not make rows of ", width);
  if (!message.names().empty() && std::cmp_not_equal(message.names_size(), width)) {
    return Invalid(message.names_size(), " names do not fit a width of ", width);
  }
  return Column::Vectors(std::move(values), width, CopyStrings(message.names()));
}

absl::StatusOr<Buffer<uint64_t>> Offsets(const RepeatedField<uint32_t>& lengths, size_t total) {
  std::vector<uint64_t> offsets = {0};
  offsets.reserve(lengths.size() + 1);
  for (const uint32_t length : lengths) offsets.push_back(offsets.back() + length);
  if (offsets.back() != total) {
    return Invalid("the lengths add up to ", offsets.back(), ", but there are ", total, " entries");
  }
  return Buffer<uint64_t>(std::move(offsets));
}

absl::StatusOr<Column> DecodeSparse(const v1::SparseVectors& message, const Owner& owner) {
  if (message.indices_size() != message.values_size()) {
    return Invalid(message.indices_size(), " indices have ", message.values_size(), " values");
  }
  ASSIGN_OR_RETURN(auto offsets, Offsets(message.lengths(), message.indices_size()));
  return Column::Sparse(std::move(offsets), View(message.indices(), owner),
                        View(message.values(), owner));
}

absl::StatusOr<Column> DecodeColumn(const v1::Column& message, const Owner& owner) {
  switch (message.cells_case()) {
    case v1::Column::kNumbers: {
      ASSIGN_OR_RETURN(NumberBuffer values, DecodeNumbers(message.numbers(), owner));
      return Column::Numbers(std::move(values));
    }
    case v1::Column::kCategories:
      return DecodeCategories(message.categories(), owner);
    case v1::Column::kText:
      return Column::Text(CopyStrings(message.text().values()));
    case v1::Column::kBytes:
      return Column::Bytes(CopyStrings(message.bytes().values()));
    case v1::Column::kVectors:
      return DecodeVectors(message.vectors(), owner);
    case v1::Column::kSparse:
      return DecodeSparse(message.sparse(), owner);
    case v1::Column::kLists: {
      ASSIGN_OR_RETURN(Column items, DecodeColumn(message.lists().items(), owner));
      if (items.type() > ColumnType::kText) {
        return Invalid("a list holds numbers, categories or text, not ", TypeName(items.type()));
      }
      ASSIGN_OR_RETURN(auto offsets, Offsets(message.lists().lengths(), items.rows()));
      return Column::Lists(std::move(offsets), std::move(items));
    }
    case v1::Column::CELLS_NOT_SET:
      break;
  }
  return Invalid("it has no cells; set one of numbers, categories, text and so on");
}

template <class T>
void Append(std::span<const T> values, RepeatedField<T>& field) {
  if (values.empty()) return;
  const int count = static_cast<int>(values.size());
  field.Reserve(field.size() + count);
  std::ranges::copy(values, field.AddNAlreadyReserved(count));
}

void EncodeNumbers(const Column& column, v1::Numbers& message) {
  const NumberBuffer values = column.numbers();
  if (const auto* floats = std::get_if<Buffer<float>>(&values)) {
    Append(floats->span(), *message.mutable_floats());
  } else if (const auto* doubles = std::get_if<Buffer<double>>(&values)) {
    Append(doubles->span(), *message.mutable_doubles());
  } else {
    const auto& octets = std::get<Buffer<uint8_t>>(values);
    message.mutable_octets()->assign(reinterpret_cast<const char*>(octets.data()), octets.size());
  }
}

// Sends only the entries in use, in order of first use, so that equal cells give equal messages.
void EncodeCategories(const Column& column, v1::Categories& message) {
  std::vector<int32_t> sent_as(column.dictionary().size(), kMissingCode);
  RepeatedField<int32_t>& codes = *message.mutable_codes();
  codes.Reserve(static_cast<int>(column.rows()));
  for (size_t row = 0; row < column.rows(); ++row) {
    const int32_t code = column.code(row);
    if (code != kMissingCode && sent_as[code] == kMissingCode) {
      sent_as[code] = message.dictionary_size();
      message.add_dictionary(column.dictionary()[code]);
    }
    codes.AddAlreadyReserved(code == kMissingCode ? code : sent_as[code]);
  }
}

void EncodeStrings(const Column& column, RepeatedPtrField<std::string>& values) {
  for (size_t row = 0; row < column.rows(); ++row) values.Add(std::string(column.text(row)));
}

void EncodeSparse(const Column& column, v1::SparseVectors& message) {
  for (size_t row = 0; row < column.rows(); ++row) {
    const SparseRow entries = column.sparse(row);
    message.add_lengths(entries.indices.size());
    Append(entries.indices, *message.mutable_indices());
    Append(entries.values, *message.mutable_values());
  }
}

void EncodeColumn(const Column& column, v1::Column& message);

void EncodeLists(const Column& column, v1::Lists& message) {
  std::vector<uint64_t> offsets;
  EncodeColumn(column.Flatten(offsets), *message.mutable_items());
  for (size_t row = 1; row < offsets.size(); ++row) {
    message.add_lengths(offsets[row] - offsets[row - 1]);
  }
}

void EncodeColumn(const Column& column, v1::Column& message) {
  switch (column.type()) {
    case ColumnType::kNumber:
      return EncodeNumbers(column, *message.mutable_numbers());
    case ColumnType::kCategory:
      return EncodeCategories(column, *message.mutable_categories());
    case ColumnType::kText:
      return EncodeStrings(column, *message.mutable_text()->mutable_values());
    case ColumnType::kBytes:
      return EncodeStrings(column, *message.mutable_bytes()->mutable_values());
    case ColumnType::kVector:
      message.mutable_vectors()->set_width(column.width());
      message.mutable_vectors()->mutable_names()->Add(column.element_names().begin(),
                                                      column.element_names().end());
      return EncodeNumbers(column, *message.mutable_vectors()->mutable_values());
    case ColumnType::kSparse:
      return EncodeSparse(column, *message.mutable_sparse());
    case ColumnType::kList:
      return EncodeLists(column, *message.mutable_lists());
  }
}

}  // namespace

absl::StatusOr<Table> DecodeTable(const v1::Table& message, const Owner& owner) {
  if (!message.rows().empty()) {
    if (!message.columns().empty()) return Invalid("a table has rows or columns, not both");
    return DecodeRows(message.rows());
  }
  if (std::cmp_greater(message.columns_size(), kMaxColumns)) return TooManyColumnsError();
  std::vector<NamedColumn> columns;
  columns.reserve(message.columns_size());
  for (const v1::Column& column : message.columns()) {
    absl::StatusOr<Column> decoded = DecodeColumn(column, owner);
    if (!decoded.ok()) return WithContext("column " + Quoted(column.name()), decoded.status());
    columns.emplace_back(column.name(), *std::move(decoded));
  }
  return Table::Checked(std::move(columns));
}

void EncodeColumns(const Table& table, v1::Table& message) {
  for (const auto& [name, column] : table.columns()) {
    v1::Column& encoded = *message.add_columns();
    encoded.set_name(name);
    EncodeColumn(column, encoded);
  }
}

absl::StatusOr<ColumnUse> DecodeColumnUse(const v1::ColumnUse& message) {
  ColumnUse use;
  for (const auto& [role, name] : message.roles()) use.roles[role] = name;
  use.ignored.assign(message.ignore().begin(), message.ignore().end());
  for (const auto& [name, type] : message.types()) {
    ASSIGN_OR_RETURN(use.types[name], ParseTypeName(type));
  }
  return use;
}

void EncodeColumnUse(const ColumnUse& use, v1::ColumnUse& message) {
  for (const auto& [role, name] : use.roles) (*message.mutable_roles())[role] = name;
  message.mutable_ignore()->Add(use.ignored.begin(), use.ignored.end());
  for (const auto& [name, type] : use.types) {
    (*message.mutable_types())[name] = std::string(TypeName(type));
  }
}

absl::StatusOr<Field> DecodeField(const v1::Field& message) {
  ASSIGN_OR_RETURN(const ColumnType type, ParseTypeName(message.type()));
  Field field{message.name(), type, message.width()};
  if (type == ColumnType::kList) {
    ASSIGN_OR_RETURN(field.item, ParseTypeName(message.item_type()));
  }
  return field;
}

void EncodeField(const Field& field, v1::Field& message) {
  message.set_name(field.name);
  message.set_type(std::string(TypeName(field.type)));
  message.set_width(field.width);
  if (field.type == ColumnType::kList) message.set_item_type(std::string(TypeName(field.item)));
}

}  // namespace learnd
