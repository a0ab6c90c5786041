#include "server/app/job_request.h"

#include "proto/table_bytes.h"
#include "server/app/analyzing.h"
#include "server/app/names.h"
#include "server/app/training.h"

namespace learnd {
namespace {

constexpr uint32_t kRequestFormat = 1;

std::string SaveRequest(const JobRequest& request, const DatasetRecord& data) {
  StateWriter state;
  state.Scalar<uint32_t>("request_format", kRequestFormat);
  state.Text("model", request.model);
  SaveRecipe(request.recipe, state.Child("recipe"));
  state.Text("columns", SerializeColumnUse(request.columns));
  state.Scalar("live", static_cast<uint8_t>(request.live));
  state.Text("actor", request.actor);
  state.Text("analysis", request.analysis);
  SaveSettings(request.options, state.Child("options"));
  SaveSharedData(data, state.Child("data"));
  return std::move(state).Finish();
}

absl::StatusOr<JobRequest> LoadRequest(const StateReader& state) {
  RETURN_IF_ERROR(state.RequireVersion("request_format", kRequestFormat));
  JobRequest request;
  ASSIGN_OR_RETURN(request.model, state.Text("model"));
  ASSIGN_OR_RETURN(request.recipe, LoadRecipe(state.Child("recipe")));
  ASSIGN_OR_RETURN(const std::string columns, state.Text("columns"));
  ASSIGN_OR_RETURN(request.columns, ParseColumnUse(columns));
  ASSIGN_OR_RETURN(const uint8_t live, state.Scalar<uint8_t>("live"));
  request.live = static_cast<LivePolicy>(live);
  ASSIGN_OR_RETURN(request.actor, state.Text("actor"));
  ASSIGN_OR_RETURN(request.analysis, state.Text("analysis"));
  ASSIGN_OR_RETURN(request.options, LoadSettings(state.Child("options")));
  return request;
}

absl::Status AboutAnyModel(const JobRequest& request, const absl::Status& status) {
  return request.model.empty() ? status : AboutModel(request.model, status);
}

absl::Status Run(App& app, const JobRequest& request, DataReader& reader, JobContext& context,
                 JobRecord& job) {
  RETURN_IF_ERROR(AboutAnyModel(request, context.ReserveMemory(reader.record().bytes)));
  const auto run = request.analysis.empty() ? RunTraining : RunAnalysis;
  return AboutAnyModel(request, run(app, request, reader, context, job));
}

}  // namespace

absl::StatusOr<uint64_t> SubmitJob(App& app, const JobRequest& request,
                                   const std::shared_ptr<DataReader>& reader) {
  const std::string model = request.model.substr(0, request.model.find('@'));
  const std::string& work = request.analysis.empty() ? request.recipe.learner : request.analysis;
  if (app.database().shared()) {
    RETURN_IF_ERROR(AboutAnyModel(request, reader->Share()));
    return app.jobs().Submit(
        model, work,
        StoredRequest{SaveRequest(request, reader->record()), reader->temporary_blob()},
        request.actor);
  }
  const auto run = [&app, request, reader](JobContext& context, JobRecord& job) {
    return Run(app, request, *reader, context, job);
  };
  return app.jobs().Submit(model, work, run, request.actor);
}

absl::Status RunStoredJob(App& app, const std::string& request, JobContext& context,
                          JobRecord& job) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(request));
  ASSIGN_OR_RETURN(const JobRequest loaded, LoadRequest(state));
  ASSIGN_OR_RETURN(const auto reader, DataReader::OpenShared(app, state.Child("data")));
  return Run(app, loaded, *reader, context, job);
}

absl::Status CheckFindings(const std::string& findings) {
  if (findings.size() < 3'000'000) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the findings are over 3 MB; ask about fewer rows, folds or columns");
}

}  // namespace learnd
