#pragma once

#include "core/learners/spam/mixer.h"
#include "core/learners/spam/threshold.h"

namespace learnd {

// What one message did to the shared layer: all that is needed, with its features, to undo it.
// Only floats, which is how it is saved.
struct Lesson {
  Experts::Step experts;
  Mixer::Step mixer;
  float score = 0;    // Before the message was learned.
  float counted = 0;  // 1 if the threshold has that score.
};
using LessonFloats = std::array<float, sizeof(Lesson) / sizeof(float)>;

// The part of the filter that serves everybody: the experts, their mix and the threshold.
class SharedLayer {
 public:
  // Of each label. With fewer, all mail passes.
  static constexpr uint64_t kMessagesForVerdict = 10;

  SharedLayer(Experts experts, Mixer mixer, Threshold threshold);
  static absl::StatusOr<SharedLayer> Load(const StateReader& state, int bits,
                                          double false_positive_rate);
  void Save(StateWriter state) const;

  const Experts& experts() const { return experts_; }
  const Mixer& mixer() const { return mixer_; }
  double Score(const Experts::Opinions& opinions) const;
  bool ready() const { return FewestOfALabel() >= kMessagesForVerdict; }
  // As of the last Settle. Infinite unless ready.
  double threshold() const { return settled_threshold_; }

  // `typical` says that the message is a fair sample of the mail, not chosen for being a mistake.
  Lesson Plan(const MailFeatures& features, const Experts::Opinions& opinions, bool spam,
              float weight, bool typical) const;
  // `age` is as in Experts::Apply.
  void Apply(const MailFeatures& features, bool spam, const Lesson& lesson, Direction direction,
             uint64_t age = 0);
  // Keeps what the experts learned from an old message, but lets calibration move on.
  void Retire(bool spam, const Lesson& lesson);
  // Call after a series of the two above.
  void Settle() { settled_threshold_ = ready() ? threshold_.Compute() : HUGE_VAL; }

 private:
  uint64_t FewestOfALabel() const {
    return std::min(experts_.messages(false), experts_.messages(true));
  }

  Experts experts_;
  Mixer mixer_;
  Threshold threshold_;
  double settled_threshold_ = 0;
};

}  // namespace learnd
