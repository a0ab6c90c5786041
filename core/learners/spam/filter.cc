#include "core/learners/spam/filter.h"

#include <bit>

#include "core/features/text.h"

namespace learnd {
namespace {

constexpr uint32_t kRuleVersion = 1;
// Mail does not arrive so many of one label in a row; folders and one-sided habits do.
constexpr int32_t kLongRun = 32;
// One user's word moves the shared layer half as far as the administrator's.
constexpr float kLimitedWeight = 0.5;
// Even a message that surprises no expert changes the counts.
constexpr double kLeastCost = 0.05;

// How far the experts that take steps are from the label, on average.
double Cost(const MailFeatures& features, const Experts::Opinions& opinions, bool spam) {
  double loss = 0;
  double experts = 0;
  for (size_t expert = 0; expert < Experts::kCount; ++expert) {
    if (expert % 3 == 2 || features.view(expert / 3).empty()) continue;
    loss += std::max(0.0F, 1 - (spam ? opinions[expert] : -opinions[expert]));
    ++experts;
  }
  return std::max(kLeastCost, loss / std::max(1.0, experts));
}

}  // namespace

SpamFilter::SpamFilter(const FilterOptions& options)
    : SpamFilter(options,
                 {Experts(options.bits), Mixer(), Threshold(options.false_positive_rate)}) {}

SpamFilter::SpamFilter(const FilterOptions& options, SharedLayer shared)
    : options_(options), shared_(std::move(shared)), users_(options.users) {}

absl::StatusOr<SpamFilter> SpamFilter::Load(const StateReader& state,
                                            const FilterOptions& options) {
  RETURN_IF_ERROR(state.RequireVersion("rule_version", kRuleVersion));
  ASSIGN_OR_RETURN(SharedLayer shared, SharedLayer::Load(state.Child("shared"), options.bits,
                                                         options.false_positive_rate));
  SpamFilter filter(options, std::move(shared));
  RETURN_IF_ERROR(filter.users_.Load(state.Child("users")));
  RETURN_IF_ERROR(filter.ledger_.Load(state.Child("ledger"), options.bits));
  ASSIGN_OR_RETURN(const auto paces, state.Array<int32_t>("paces", 4));
  ASSIGN_OR_RETURN(const auto spending, state.Array<double>("spending", 6));
  ASSIGN_OR_RETURN(const auto latest, state.Array<uint64_t>("latest", 3));
  LessonFloats lesson{};
  ASSIGN_OR_RETURN(const auto saved, state.Array<float>("earlier_lesson", lesson.size()));
  if (!AreModerate(saved)) return state.Damaged("a recorded step is not finite");
  std::ranges::copy(saved, lesson.begin());
  filter.pace_ = {paces[0], static_cast<uint32_t>(paces[1]), spending[0]};
  filter.latest_ = {latest[0],
                    {paces[2], static_cast<uint32_t>(paces[3]), spending[1]},
                    {spending[2], spending[3], spending[4], spending[5]},
                    latest[1],
                    latest[2] != 0,
                    std::bit_cast<Lesson>(lesson)};
  return filter;
}

void SpamFilter::Save(StateWriter state) const {
  state.Scalar("rule_version", kRuleVersion);
  shared_.Save(state.Child("shared"));
  ledger_.Save(state.Child("ledger"));
  const Pace& earlier = latest_.pace;
  const auto& [credit, others_spent, spent, messages] = latest_.influence;
  state.Array("paces", std::array{pace_.run, static_cast<int32_t>(pace_.corrections), earlier.run,
                                  static_cast<int32_t>(earlier.corrections)});
  state.Array("spending",
              std::array{pace_.spent, earlier.spent, credit, others_spent, spent, messages});
  state.Array("latest",
              std::array{latest_.record, latest_.rehearsed, uint64_t{latest_.was_one_sided}});
  state.Array("earlier_lesson", std::bit_cast<LessonFloats>(latest_.earlier_lesson));
  users_.Save(state.Child("users"));
}

size_t SpamFilter::MemoryBytes() const {
  return sizeof(*this) + shared_.experts().MemoryBytes() + users_.MemoryBytes() +
         ledger_.MemoryBytes();
}

SpamFilter::Verdict SpamFilter::Judge(const MailFeatures& features, UserId user,
                                      absl::FunctionRef<MailIdentity()> identify) const {
  Verdict verdict{.opinions = shared_.experts().Read(features), .threshold = shared_.threshold()};
  const double shared = shared_.Score(verdict.opinions);
  if (const User* known = users_.Find(user)) {
    verdict.personal = known->layer.Score(features, shared_.experts());
    if (const auto own = ledger_.Find(identify(), user); own && shared_.ready()) {
      const double needed = verdict.threshold - shared;
      verdict.personal = ledger_.record(*own).spam ? std::max(verdict.personal, needed + 1)
                                                   : std::min(verdict.personal, needed - 1);
    }
  }
  verdict.score = std::clamp(shared + verdict.personal, -kLargestScore, kLargestScore);
  return verdict;
}

Effect SpamFilter::Teach(Message message, bool spam, Verdict verdict) {
  const std::optional<uint64_t> earlier = ledger_.Find(message.identity, message.user);
  if (earlier && ledger_.record(*earlier).spam == spam) return Effect::kDuplicate;
  if (earlier) {
    Undo(*earlier, message.features);
    verdict = Judge(message);
  }
  while (ledger_.size() >= options_.window) {
    const Record& oldest = ledger_.record(ledger_.oldest());
    if (oldest.shared) shared_.Retire(oldest.spam, oldest.lesson);
    ledger_.Remove(ledger_.oldest());
  }
  Learn(std::move(message), spam, verdict);
  shared_.Settle();
  return earlier ? Effect::kRelabelled : Effect::kLearned;
}

Effect SpamFilter::Forget(const Message& message) {
  const std::optional<uint64_t> number = ledger_.Find(message.identity, message.user);
  if (!number) return Effect::kUnknown;
  Undo(*number, message.features);
  return Effect::kForgotten;
}

// A user is not limited while nobody else has taught enough to give a verdict.
bool SpamFilter::IsLimited(const User* user) const {
  const uint64_t all = shared_.experts().messages(false) + shared_.experts().messages(true);
  return user != nullptr && static_cast<double>(all) - user->influence.messages >=
                                2 * SharedLayer::kMessagesForVerdict;
}

void SpamFilter::Learn(Message message, bool spam, const Verdict& verdict) {
  const MailFeatures& features = message.features;
  const uint64_t number = ledger_.next();
  User* user = message.user == kAdministrator ? nullptr : &users_.Touch(message.user, number);
  latest_ = {number, pace_, user == nullptr ? Influence() : user->influence};
  const bool limited = IsLimited(user);
  const double cost = Cost(features, verdict.opinions, spam);
  Record record{message.identity, message.user, spam};
  record.shared = !limited || user->influence.Affords(cost, pace_.spent);
  const double margin = shared_.Score(verdict.opinions) - (shared_.ready() ? verdict.threshold : 0);

  bool one_sided = false;
  if (record.shared) {
    // Feedback that is mostly corrections is no sample of the mail, and must not calibrate.
    const bool typical = std::popcount(pace_.corrections & 0xF) < 2;
    record.lesson =
        shared_.Plan(features, verdict.opinions, spam, limited ? kLimitedWeight : 1, typical);
    if (shared_.ready())
      pace_.corrections = pace_.corrections << 1 | (verdict.spam() != spam ? 1 : 0);
    pace_.run =
        spam ? std::clamp(pace_.run, 0, kLongRun) + 1 : std::clamp(pace_.run, -kLongRun, 0) - 1;
    pace_.spent += cost;
    const bool in_long_run = std::abs(pace_.run) >= kLongRun;
    one_sided = in_long_run || shared_.experts().messages(!spam) == 0;
    shared_.Apply(features, spam, record.lesson, Direction::kTake);
    Rehearse(!spam, in_long_run);
  }
  if (user != nullptr) {
    if (Influence& influence = user->influence; record.shared) {
      influence.credit = std::max(0.0, influence.credit - cost);
      influence.spent += cost;
      ++influence.messages;
    }
    record.personal_step = user->layer.Plan(features, shared_.experts(), spam, margin);
    user->layer.Apply(features, shared_.experts(), record.personal_step, Direction::kTake);
  }
  // Rehearsal would let a limited user's message act again, at no cost.
  ledger_.Add(record, limited ? std::nullopt
                              : std::optional(Example{std::move(message.features), one_sided}));
}

// Takes back an earlier message of this label and learns it anew. That keeps the labels in balance
// when feedback is sorted or lopsided, and gives calibration a score of a message not yet learned.
void SpamFilter::Rehearse(bool spam, bool in_long_run) {
  const uint64_t draw = StableHash("", options_.seed + latest_.record);
  const std::optional<uint64_t> number = ledger_.ChooseExample(spam, !in_long_run, draw);
  if (!number) return;
  Lesson& lesson = ledger_.record(*number).lesson;
  Example& example = *ledger_.example(*number);
  latest_.rehearsed = *number;
  latest_.was_one_sided = std::exchange(example.one_sided, false);
  latest_.earlier_lesson = lesson;
  // In full, however old, or the steps of a rare label would pile up.
  shared_.Apply(example.features, spam, lesson, Direction::kTakeBack);
  lesson = shared_.Plan(example.features, shared_.experts().Read(example.features), spam, 1, true);
  shared_.Apply(example.features, spam, lesson, Direction::kTake);
}

void SpamFilter::UndoLatestRehearsal() {
  Example* example = ledger_.example(latest_.rehearsed);
  if (example == nullptr) return;
  Record& record = ledger_.record(latest_.rehearsed);
  shared_.Apply(example->features, record.spam, record.lesson, Direction::kTakeBack);
  record.lesson = latest_.earlier_lesson;
  shared_.Apply(example->features, record.spam, record.lesson, Direction::kTake);
  example->one_sided = latest_.was_one_sided;
}

// Reverses Learn, last part first. Spent influence comes back only where the undoing is exact.
void SpamFilter::Undo(uint64_t number, const MailFeatures& given) {
  const Record& record = ledger_.record(number);
  const Example* example = ledger_.example(number);
  const MailFeatures& features = example == nullptr ? given : example->features;
  const bool is_latest = number == latest_.record;
  if (User* user = users_.Find(record.user); user != nullptr && user->first_record <= number) {
    user->layer.Apply(features, shared_.experts(), record.personal_step, Direction::kTakeBack);
    if (record.shared) --user->influence.messages;
    if (is_latest) user->influence = latest_.influence;
  }
  if (is_latest) {
    UndoLatestRehearsal();
    pace_ = latest_.pace;
  }
  if (record.shared)
    shared_.Apply(features, record.spam, record.lesson, Direction::kTakeBack,
                  ledger_.next() - 1 - number);
  ledger_.Remove(number);
  latest_ = {};
  shared_.Settle();
}

}  // namespace learnd
