#include "core/learners/sequence/spelling.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/text.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

constexpr uint32_t kCluesVersion = 1;
constexpr size_t kLongestEnding = 4;
constexpr size_t kMostWords = 30'000;  // To learn from.
// Commoner words are unlike the unknown ones.
constexpr double kRareCount = 10;

// Such as "Aa-0" for "Boeing-747".
std::string ShapeOf(absl::string_view word) {
  std::string shape;
  for (const unsigned char byte : word) {
    char kind = byte >= 0x80 || absl::ascii_islower(byte) ? 'a' : static_cast<char>(byte);
    if (absl::ascii_isupper(byte)) kind = 'A';
    if (absl::ascii_isdigit(byte)) kind = '0';
    if (shape.size() < 6 && !shape.ends_with(kind)) shape += kind;
  }
  return shape;
}

}  // namespace

void Spelling::AddClues(absl::string_view word, SparseBuilder& clues) const {
  const auto add = [&](uint64_t kind, absl::string_view text) {
    clues.Add(static_cast<uint32_t>(StableHash(text, kind)), 1);
  };
  const auto usual_state = [&](absl::string_view other) {
    const int32_t index = other == word ? kMissingCode : words_->Find(other);
    return index < 0 ? std::string() : std::string(1, static_cast<char>(usual_states_[index]));
  };
  const std::string shape = ShapeOf(word);
  const std::string lower = absl::AsciiStrToLower(word);
  const std::string initial = shape.substr(0, 1);
  add(0, shape);
  add(1, shape.substr(0, 2) + static_cast<char>(std::min<size_t>(word.size(), 9)));
  add(2, lower.substr(0, 2));
  for (const char mark : shape) add(3, {&mark, 1});
  std::string capitalised = lower;
  if (!lower.empty()) capitalised[0] = absl::ascii_toupper(lower[0]);
  const std::string as_lower = usual_state(lower);
  add(4, as_lower);
  add(5, shape.substr(0, 2) + as_lower);
  add(6, initial + usual_state(capitalised));
  for (size_t length = 1; length <= kLongestEnding && length < lower.size(); ++length) {
    const std::string ending = lower.substr(lower.size() - length);
    add(7, ending);
    if (length <= 2) add(8, initial + ending);
    if (length + 2 >= lower.size()) continue;
    const std::string as_stem =
        usual_state(absl::string_view(lower).substr(0, lower.size() - length));
    if (!as_stem.empty()) add(9, as_stem + ending);
  }
  for (const char* ending : {"s", "ed", "ing"}) {
    const std::string as_longer = usual_state(lower + ending);
    if (!as_longer.empty()) add(10, as_longer + ending);
  }
  clues.EndRow();
}

absl::StatusOr<Spelling> Spelling::Fit(const Dictionary& words, std::span<const double> counts,
                                       size_t states, const Catalog& catalog, FitContext& context) {
  Spelling spelling(words, states);
  std::vector<std::pair<double, size_t>> rare;
  for (size_t word = 0; word < words.size(); ++word) {
    const std::span row = counts.subspan(word * states, states);
    spelling.usual_states_.push_back(std::ranges::max_element(row) - row.begin());
    const double total = std::reduce(row.begin(), row.end());
    if (total > 0 && total <= kRareCount) rare.emplace_back(total, word);
  }
  std::ranges::sort(rare);
  rare.resize(std::min(rare.size(), kMostWords));
  SparseBuilder clues;
  std::vector<int32_t> labels;
  std::vector<double> weights;
  for (const auto& [total, word] : rare) {
    for (size_t state = 0; state < states; ++state) {
      if (counts[word * states + state] == 0) continue;
      spelling.AddClues(words.entries()[word], clues);
      labels.push_back(static_cast<int32_t>(state));
      weights.push_back(counts[word * states + state] / total);
    }
  }
  if (std::ranges::adjacent_find(labels, std::not_equal_to()) == labels.end()) return spelling;
  const Dataset data = {Table({{"clues", std::move(clues).Finish()},
                               {kTargetRole, Column::Categories(labels, CountingNames(states))},
                               {kWeightRole, DoubleColumn(weights)}}),
                        {{{kTargetRole, kTargetRole}, {kWeightRole, kWeightRole}}}};
  ASSIGN_OR_RETURN(
      const auto learner,
      catalog.Create(
          {"logistic", {{"l2", FormatNumber(0.5 / rare.size())}, {"max_iterations", "40"}}}));
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(data, context));
  spelling.model_ = std::move(fit.model);
  return spelling;
}

absl::StatusOr<std::vector<double>> Spelling::Guess(std::span<const std::string> texts) const {
  constexpr double kFloor = 1e-6;
  std::vector<double> guesses(texts.size() * states_, model_ ? kFloor : 1.0 / states_);
  if (model_ == nullptr || texts.empty()) return guesses;
  SparseBuilder clues;
  for (const std::string& text : texts) AddClues(text, clues);
  PredictContext context;
  ASSIGN_OR_RETURN(const Table outputs,
                   model_->Predict(Table({{"clues", std::move(clues).Finish()}}), context));
  const Column& shares = *outputs.Find(kProbabilitiesColumn);
  for (size_t label = 0; label < shares.width(); ++label) {
    size_t state = 0;
    if (!absl::SimpleAtoi(shares.element_names()[label], &state) || state >= states_) continue;
    for (size_t row = 0; row < texts.size(); ++row)
      guesses[row * states_ + state] += shares.number(row, label);
  }
  return guesses;
}

void Spelling::Save(StateWriter state) const {
  state.Scalar("clues", kCluesVersion);
  state.Scalar("hashing", kHashingVersion);
  state.Array("usual_states", usual_states_);
  state.Scalar<uint8_t>("has_model", model_ != nullptr);
  if (model_ != nullptr) SaveModel(*model_, state.Child("model"));
}

absl::StatusOr<Spelling> Spelling::Load(const StateReader& state, const Dictionary& words,
                                        size_t states, const Catalog& catalog) {
  RETURN_IF_ERROR(state.RequireVersion("clues", kCluesVersion));
  RETURN_IF_ERROR(state.RequireVersion("hashing", kHashingVersion));
  Spelling spelling(words, states);
  ASSIGN_OR_RETURN(spelling.usual_states_, state.Array<uint8_t>("usual_states", words.size()));
  ASSIGN_OR_RETURN(const uint8_t has_model, state.Scalar<uint8_t>("has_model"));
  if (has_model == 0) return spelling;
  ASSIGN_OR_RETURN(spelling.model_, catalog.LoadModel(state.Child("model")));
  if (spelling.model_->signature().task == &ClassificationTask()) return spelling;
  return state.Damaged("its model of spelling is no classifier");
}

}  // namespace learnd
