#include "server/app/mail_filter.h"

#include <future>

#include "proto/producer.h"
#include "server/app/names.h"
#include "server/app/prediction.h"

namespace learnd {
namespace {

absl::StatusOr<MailColumns> ColumnsOf(const ServedModel& model) {
  const auto& [task, inputs, roles] = model.signature();
  absl::StatusOr<MailColumns> columns = MailColumns::Of(task->name, inputs, roles);
  RETURN_IF_ERROR(AboutModel(model.name(), columns.status()));
  return columns;
}

}  // namespace

absl::StatusOr<std::shared_ptr<ServedModel>> MailFilter::LoadOrCreate() {
  if (auto loaded = app_.models().FindLoaded(model_)) return loaded;
  auto model = LoadModel(app_, model_);
  if (!absl::IsNotFound(model.status())) return model;
  const MailColumns columns;
  const OpenRequest request = {
      model_, NewProducer("spamd"), {kSpamLearner}, columns.Use(), columns.Sample()};
  RETURN_IF_ERROR(UpdateSession::Open(app_, request).status());
  return LoadModel(app_, model_);
}

absl::StatusOr<MailVerdict> MailFilter::Check(std::string message, const std::string& user,
                                              bool explain) {
  ASSIGN_OR_RETURN(const auto model, LoadOrCreate());
  ASSIGN_OR_RETURN(const MailColumns columns, ColumnsOf(*model));
  std::vector<std::string> messages;
  messages.push_back(std::move(message));
  ASSIGN_OR_RETURN(
      const Prediction prediction,
      Predict(app_, *model, columns.Rows(std::move(messages), user), {.explain = explain}));
  return MailVerdict::Of(prediction.table, 0);
}

absl::StatusOr<Effect> MailFilter::Teach(std::string message, const std::string& user,
                                         SpamLabel label) {
  ASSIGN_OR_RETURN(const auto model, LoadOrCreate());
  ASSIGN_OR_RETURN(const MailColumns columns, ColumnsOf(*model));
  std::vector<std::string> messages;
  messages.push_back(std::move(message));
  std::unique_lock lock(mutex_);
  if (idle_producers_.empty()) idle_producers_.push_back(NewProducer("spamd"));
  std::string producer = std::move(idle_producers_.back());
  idle_producers_.pop_back();
  lock.unlock();
  absl::StatusOr<Effect> effect = Send(columns.Rows(std::move(messages), user, {label}), producer);
  lock.lock();
  idle_producers_.push_back(std::move(producer));
  return effect;
}

absl::StatusOr<Effect> MailFilter::Send(const Table& row, const std::string& producer) {
  ASSIGN_OR_RETURN(
      UpdateSession session,
      UpdateSession::Open(app_, {.model = model_, .producer = producer, .actor = "spamd"}));
  const auto done = std::make_shared<std::promise<absl::StatusOr<Acknowledgement>>>();
  RETURN_IF_ERROR(session.Update(
      session.producer().sequence + 1, "", row,
      [done](auto acknowledgement) { done->set_value(std::move(acknowledgement)); }));
  ASSIGN_OR_RETURN(const Acknowledgement acknowledgement, done->get_future().get());
  const UpdateOutcome& outcome = acknowledgement.outcome;
  if (!outcome.refused.empty())
    return Invalid("the feedback was refused: ", outcome.refused[0].reason);
  if (outcome.feedback.empty())
    return absl::UnavailableError("the feedback's effect is not known; send it again");
  return outcome.feedback[0].effect;
}

}  // namespace learnd
