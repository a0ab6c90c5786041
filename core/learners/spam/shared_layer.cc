#include "core/learners/spam/shared_layer.h"

namespace learnd {
namespace {

// Of each label. Earlier scores say nothing of later ones.
constexpr uint64_t kMessagesBeforeCounting = 3;

}  // namespace

SharedLayer::SharedLayer(Experts experts, Mixer mixer, Threshold threshold)
    : experts_(std::move(experts)), mixer_(mixer), threshold_(threshold) {
  Settle();
}

absl::StatusOr<SharedLayer> SharedLayer::Load(const StateReader& state, int bits,
                                              double false_positive_rate) {
  ASSIGN_OR_RETURN(const Mixer mixer, Mixer::Load(state.Child("mixer")));
  Threshold threshold(false_positive_rate);
  RETURN_IF_ERROR(threshold.Load(state.Child("threshold")));
  ASSIGN_OR_RETURN(Experts experts, Experts::Load(state.Child("experts"), bits));
  return SharedLayer(std::move(experts), mixer, threshold);
}

void SharedLayer::Save(StateWriter state) const {
  mixer_.Save(state.Child("mixer"));
  threshold_.Save(state.Child("threshold"));
  experts_.Save(state.Child("experts"));
}

double SharedLayer::Score(const Experts::Opinions& opinions) const {
  if (FewestOfALabel() > 0) return mixer_.Score(opinions);
  // The mixer has no bias yet, so Laplace's rule of succession gives one.
  return mixer_.Score(opinions) + std::log(static_cast<double>(experts_.messages(true) + 1) /
                                           static_cast<double>(experts_.messages(false) + 1));
}

Lesson SharedLayer::Plan(const MailFeatures& features, const Experts::Opinions& opinions, bool spam,
                         float weight, bool typical) const {
  Lesson lesson{.experts = experts_.Plan(features, opinions, spam, weight),
                .score = static_cast<float>(Score(opinions))};
  if (typical && FewestOfALabel() > 0) lesson.mixer = mixer_.Plan(opinions, spam, weight);
  // Missed spam does count: it can only lower a threshold that hides every mistake.
  if ((typical || spam) && FewestOfALabel() >= kMessagesBeforeCounting) lesson.counted = 1;
  return lesson;
}

void SharedLayer::Apply(const MailFeatures& features, bool spam, const Lesson& lesson,
                        Direction direction, uint64_t age) {
  experts_.Apply(features, spam, lesson.experts, direction, age);

  mixer_.Apply(lesson.mixer, direction);
  if (lesson.counted != 0) threshold_.Count(spam, lesson.score, direction);
}

void SharedLayer::Retire(bool spam, const Lesson& lesson) {
  mixer_.Retire(lesson.mixer);
  if (lesson.counted != 0) threshold_.Count(spam, lesson.score, Direction::kTakeBack);
}

}  // namespace learnd
