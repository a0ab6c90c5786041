#pragma once

#include <google/protobuf/io/zero_copy_stream.h>

#include "learnd/v1/learning.pb.h"
#include "proto/row_codec.h"

namespace learnd {

// The named rows of a PredictRequest, read from its bytes. Protobuf would build a map for each row,
// which takes several times as long as predicting it.
class WireRows {
 public:
  // Reads a request that has rows, written as serializers write them, and leaves the rest of it in
  // `request`, which must be on an arena. After false, parse the bytes in the usual way.
  bool Parse(google::protobuf::io::ZeroCopyInputStream& bytes, v1::PredictRequest& request);
  // After Parse gave true, and while the arena lives.
  absl::StatusOr<Table> Decode() const { return DecodeRows(rows_, values_); }

 private:
  bool ReadTable(google::protobuf::Arena* arena);

  std::string table_;
  size_t rows_ = 0;
  std::vector<NamedValue> values_;
};

}  // namespace learnd
