#pragma once

#include "learnd/v1/dataset.pb.h"
#include "learnd/v1/learning.pb.h"
#include "learnd/v1/server.pb.h"
#include "server/app/app.h"
#include "server/rpc/calls.h"

// The calls that may wait for the disk, and so run on the pool. Each is named by its messages.
// One whose request has no `model` takes the caller, to apply its limit on names.

namespace learnd {

absl::Status Answer(App& app, const Caller& caller, const v1::ListJobsRequest& request,
                    v1::ListJobsResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::CancelJobRequest& request,
                    v1::Job& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::ListDatasetsRequest& request,
                    v1::ListDatasetsResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::DeleteDatasetRequest& request,
                    v1::DeleteDatasetResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::ListModelsRequest& request,
                    v1::ListModelsResponse& reply);
absl::Status Answer(App& app, const v1::GetModelRequest& request, v1::GetModelResponse& reply);
absl::Status Answer(App& app, const v1::DescribeModelRequest& request,
                    v1::DescribeModelResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::SetAliasRequest& request,
                    v1::SetAliasResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::DeleteModelRequest& request,
                    v1::DeleteModelResponse& reply);
absl::Status Answer(App& app, const Caller& caller, const v1::ChainModelsRequest& request,
                    v1::ChainModelsResponse& reply);
absl::Status Answer(App& app, const v1::GetStatusRequest& request, v1::GetStatusResponse& reply);
absl::Status Answer(App& app, const v1::ListLearnersRequest& request,
                    v1::ListLearnersResponse& reply);

UploadStep PutDatasetSteps(const CallEnvironment& call);
UploadStep ImportModelSteps(const CallEnvironment& call);
DownloadStep GetDatasetSteps(const CallEnvironment& call, const grpc::ByteBuffer& request);
DownloadStep SampleSteps(const CallEnvironment& call, const grpc::ByteBuffer& request);
DownloadStep ExportModelSteps(const CallEnvironment& call, const grpc::ByteBuffer& request);

}  // namespace learnd
