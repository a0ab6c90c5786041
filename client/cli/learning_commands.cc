// train, evaluate, predict, sample and job.

#include "client/cli/jobs.h"
#include "client/cli/prediction_writer.h"
#include "client/cli/results.h"
#include "core/data/groups.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

// The state that `model` found, so that a version trained meanwhile does not take its place.
std::string Pinned(const ModelInfo& model) { return Reference(model.state); }

void AllowBaskets(const ModelInfo& model, ReadOptions& read) {
  if (model.signature.task != kAssociationTask) return;
  read.baskets_unless_named = {model.signature.inputs.at(0).name};
}

}  // namespace

absl::Status RunTrain(const Client& client, const Arguments& arguments) {
  ReadOptions read = arguments.read;
  if (arguments.recipe.learner == kRulesLearner && read.use.roles.empty()) {
    read.baskets_unless_named = {kBasketRole, kItemRole};
  }
  ASSIGN_OR_RETURN(const JobData source, OpenJobData(client, arguments.data, read));
  const TrainOptions options = {arguments.recipe, source.opened.use, arguments.live};
  return PrintJob(arguments.json, client.Train(arguments.model, source.data, options,
                                               JobProgress(arguments.detach)));
}

absl::Status RunEvaluate(const Client& client, const Arguments& arguments) {
  const EvaluateOptions options = {arguments.read.use.roles, arguments.positive_label};
  if (const std::optional<std::string> name = StoredName(arguments.data)) {
    return Print(arguments.json, client.Evaluate(arguments.model, StoredDataset{*name}, options));
  }
  ASSIGN_OR_RETURN(const ModelInfo model, client.GetModel(arguments.model));
  ReadOptions read = arguments.read;
  read.model = InputsAndRolesOf(model, read.use.roles);
  AllowBaskets(model, read);
  ASSIGN_OR_RETURN(const OpenedData opened, OpenData(client, arguments.data, read));
  return Print(arguments.json,
               client.Evaluate(Pinned(model), RowsWithProgress(*opened.reader), options));
}

absl::Status RunPredict(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const ModelInfo model, client.GetModel(arguments.model));
  ReadOptions read = arguments.read;
  read.model = InputsOf(model, /*suggests=*/arguments.predict.top > 0);
  AllowBaskets(model, read);
  read.keep_empty_rows = true;
  std::string asked = Pinned(model);
  for (const Split& split : model.splits) {
    if (arguments.model != model.state.name + "@" + split.alias) continue;
    ASSIGN_OR_RETURN(const ModelInfo candidate,
                     client.GetModel(absl::StrCat(model.state.name, "@", split.candidate.version)));
    AddInputsOf(candidate, *read.model);
    asked = arguments.model;
  }
  ASSIGN_OR_RETURN(const OpenedData opened, OpenData(client, arguments.data, read));

  const std::unique_ptr<PredictionWriter> writer =
      arguments.json ? NewJsonWriter() : NewCsvWriter(Note);
  PredictOptions options = arguments.predict;
  options.group_column = GroupColumn(model.signature.roles);
  const std::unique_ptr<PredictStream> stream = client.StreamPredict(
      asked, options,
      [&](const Prediction& prediction) { return WriteOutput(writer->Add(prediction)); });
  const TableSource rows = RowsWithProgress(*opened.reader);
  absl::StatusOr<std::optional<Table>> next = rows();
  for (; next.ok() && *next; next = rows()) RETURN_IF_ERROR(stream->Send(**next));
  // The rows before a bad one are still answered.
  RETURN_IF_ERROR(stream->Finish());
  RETURN_IF_ERROR(next.status());
  return WriteOutput(writer->Finish());
}

absl::Status RunSample(const Client& client, const Arguments& arguments) {
  const std::unique_ptr<PredictionWriter> writer =
      arguments.json ? NewJsonWriter("samples") : NewCsvWriter(Note);
  RETURN_IF_ERROR(
      client.Sample(arguments.model, arguments.rows, arguments.seed,
                    [&](const Prediction& chunk) { return WriteOutput(writer->Add(chunk)); }));
  return WriteOutput(writer->Finish());
}

absl::Status RunJobList(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.ListJobs());
}

absl::Status RunJobWatch(const Client& client, const Arguments& arguments) {
  return PrintJob(arguments.json, client.WatchJob(arguments.job, JobProgress()));
}

absl::Status RunJobCancel(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(Job job, client.CancelJob(arguments.job));
  // The job's end is wanted even if that is an error, as it should be.
  const absl::StatusOr<Job> ended = client.WatchJob(job.id, [&job](const Job& latest) {
    job = latest;
    return true;
  });
  if (absl::IsCancelled(ended.status())) job.state = Job::State::kCancelled;
  if (job.state == Job::State::kCancelled) return Print<Job>(arguments.json, job);
  if (job.state != Job::State::kSucceeded && job.state != Job::State::kFailed)
    return ended.status();
  return absl::FailedPreconditionError(
      absl::StrCat("job ", job.id, " has already ", StateName(job.state)));
}

}  // namespace learnd::client
