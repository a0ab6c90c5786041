#pragma once

#include <memory>

#include "core/data/dataset.h"
#include "learnd/v1/table.pb.h"

// The one translation between tables and their messages.

namespace learnd {

// Reads and checks either form of `message`. Packed numbers are not copied: `owner` must keep the
// message alive and unchanged, or be null if the message outlives the table and its slices.
absl::StatusOr<Table> DecodeTable(const v1::Table& message,
                                  const std::shared_ptr<const void>& owner);

void EncodeColumns(const Table& table, v1::Table& message);
// A vector with element names becomes an object keyed by them.
void EncodeRows(const Table& table, v1::Table& message);

absl::StatusOr<ColumnUse> DecodeColumnUse(const v1::ColumnUse& message);
void EncodeColumnUse(const ColumnUse& use, v1::ColumnUse& message);

absl::StatusOr<Field> DecodeField(const v1::Field& message);
void EncodeField(const Field& field, v1::Field& message);

}  // namespace learnd
