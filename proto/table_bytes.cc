#include "proto/table_bytes.h"

#include "proto/table_codec.h"

namespace learnd {

std::string SerializeTable(const Table& table) {
  v1::Table message;
  EncodeColumns(table, message);
  return message.SerializeAsString();
}

absl::StatusOr<Table> ParseTable(absl::string_view bytes) {
  const auto message = std::make_shared<v1::Table>();
  if (message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    if (absl::StatusOr<Table> table = DecodeTable(*message, message); table.ok()) return table;
  }
  return absl::DataLossError("a stored table is damaged");
}

std::string SerializeColumnUse(const ColumnUse& use) {
  v1::ColumnUse message;
  EncodeColumnUse(use, message);
  return message.SerializeAsString();
}

absl::StatusOr<ColumnUse> ParseColumnUse(absl::string_view bytes) {
  v1::ColumnUse message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::DataLossError("the stored use of a data set's columns is damaged");
  }
  return DecodeColumnUse(message);
}

}  // namespace learnd
