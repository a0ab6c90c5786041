#pragma once

#include <memory>

#include "client/types.h"
#include "learnd/v1/control.pb.h"
#include "learnd/v1/dataset.pb.h"
#include "learnd/v1/learning.pb.h"
#include "learnd/v1/server.pb.h"

// Between the client's structs and their messages. Internal to the library.

namespace learnd::client {

void Encode(const Recipe& recipe, v1::Recipe& message);
void Encode(const RollbackOptions& options, v1::RollbackRequest& message);
v1::LivePolicy Encode(LivePolicy policy);

ModelState Decode(const v1::ModelState& message);
Job Decode(const v1::Job& message);
Evaluation Decode(const v1::EvaluateResponse& message);
Acknowledgement Decode(const v1::StreamUpdateResponse::Acknowledgement& message);
ModelSummary Decode(const v1::ListModelsResponse::Model& message);
Split Decode(const v1::Split& message);
History Decode(const v1::GetHistoryResponse& message);
Promotion Decode(const v1::PromoteResponse& message);
ServerStatus Decode(const v1::GetStatusResponse& message);
LearnerInfo Decode(const v1::Learner& message);
absl::StatusOr<UpdateStart> Decode(const v1::StreamUpdateResponse::Opened& message);
absl::StatusOr<DatasetInfo> Decode(const v1::Dataset& message);
absl::StatusOr<ModelInfo> Decode(const v1::GetModelResponse& message);
// The table keeps `message` alive.
absl::StatusOr<Prediction> Decode(const std::shared_ptr<const v1::PredictResponse>& message);

}  // namespace learnd::client
