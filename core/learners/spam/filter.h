#pragma once

#include "absl/functional/function_ref.h"
#include "core/data/feedback.h"
#include "core/learners/spam/ledger.h"

namespace learnd {

struct FilterOptions {
  int bits = 0;
  double false_positive_rate = 0;
  size_t window = 0;  // Pieces of feedback that are remembered.
  size_t users = 0;
  uint64_t seed = 0;
};

// The spam filter, on features: a shared layer, a personal one for each user, and the rules by
// which feedback changes them.
class SpamFilter {
 public:
  struct Message {
    MailFeatures features;
    MailIdentity identity{};
    UserId user = kAdministrator;
  };

  struct Verdict {
    Experts::Opinions opinions{};
    double personal = 0;
    double score = 0;  // The log odds of spam, `personal` included.
    double threshold = 0;

    bool spam() const { return score > threshold; }
  };

  explicit SpamFilter(const FilterOptions& options);
  static absl::StatusOr<SpamFilter> Load(const StateReader& state, const FilterOptions& options);
  void Save(StateWriter state) const;

  // A message that `user` has labelled keeps that label for them, whatever others teach. Only for
  // a user who has given feedback is `identify` called.
  Verdict Judge(const MailFeatures& features, UserId user,
                absl::FunctionRef<MailIdentity()> identify) const;
  Verdict Judge(const Message& message) const {
    return Judge(message.features, message.user, [&] { return message.identity; });
  }
  // `verdict` is the current one for this message and user.
  Effect Teach(Message message, bool spam, Verdict verdict);
  Effect Forget(const Message& message);

  const SharedLayer& shared() const { return shared_; }
  size_t remembered() const { return ledger_.size(); }
  size_t users() const { return users_.size(); }
  size_t MemoryBytes() const;

 private:
  // How feedback to the shared layer has been arriving.
  struct Pace {
    int32_t run = 0;           // Latest messages of one label: above 0 for spam, below for ham.
    uint32_t corrections = 0;  // A bit for each of the latest messages that had been misjudged.
    double spent = 0;          // By everybody, in the units of Influence.
  };
  // What the latest feedback changed besides its own record, so that undoing it leaves no trace.
  struct Latest {
    uint64_t record = 0;
    Pace pace;
    Influence influence;
    uint64_t rehearsed = 0;
    bool was_one_sided = false;
    Lesson earlier_lesson;
  };

  SpamFilter(const FilterOptions& options, SharedLayer shared);

  void Learn(Message message, bool spam, const Verdict& verdict);
  void Rehearse(bool spam, bool in_long_run);
  void Undo(uint64_t number, const MailFeatures& given);
  void UndoLatestRehearsal();
  bool IsLimited(const User* user) const;

  FilterOptions options_;
  SharedLayer shared_;
  Users users_;
  Ledger ledger_;
  Pace pace_;
  Latest latest_;
};

}  // namespace learnd
