#pragma once

#include "core/data/table.h"
#include "learnd/v1/table.pb.h"

// The part of the table codec that handles rows of named values. Use proto/table_codec.h.

namespace learnd {

inline constexpr size_t kMaxColumns = 100000;
absl::Status TooManyColumnsError();

struct NamedValue {
  size_t row = 0;
  absl::string_view name;
  const google::protobuf::Value* value = nullptr;
};

// The columns are in order of name, since the values of a row have no order. Of two values with one
// row and name, the later counts.
absl::StatusOr<Table> DecodeRows(size_t row_count, std::span<const NamedValue> values);
absl::StatusOr<Table> DecodeRows(
    const google::protobuf::RepeatedPtrField<google::protobuf::Struct>& rows);

}  // namespace learnd
