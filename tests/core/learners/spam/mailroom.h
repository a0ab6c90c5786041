#pragma once

#include <nlohmann/json.hpp>

#include "core/catalog.h"
#include "core/data/mail_rows.h"
#include "core/model/trained_model.h"
#include "tests/support/mail.h"
#include "tests/support/status.h"

namespace learnd {

// A spam model, used a message at a time.
class Mailroom {
 public:
  struct Mistakes {
    double false_positives = 0;  // As a share of ham.
    double misses = 0;           // As a share of spam.
  };

  explicit Mailroom(Settings settings = {{"bits", "20"}}) {
    trained_.recipe = Must(StandardCatalog().Resolve({kSpamLearner, std::move(settings)}));
    trained_.model = Must(Must(StandardCatalog().Create(trained_.recipe))
                              ->Start({columns_.Sample(), columns_.Use()}))
                         .model;
  }

  Effect Send(const std::string& message, SpamLabel label, const std::string& user = "") {
    OnlineModel& model = *trained_.model->online();
    return Must(model.Update(Must(model.Extract(columns_.Rows({message}, user, {label})))))
        .feedback.at(0)
        .effect;
  }
  Effect Teach(const std::string& message, bool spam, const std::string& user = "") {
    return Send(message, spam ? SpamLabel::kSpam : SpamLabel::kHam, user);
  }
  void Teach(std::span<const LabelledMail> mail, const std::string& user = "") {
    for (const auto& [bytes, spam] : mail) Teach(bytes, spam, user);
  }

  MailVerdict Check(const std::string& message, const std::string& user = "",
                    bool explain = false) const {
    PredictContext context{.explain = explain};
    return Must(
        MailVerdict::Of(Must(trained_.model->Predict(columns_.Rows({message}, user), context)), 0));
  }
  double LogOdds(const std::string& message, const std::string& user = "") const {
    const double probability = Check(message, user).probability;
    return std::log(probability / (1 - probability));
  }
  Mistakes Try(std::span<const LabelledMail> mail, const std::string& user = "") const {
    const auto spam = static_cast<double>(std::ranges::count_if(mail, &LabelledMail::spam));
    Mistakes mistakes;
    for (const LabelledMail& message : mail) {
      if (Check(message.bytes, user).spam == message.spam) continue;
      (message.spam ? mistakes.misses : mistakes.false_positives) +=
          1 / (message.spam ? spam : static_cast<double>(mail.size()) - spam);
    }
    return mistakes;
  }

  std::string State() const { return Encode(trained_); }
  void Reload() { trained_ = Must(DecodeModel(State(), StandardCatalog())); }
  const Model& model() const { return *trained_.model; }

 private:
  MailColumns columns_;
  TrainedModel trained_;
};

}  // namespace learnd
