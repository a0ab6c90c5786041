#pragma once

#include "core/data/table.h"
#include "inference/open_inference.pb.h"

// Between the tensors of the Open Inference Protocol and tables.

namespace learnd {

// The rows of `request`, for a model that reads `inputs`: one tensor for each column, or one named
// "input" with all the numbers of each row. The table may share cells with `request`.
absl::StatusOr<Table> DecodeTensors(const inference::ModelInferRequest& request,
                                    const Schema& inputs);

// Adds the columns of `table` that `request` asks for, raw if its inputs were. The names of a
// vector's elements make a tensor of their own.
absl::Status EncodeTensors(const Table& table, const inference::ModelInferRequest& request,
                           inference::ModelInferResponse& response);

// `outputs` is what the model predicts for any rows. If `growing`, labels may yet be added.
void DescribeTensors(const Schema& inputs, const Table& outputs, bool growing,
                     inference::ModelMetadataResponse& response);

// Raw contents of type BYTES.
void AppendRawBytes(absl::string_view element, std::string& raw);
absl::StatusOr<std::vector<std::string>> SplitRawBytes(absl::string_view raw);

}  // namespace learnd
