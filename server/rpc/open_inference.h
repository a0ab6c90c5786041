#pragma once

#include "inference/open_inference.pb.h"
#include "server/app/access.h"
#include "server/app/prediction.h"

// The calls of the Open Inference Protocol, which gRPC and REST share.

namespace learnd {

// The model's reference in learnd's terms, if `caller` may use it.
absl::StatusOr<std::string> AllowedRef(const Caller& caller, const std::string& name,
                                       const std::string& version);

inference::ServerMetadataResponse ServerMetadata();
// May wait for the disk.
absl::StatusOr<inference::ModelMetadataResponse> ModelMetadata(App& app, const std::string& ref);

// From the request's parameters. Those of other servers are ignored.
absl::StatusOr<PredictOptions> DecodeOptions(const inference::ModelInferRequest& request);

// Never waits for the disk.
absl::Status Infer(App& app, const ServedModel& model, const PredictOptions& options,
                   const inference::ModelInferRequest& request,
                   inference::ModelInferResponse& response);

class MethodTable;
void AddOpenInferenceService(MethodTable& table);

}  // namespace learnd
