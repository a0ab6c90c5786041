// profile, cv, tune, diagnose, explain and report.

#include "client/cli/jobs.h"
#include "client/cli/output_file.h"
#include "client/cli/report/page.h"
#include "client/cli/results.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

absl::StatusOr<Job> Analyze(const Client& client, const Arguments& arguments) {
  AnalyzeOptions options = {.recipe = arguments.recipe, .options = arguments.analysis};
  ReadOptions read = arguments.read;
  if (!arguments.model.empty()) {
    ASSIGN_OR_RETURN(const ModelInfo model, client.GetModel(arguments.model));
    options.model = Reference(model.state);
    read.model = InputsAndRolesOf(model, read.use.roles);
    for (const auto& [role, name] : read.use.roles) {
      if (role == kTargetRole || model.signature.roles.contains(role)) continue;
      read.model->required.push_back({name, ColumnType::kCategory});
    }
    // Predictions can be explained without their targets.
    const auto target = std::ranges::find(read.model->required, read.model->target, &Field::name);
    if (arguments.name == "explain" && target != read.model->required.end()) {
      read.model->optional.push_back(*target);
      read.model->required.erase(target);
    }
  }
  ASSIGN_OR_RETURN(const JobData source, OpenJobData(client, arguments.data, read));
  options.columns = source.opened.use;
  return client.Analyze(arguments.name, source.data, options, JobProgress(arguments.detach));
}

}  // namespace

absl::Status RunAnalysis(const Client& client, const Arguments& arguments) {
  return PrintJob(arguments.json, Analyze(client, arguments));
}

absl::Status RunTune(const Client& client, const Arguments& arguments) {
  Arguments search = arguments;
  search.analysis.clear();
  if (arguments.recipe.learner.empty()) {
    if (!arguments.analysis.contains("threshold") || arguments.analysis.contains("space")) {
      return Invalid("say what to tune with --learner; `learnctl train` tries several learners");
    }
    search.recipe.parameters.insert(arguments.analysis.begin(), arguments.analysis.end());
  } else {
    search.recipe = {"tune", arguments.analysis, {arguments.recipe}};
  }
  return arguments.model.empty() ? RunAnalysis(client, search) : RunTrain(client, search);
}

absl::Status RunReport(const Client& client, const Arguments& arguments) {
  OutputFile file(arguments.file.empty() ? "report.html" : arguments.file);
  RETURN_IF_ERROR(file.Open());
  ASSIGN_OR_RETURN(const Job job, Analyze(client, arguments));
  for (const std::string& note : job.notes) Note(note);
  RETURN_IF_ERROR(file.Write(ReportPage(arguments.model, job)));
  RETURN_IF_ERROR(file.Commit());
  if (file.path() == "-") return absl::OkStatus();
  if (arguments.json) return Print<Job>(true, job);
  return Print<Change>(false, Change{"wrote " + file.path()});
}

}  // namespace learnd::client
