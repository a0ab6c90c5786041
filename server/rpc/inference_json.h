#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "inference/open_inference.pb.h"

// Between the JSON of Open Inference over REST and its messages, whose tensors are always raw.

namespace learnd {

// `binary` is what follows the JSON in the body: the data of the inputs that have the parameter
// binary_data_size, in order.
absl::StatusOr<inference::ModelInferRequest> DecodeInferJson(absl::string_view json,
                                                             absl::string_view binary);

// Outputs that `request` wants as binary go to `binary` instead of into the JSON.
std::string EncodeInferJson(const inference::ModelInferRequest& request,
                            const inference::ModelInferResponse& response, std::string& binary);

std::string EncodeJson(const inference::ServerMetadataResponse& response);
std::string EncodeJson(const inference::ModelMetadataResponse& response);

}  // namespace learnd
