#include "server/app/updates.h"

#include <algorithm>

#include "core/catalog.h"
#include "core/model/recipe_text.h"
#include "server/app/late_labels.h"
#include "server/app/names.h"
#include "server/app/training.h"

namespace learnd {
namespace {

constexpr size_t kSampleRows = 1000;
constexpr size_t kLongestProducer = 256;
constexpr size_t kLongestCursor = 256;

template <class... Parts>
absl::Status Conflict(const Parts&... parts) {
  return absl::FailedPreconditionError(
      absl::StrCat(parts..., "; leave that out, or stream to another name"));
}

absl::Status CheckRecipeAgrees(const Catalog& catalog, Recipe given, const Recipe& existing) {
  if (!given.learner.empty() && given.learner != existing.learner) {
    return Conflict("its learner is ", Quoted(existing.learner), ", not ", Quoted(given.learner));
  }
  const Settings set = given.parameters;
  given.learner = existing.learner;
  if (given.children.empty()) given.children = existing.children;
  ASSIGN_OR_RETURN(const Recipe resolved, catalog.Resolve(given));
  if (resolved.children != existing.children) return Conflict("it has other child learners");
  for (const auto& [name, text] : set) {
    const auto stored = existing.parameters.find(name);
    const bool left_open = name == "task" && text == "auto";
    if (stored != existing.parameters.end() && stored->second != resolved.parameters.at(name) &&
        !left_open) {
      return Conflict("its parameter ", Quoted(name), " is ", Quoted(stored->second), ", not ",
                      Quoted(text));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckColumnsAgree(const ColumnUse& given, const Signature& signature) {
  for (const auto& [role, name] : given.roles) {
    const auto found = signature.roles.find(role);
    if (found == signature.roles.end()) return Conflict("it has no ", Quoted(role), " column");
    if (found->second.name != name) {
      return Conflict("its ", role, " is ", Quoted(found->second.name), ", not ", Quoted(name));
    }
  }
  for (const Field& input : signature.inputs) {
    if (std::ranges::contains(given.ignored, input.name)) {
      return Conflict("it uses column ", Quoted(input.name), ", which cannot be ignored now");
    }
    const auto declared = given.types.find(input.name);
    if (declared != given.types.end() && declared->second != input.type) {
      return Conflict("its column ", Quoted(input.name), " is of type ", TypeName(input.type));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAgrees(const Catalog& catalog, const OpenRequest& request, const Recipe& recipe,
                         const Signature& signature) {
  RETURN_IF_ERROR(CheckRecipeAgrees(catalog, request.recipe, recipe));
  return CheckColumnsAgree(request.columns, signature);
}

absl::StatusOr<TrainedModel> StartModel(const Catalog& catalog, const OpenRequest& request,
                                        std::vector<std::string>& notes) {
  if (request.sample.rows() == 0) {
    return absl::NotFoundError("it does not exist, and creating it needs some rows");
  }
  Recipe recipe = request.recipe;
  if (recipe.learner.empty()) recipe.learner = kDefaultOnlineLearner;
  ASSIGN_OR_RETURN(recipe, catalog.Resolve(recipe));
  if (!(*catalog.FindLearner(recipe.learner))->online) {
    return Invalid("the learner ", Quoted(recipe.learner),
                   " cannot learn online; train it, or stream with ",
                   Quoted(kDefaultOnlineLearner));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, catalog.Create(recipe));
  const Table sample = request.sample.Slice(0, std::min(kSampleRows, request.sample.rows()));
  ASSIGN_OR_RETURN(FitResult started, learner->Start({sample, request.columns}));
  notes = std::move(started.notes);
  return WithResolvedRecipe(std::move(recipe), std::move(started.model));
}

// Everything that can be wrong with the request is found here, before a head is stored.
absl::Status PrepareHead(const Catalog& catalog, const OpenRequest& request,
                         std::optional<TrainedModel>& trained, std::vector<std::string>& notes) {
  if (!trained) {
    ASSIGN_OR_RETURN(trained, StartModel(catalog, request, notes));
  } else if (trained->model->online() == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(
        "its latest version is ", Quoted(trained->recipe.learner),
        ", which cannot learn online; stream to another name, or train it with --learner ",
        kDefaultOnlineLearner));
  } else {
    notes.emplace_back("The live head continues the latest version.");
  }
  RETURN_IF_ERROR(CheckAgrees(catalog, request, trained->recipe, trained->model->signature()));
  if (request.sample.rows() == 0) return absl::OkStatus();
  return trained->model->online()->Extract(request.sample).status();
}

}  // namespace

absl::Status UpdateSession::OpenHead(const OpenRequest& request) {
  const auto make = [&](std::optional<TrainedModel>& trained) {
    return PrepareHead(app_->catalog(), request, trained, notes_);
  };
  ASSIGN_OR_RETURN(const std::shared_ptr<LiveModel> live,
                   app_->models().OpenLive(request.model, request.actor, make));
  model_ = live;
  live_ = live.get();
  RETURN_IF_ERROR(live->Health());
  RETURN_IF_ERROR(CheckAgrees(app_->catalog(), request, live->recipe(), live->signature()));
  // A broken connection may have left batches of this producer on their way.
  live->Settle();
  return absl::OkStatus();
}

absl::StatusOr<UpdateSession> UpdateSession::Open(App& app, OpenRequest request) {
  ASSIGN_OR_RETURN(request.recipe, ExpandRecipe(request.recipe));
  RETURN_IF_ERROR(CheckBareName(request.model));
  if (request.producer.empty() || request.producer.size() > kLongestProducer) {
    return Invalid("a stream needs a producer id of 1 to ", kLongestProducer, " bytes");
  }
  UpdateSession session(app);
  if (request.late_labels) {
    ASSIGN_OR_RETURN(session.model_, app.models().Load({request.model}));
    session.roles_ = request.columns.roles;
    if (session.model_->state().version != 0)
      session.notes_.emplace_back(
          "The model has no live head, so labels are scored but not learned.");
  } else {
    RETURN_IF_ERROR(AboutModel(request.model, session.OpenHead(request)));
  }
  session.actor_ = request.actor;
  session.producer_name_ = request.producer;
  RETURN_IF_ERROR(app.database().Read([&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, request.model));
    session.producer_ = FindProducer(sql, model.id, request.producer);
    return absl::OkStatus();
  }));
  if (const auto make_scorer = session.model_->signature().task->make_scorer) {
    session.stream_->scorer = make_scorer({.streaming = true});
  }
  return session;
}

absl::Status UpdateSession::Update(uint64_t sequence, const std::string& cursor, const Table& rows,
                                   std::function<void(absl::StatusOr<Acknowledgement>)> done) {
  if (sequence == 0) return Invalid("sequence numbers start at 1");
  if (cursor.size() > kLongestCursor)
    return Invalid("a cursor may have ", kLongestCursor, " bytes");
  if (rows.rows() == 0) return Invalid("batch ", sequence, " has no rows");
  auto acknowledge = [&telemetry = app_->telemetry(), &name = model_->name(), stream = stream_,
                      sequence, count = rows.rows(),
                      done = std::move(done)](absl::StatusOr<UpdateOutcome> outcome) {
    if (!outcome.ok()) return done(AboutModel(name, outcome.status()));
    const size_t duplicates = outcome->CountDuplicates(count);
    telemetry.Updated(count - duplicates - outcome->refused.size(), duplicates,
                      outcome->refused.size());
    done(
        Acknowledgement{sequence, count, *std::move(outcome),
                        stream->scorer ? stream->scorer->Result().value_or(Metrics()) : Metrics()});
  };
  LogBatch batch{
      .producer = producer_name_, .sequence = sequence, .cursor = cursor, .actor = actor_};
  if (live_ != nullptr)
    return AboutModel(model_->name(),
                      live_->Update(std::move(batch), rows, stream_, std::move(acknowledge)));
  if (stream_->failed) return absl::AbortedError("an earlier batch failed");
  absl::StatusOr<UpdateOutcome> outcome = ApplyLateLabels(
      *app_, {model_->name(), std::move(batch), rows, roles_}, stream_->scorer.get());
  stream_->failed = !outcome.ok();
  acknowledge(std::move(outcome));
  return absl::OkStatus();
}

}  // namespace learnd
