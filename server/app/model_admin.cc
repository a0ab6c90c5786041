#include "server/app/model_admin.h"

#include <nlohmann/json.hpp>

#include "core/learners/trees/import.h"
#include "core/model/chain.h"
#include "server/app/names.h"
#include "server/app/prediction.h"
#include "server/app/source_models.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

// These keep replies within gRPC's default limit.
constexpr int kPageSize = 5000;
constexpr int kMostVersionsShown = 20000;

}  // namespace

absl::Status CheckNewVersion(App& app, const std::string& name, LivePolicy live) {
  RETURN_IF_ERROR(CheckName("a model", name));
  if (live != LivePolicy::kUnspecified) return absl::OkStatus();
  const auto record = app.database().ReadValue([&](Sql& sql) { return FindModel(sql, name); });
  if (absl::IsNotFound(record.status())) return absl::OkStatus();
  if (!record.ok() || !record->head) return record.status();
  return absl::FailedPreconditionError(
      absl::StrCat("model ", Quoted(name),
                   " has a live head; use --replace-live to freeze it as a version and serve ",
                   "the new one, or --keep-live to go on serving it"));
}

absl::StatusOr<ModelDetails> GetModel(App& app, absl::string_view ref) {
  ModelDetails details;
  ASSIGN_OR_RETURN(details.named, LoadModel(app, ref));
  RETURN_IF_ERROR(app.database().Read([&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(details.record, FindModel(sql, details.named->name()));
    details.versions = ListVersions(sql, details.record, kMostVersionsShown);
    details.aliases = ListAliases(sql, details.record);
    for (SplitRecord& split : ListSplits(sql, details.record.id))
      details.splits.push_back({std::move(split)});
    const std::string lineage = FindLineage(sql, details.record, details.named->state().version);
    if (!lineage.empty()) {
      ASSIGN_OR_RETURN(details.lineage, LoadLineage(lineage));
    }
    return absl::OkStatus();
  }));
  for (auto& [split, loaded] : details.splits) {
    loaded = std::dynamic_pointer_cast<const SplitModel>(
        app.models().FindLoaded(ModelRef{details.record.name, 0, split.alias}.ToString()));
  }
  if (details.record.head) {
    ASSIGN_OR_RETURN(const auto bare, LoadModel(app, details.record.name));
    details.live = std::dynamic_pointer_cast<const LiveModel>(bare);
  }
  return details;
}

absl::StatusOr<std::vector<ModelSummary>> ListModels(App& app, const std::string& after) {
  return app.database().ReadValue([&](Sql& sql) { return ListModels(sql, after, kPageSize); });
}

std::string DescribeModel(const ServedModel& model, ModelState& state) {
  Json description;
  model.Read([&](const Model& current, const ModelState& now) {
    description = current.Describe();
    state = now;
  });
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<ModelState> SetAlias(App& app, absl::string_view ref, const std::string& alias,
                                    const std::string& actor) {
  ASSIGN_OR_RETURN(const ModelRef parsed, ParseModelRef(ref));
  RETURN_IF_ERROR(CheckAlias(alias));
  VersionRecord version;
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(version, FindVersion(sql, model, parsed));
    SetAlias(sql, model, alias, version.number);
    return absl::StrCat("pointed ", alias, " at version ", version.number);
  };
  RETURN_IF_ERROR(app.models().Change(parsed.name, actor, edit));
  return ModelState{parsed.name, version.number};
}

absl::Status DeleteModel(App& app, absl::string_view ref, const std::string& actor) {
  ASSIGN_OR_RETURN(const ModelRef parsed, ParseModelRef(ref));
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    if (parsed.bare()) {
      DeleteModel(sql, model);
      return "";  // Its history goes with it.
    }
    ASSIGN_OR_RETURN(const VersionRecord version, FindVersion(sql, model, parsed));
    if (!parsed.alias.empty()) {
      DeleteAlias(sql, model, parsed.alias);
      return "deleted the alias " + parsed.alias;
    }
    RETURN_IF_ERROR(DeleteVersion(sql, model, version));
    return absl::StrCat("deleted version ", version.number);
  };
  return app.models().Change(parsed.name, actor, edit);
}

absl::StatusOr<ModelState> AddChain(App& app, const Caller& caller, const std::string& name,
                                    std::vector<ChainStage> stages, LivePolicy live) {
  RETURN_IF_ERROR(CheckNewVersion(app, name, live));
  RETURN_IF_ERROR(CheckStageCount(stages.size()));
  TrainedModel chain = {{"pipeline", {{"keep_inputs", "true"}}}};
  std::vector<std::shared_ptr<const Model>> models;
  std::vector<std::string> columns;
  Lineage lineage;
  for (auto& [ref, column] : stages) {
    if (column.empty() != (models.size() + 1 == stages.size())) {
      return Invalid("each stage but the last names its column, as in COLUMN=MODEL");
    }
    RETURN_IF_ERROR(PinModel(app, caller, ref));
    ASSIGN_OR_RETURN(TrainedModel stage, CopyModel(app, ref));
    chain.recipe.children.push_back(std::move(stage.recipe));
    models.push_back(std::move(stage.model));
    if (!column.empty()) columns.push_back(column);
    lineage.facts[absl::StrCat("stage", models.size())] = ref;
  }
  ASSIGN_OR_RETURN(chain.model, MakeChain(std::move(models), std::move(columns)));
  // Chains of chains could nest deeper than a stored model may.
  if (!DecodeModel(Encode(chain), app.catalog()).ok()) {
    return Invalid("the stages are nested too deeply to be stored as one model");
  }
  ASSIGN_OR_RETURN(const uint32_t version,
                   app.models().Add({.name = name,
                                     .trained = chain,
                                     .origin = "chained",
                                     .replace_live = live == LivePolicy::kReplace,
                                     .lineage = lineage,
                                     .actor = caller.name()}));
  return ModelState{name, version};
}

absl::StatusOr<std::unique_ptr<ModelUpload>> ModelUpload::Start(App& app, const std::string& name,
                                                                LivePolicy live,
                                                                const std::string& actor) {
  RETURN_IF_ERROR(CheckNewVersion(app, name, live));
  return std::unique_ptr<ModelUpload>(new ModelUpload(app, name, live, actor));
}

absl::Status ModelUpload::Add(const std::string& chunk) {
  // The bytes, the model and its new encoding are in memory together.
  const uint64_t most = app_.options().resources.memory_bytes / 8;
  if (bytes_.size() + chunk.size() > most) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "an imported model may have ", most / 1'000'000, " MB, an eighth of the server's memory"));
  }
  bytes_ += chunk;
  return absl::OkStatus();
}

absl::StatusOr<ModelState> ModelUpload::Finish() {
  const absl::StatusOr<TrainedModel> trained =
      ReadModelFile(bytes_, app_.catalog(), app_.options().resources.memory_bytes);
  const absl::Status usable =
      trained.ok() ? app_.catalog().Resolve(trained->recipe).status() : trained.status();
  if (!usable.ok()) return Invalid("cannot import ", Quoted(name_), ": ", usable.message());
  ASSIGN_OR_RETURN(const uint32_t version,
                   app_.models().Add({.name = name_,
                                      .trained = *trained,
                                      .origin = "imported",
                                      .replace_live = live_ == LivePolicy::kReplace,
                                      .lineage = {{{"file_digest", DigestText(Checksum(bytes_))}}},
                                      .actor = actor_}));
  return ModelState{name_, version};
}

}  // namespace learnd
