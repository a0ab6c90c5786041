#pragma once

#include "core/data/table.h"
#include "learnd/v1/table.pb.h"

// The part of the table codec that handles rows of named values. Use proto/table_codec.h.

namespace learnd {

inline constexpr size_t kMaxColumns = 100000;
absl::Status TooManyColumnsError();

// The columns are in order of name, since the values of a row have no order.
absl::StatusOr<Table> DecodeRows(
    const google::protobuf::RepeatedPtrField<google::protobuf::Struct>& rows);

}  // namespace learnd
