// status, learners, describe, dataset and model.

#include "client/cli/command_data.h"
#include "client/cli/output_file.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cli/tree_text.h"
#include "client/files/input.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr size_t kImportChunkBytes = size_t{1} << 20;

// Users may well write a data set's name as they do for DATA.
std::string DatasetName(const Arguments& arguments) {
  return StoredName(arguments.name).value_or(arguments.name);
}

}  // namespace

absl::Status RunStatus(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.GetStatus());
}

absl::Status RunLearners(const Client& client, const Arguments& arguments) {
  const absl::StatusOr<std::vector<LearnerInfo>> learners = client.ListLearners(arguments.name);
  if (learners.ok() && !arguments.name.empty() && learners->size() == 1) {
    return Print<LearnerInfo>(arguments.json, learners->front());
  }
  return Print(arguments.json, learners);
}

absl::Status RunDescribe(const Client& client, const Arguments& arguments) {
  if (!arguments.graphviz) return Print(arguments.json, client.DescribeModel(arguments.model));
  if (arguments.json) return Invalid("--graphviz and --json are two formats; choose one");
  ASSIGN_OR_RETURN(const Description description, client.DescribeModel(arguments.model));
  ASSIGN_OR_RETURN(const std::string graph, ToGraphviz(description));
  return WriteOutput(graph);
}

absl::Status RunDatasetPut(const Client& client, const Arguments& arguments) {
  const std::string name = DatasetName(arguments);
  if (name.empty()) return Invalid("a data set needs a name");
  ASSIGN_OR_RETURN(const OpenedData opened, OpenData(client, arguments.data, arguments.read));
  return Print(arguments.json,
               client.PutDataset(name, RowsWithProgress(*opened.reader), opened.use));
}

absl::Status RunDatasetList(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.ListDatasets());
}

absl::Status RunDatasetDelete(const Client& client, const Arguments& arguments) {
  const std::string name = DatasetName(arguments);
  RETURN_IF_ERROR(client.DeleteDataset(name));
  return Print<Change>(arguments.json, Change{"deleted dataset:" + name, {{"deleted", name}}});
}

absl::Status RunModelList(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.ListModels());
}

absl::Status RunModelShow(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.GetModel(arguments.model));
}

absl::Status RunModelAlias(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const ModelState state, client.SetAlias(arguments.model, arguments.name));
  Change change = ChangeTo(
      state, absl::StrCat(state.name, "@", arguments.name, " now means ", Reference(state)));
  change.facts.emplace_back("alias", arguments.name);
  return Print<Change>(arguments.json, change);
}

absl::Status RunModelExport(const Client& client, const Arguments& arguments) {
  OutputFile file(arguments.file);
  RETURN_IF_ERROR(file.Open());
  uint64_t size = 0;
  const auto write = [&](absl::string_view bytes) {
    size += bytes.size();
    ShowProgress(ByteSize(size) + " written", std::nullopt);
    return file.Write(bytes);
  };
  ASSIGN_OR_RETURN(const ModelState state, client.ExportModel(arguments.model, write));
  RETURN_IF_ERROR(file.Commit());
  if (arguments.file == "-") return absl::OkStatus();
  Change change = ChangeTo(state, absl::StrCat("wrote ", Reference(state), " to ", arguments.file,
                                               " (", ByteSize(size), ")"));
  change.facts.emplace_back("file", arguments.file);
  change.facts.emplace_back("bytes", size);
  return Print<Change>(arguments.json, change);
}

absl::Status RunModelImport(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Input> input, OpenInput(arguments.file));
  const auto read = [&input]() -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(input->Fill(kImportChunkBytes));
    std::string chunk(input->data().substr(0, kImportChunkBytes));
    input->Skip(chunk.size());
    ShowProgress("importing", input->fraction());
    return chunk;
  };
  ASSIGN_OR_RETURN(const ModelState state,
                   client.ImportModel(arguments.model, read, arguments.live));
  return Print<Change>(arguments.json, ChangeTo(state, "imported " + Reference(state)));
}

absl::Status RunModelChain(const Client& client, const Arguments& arguments) {
  std::vector<ChainStage> stages;
  for (const std::string& stage : arguments.stages) {
    const size_t sign = stage.rfind('=');
    stages.push_back(sign == std::string::npos
                         ? ChainStage{stage}
                         : ChainStage{stage.substr(sign + 1), stage.substr(0, sign)});
  }
  ASSIGN_OR_RETURN(const ModelState state,
                   client.ChainModels(arguments.model, stages, arguments.live));
  return Print<Change>(arguments.json, ChangeTo(state, "chained " + Reference(state)));
}

absl::Status RunModelDelete(const Client& client, const Arguments& arguments) {
  RETURN_IF_ERROR(client.DeleteModel(arguments.model));
  return Print<Change>(arguments.json,
                       Change{"deleted " + arguments.model, {{"deleted", arguments.model}}});
}

}  // namespace learnd::client
