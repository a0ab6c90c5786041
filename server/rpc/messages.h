#pragma once

#include "learnd/v1/dataset.pb.h"
#include "learnd/v1/learning.pb.h"
#include "learnd/v1/server.pb.h"
#include "server/app/evaluation.h"
#include "server/app/model_admin.h"
#include "server/app/overview.h"
#include "server/app/prediction.h"
#include "server/app/training.h"
#include "server/app/updates.h"

// Between the messages of learnd.v1 and the use cases' plain structs. No decisions are made here.

namespace learnd {

// Tables in the results share cells with the message; `owner` is as for DecodeTable.
absl::StatusOr<JobRequest> Decode(const v1::TrainRequest& message,
                                  const std::shared_ptr<const void>& owner);
absl::StatusOr<JobRequest> Decode(const v1::AnalyzeRequest& message,
                                  const std::shared_ptr<const void>& owner);
absl::StatusOr<DataSource> Decode(const v1::DataSource& message,
                                  const std::shared_ptr<const void>& owner);
absl::StatusOr<EvaluationRequest> Decode(const v1::EvaluateRequest& message);
absl::StatusOr<OpenRequest> DecodeOpen(const v1::StreamUpdateRequest& message);
LivePolicy Decode(v1::LivePolicy policy);

void EncodeTime(int64_t micros, google::protobuf::Timestamp& message);
void Encode(const ModelState& state, v1::ModelState& message);
void Encode(const Metrics& metrics, v1::Metrics& message);
void Encode(const JobRecord& job, v1::Job& message);
void Encode(const DatasetRecord& dataset, v1::Dataset& message);
void Encode(const ModelSummary& summary, v1::ListModelsResponse::Model& message);
void Encode(const ModelDetails::Split& split, v1::Split& message);
void Encode(const ModelDetails& details, v1::GetModelResponse& message);
void Encode(const CatalogEntry& entry, v1::Learner& message);
void Encode(const Overview& overview, v1::GetStatusResponse& message);
void Encode(const UpdateSession& session, v1::StreamUpdateResponse::Opened& message);
void Encode(const Acknowledgement& acknowledgement,
            v1::StreamUpdateResponse::Acknowledgement& message);

}  // namespace learnd
