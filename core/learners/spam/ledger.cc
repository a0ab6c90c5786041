#include "core/learners/spam/ledger.h"

#include <bit>

namespace learnd {
namespace {

constexpr size_t kLessonFloats = std::tuple_size_v<LessonFloats>;
constexpr size_t kWordsPerRecord = 5;
constexpr size_t kFloatsPerRecord = kLessonFloats + 1;
constexpr size_t kTypicalExampleBytes = 10'000;

// The bits of a saved record's flags.
constexpr uint64_t kSpam = 1;
constexpr uint64_t kShared = 2;
constexpr uint64_t kHasExample = 4;
constexpr uint64_t kOneSided = 8;

}  // namespace

absl::Status Ledger::Load(const StateReader& state, int bits) {
  ASSIGN_OR_RETURN(const auto words, state.Array<uint64_t>("records"));
  const size_t count = words.size() / kWordsPerRecord;
  ASSIGN_OR_RETURN(const auto steps, state.Array<float>("steps", count * kFloatsPerRecord));
  ASSIGN_OR_RETURN(const auto examples, state.Texts("examples"));
  if (!AreModerate(steps)) return state.Damaged("a recorded step is not finite");
  auto packed = examples.begin();
  for (size_t i = 0; i < count; ++i) {
    const uint64_t* word = &words[i * kWordsPerRecord];
    const float* step = &steps[i * kFloatsPerRecord];
    const uint64_t number = word[0];
    const uint64_t flags = word[4];
    LessonFloats lesson{};
    std::copy_n(step + 1, kLessonFloats, lesson.begin());
    const Record record{{word[1], word[2]},     word[3], (flags & kSpam) != 0,
                        (flags & kShared) != 0, step[0], std::bit_cast<Lesson>(lesson)};
    if (number < next() || number >> 62 != 0 || Find(record.identity, record.user))
      return state.Damaged("its record of feedback is impossible");
    std::optional<Example> example;
    if ((flags & kHasExample) != 0) {
      auto features =
          packed == examples.end() ? std::nullopt : MailFeatures::Unpack(*packed++, bits);
      if (!features) return state.Damaged("the features of a message are impossible");
      example = {*std::move(features), (flags & kOneSided) != 0};
    }
    Insert(number, record, std::move(example));
  }
  return absl::OkStatus();
}

void Ledger::Save(StateWriter state) const {
  std::vector<uint64_t> words;
  std::vector<float> steps;
  std::vector<std::string> packed;
  words.reserve(size() * kWordsPerRecord);
  steps.reserve(size() * kFloatsPerRecord);
  std::array next_example = {examples_[0].begin(), examples_[1].begin()};
  for (const auto& [number, record] : records_) {
    uint64_t flags = (record.spam ? kSpam : 0) | (record.shared ? kShared : 0);
    auto& kept = next_example[record.spam];
    if (kept != examples_[record.spam].end() && kept->first == number) {
      const Example& example = (kept++)->second;
      flags |= kHasExample | (example.one_sided ? kOneSided : 0);
      packed.push_back(example.features.Pack());
    }
    words.insert(words.end(), {number, record.identity[0], record.identity[1], record.user, flags});
    const auto lesson = std::bit_cast<LessonFloats>(record.lesson);
    steps.push_back(record.personal_step);
    steps.insert(steps.end(), lesson.begin(), lesson.end());
  }
  state.Array("records", words);
  state.Array("steps", steps);
  state.Texts("examples", packed);
}

std::optional<uint64_t> Ledger::Find(const MailIdentity& identity, UserId user) const {
  const auto found = numbers_.find(Key(identity, user));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

Ledger::Examples::iterator Ledger::FindExample(uint64_t number, bool spam) {
  Examples& examples = examples_[spam];
  const auto found = std::ranges::lower_bound(examples, number, {}, &Examples::value_type::first);
  return found != examples.end() && found->first == number ? found : examples.end();
}

Example* Ledger::example(uint64_t number) {
  for (const bool spam : {false, true}) {
    if (const auto found = FindExample(number, spam); found != examples_[spam].end())
      return &found->second;
  }
  return nullptr;
}

std::optional<uint64_t> Ledger::ChooseExample(bool spam, bool only_one_sided, uint64_t draw) const {
  const Examples& examples = examples_[spam];
  const auto is_one_sided = [](const auto& entry) { return entry.second.one_sided; };
  if (const size_t one_sided = std::ranges::count_if(examples, is_one_sided); one_sided > 0) {
    auto candidates = examples | std::views::filter(is_one_sided);
    return std::ranges::next(candidates.begin(), static_cast<ptrdiff_t>(draw % one_sided))->first;
  }
  if (only_one_sided || examples.empty()) return std::nullopt;
  return examples[draw % examples.size()].first;
}

void Ledger::Add(const Record& record, std::optional<Example> example) {
  Insert(next(), record, std::move(example));
}

void Ledger::Insert(uint64_t number, const Record& record, std::optional<Example> example) {
  records_.emplace_hint(records_.end(), number, record);
  numbers_.emplace(Key(record.identity, record.user), number);
  if (!example) return;
  Examples& examples = examples_[record.spam];
  if (examples.size() == kExamplesOfALabel) examples.erase(examples.begin());
  examples.emplace_back(number, *std::move(example));
}

void Ledger::Remove(uint64_t number) {
  const Record& removed = record(number);
  Examples& examples = examples_[removed.spam];
  if (const auto kept = FindExample(number, removed.spam); kept != examples.end())
    examples.erase(kept);
  numbers_.erase(Key(removed.identity, removed.user));
  records_.erase(number);
}

size_t Ledger::MemoryBytes() const {
  constexpr size_t kIndexBytes = 100;
  return size() * (sizeof(Record) + kIndexBytes) +
         (examples_[0].size() + examples_[1].size()) * kTypicalExampleBytes;
}

}  // namespace learnd
