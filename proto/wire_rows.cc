#include "proto/wire_rows.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include "core/data/spelling.h"

namespace learnd {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::Struct;
using google::protobuf::Value;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr uint8_t TagOfBytes(int field) {
  return Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED);
}
constexpr uint8_t kTable = TagOfBytes(v1::PredictRequest::kTableFieldNumber);
constexpr uint8_t kRow = TagOfBytes(v1::Table::kRowsFieldNumber);
constexpr uint8_t kEntry = TagOfBytes(Struct::kFieldsFieldNumber);
constexpr uint8_t kName = TagOfBytes(1);
constexpr uint8_t kValue = TagOfBytes(2);
constexpr uint8_t kNumber = Wire::MakeTag(Value::kNumberValueFieldNumber, Wire::WIRETYPE_FIXED64);

// Moves the contents of the field that `bytes` starts with to `field`, if it has that tag.
bool Take(absl::string_view& bytes, uint8_t tag, absl::string_view& field) {
  if (bytes.empty() || bytes[0] != static_cast<char>(tag)) return false;
  size_t size = 0;
  for (size_t at = 1; at < bytes.size() && at <= 4; ++at) {
    const auto byte = static_cast<uint8_t>(bytes[at]);
    size |= size_t{byte & 0x7FU} << 7 * (at - 1);
    if (byte >= 0x80) continue;
    field = bytes.substr(at + 1, size);
    bytes.remove_prefix(at + 1 + field.size());
    return field.size() == size;
  }
  return false;
}

bool ReadValue(absl::string_view bytes, Value& value) {
  if (bytes.size() != 1 + sizeof(double) || bytes[0] != kNumber) {
    return value.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }
  uint64_t bits = 0;
  io::CodedInputStream::ReadLittleEndian64FromArray(
      reinterpret_cast<const uint8_t*>(bytes.data() + 1), &bits);
  value.set_number_value(Wire::DecodeDouble(bits));
  return true;
}

bool StartsWithRow(io::CodedInputStream& in) {
  const void* next = nullptr;
  int size = 0;
  return in.GetDirectBufferPointer(&next, &size) && *static_cast<const uint8_t*>(next) == kRow;
}

}  // namespace

bool WireRows::Parse(io::ZeroCopyInputStream& bytes, v1::PredictRequest& request) {
  io::CodedInputStream in(&bytes);
  std::string rest;
  {
    io::StringOutputStream rest_stream(&rest);
    io::CodedOutputStream others(&rest_stream);
    while (const uint32_t tag = in.ReadTag()) {
      int size = 0;
      const bool read = tag != kTable
                            ? Wire::SkipField(&in, tag, &others)
                            : table_.empty() && in.ReadVarintSizeAsInt(&size) && size > 0 &&
                                  StartsWithRow(in) && in.ReadString(&table_, size);
      if (!read) return false;
    }
  }
  return in.ConsumedEntireMessage() && !table_.empty() && ReadTable(request.GetArena()) &&
         request.ParseFromString(rest) && !request.has_table();
}

bool WireRows::ReadTable(google::protobuf::Arena* arena) {
  constexpr size_t kUsualValueBytes = 16;
  values_.reserve(table_.size() / kUsualValueBytes);
  for (absl::string_view table = table_, row; !table.empty(); ++rows_) {
    if (!Take(table, kRow, row)) return false;
    for (absl::string_view entry, name, bytes; !row.empty();) {
      // Protobuf is left to check that any other name is UTF-8.
      if (!Take(row, kEntry, entry) || !Take(entry, kName, name) || !IsAscii(name) ||
          !Take(entry, kValue, bytes) || !entry.empty()) {
        return false;
      }
      auto* value = google::protobuf::Arena::CreateMessage<Value>(arena);
      if (!ReadValue(bytes, *value)) return false;
      values_.emplace_back(rows_, name, value);
    }
  }
  return true;
}

}  // namespace learnd
