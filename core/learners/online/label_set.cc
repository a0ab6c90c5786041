#include "core/learners/online/label_set.h"

#include <algorithm>
#include <cmath>

#include "core/data/convert.h"
#include "core/features/supervised.h"

namespace learnd {

absl::StatusOr<LabelSet> LabelSet::Load(const StateReader& state, bool numeric, size_t most) {
  ASSIGN_OR_RETURN(const auto policy, state.Scalar<uint8_t>("policy"));
  ASSIGN_OR_RETURN(const auto labels, state.Texts("labels"));
  LabelSet set(static_cast<Policy>(policy), numeric, most);
  if (set.policy_ > Policy::kGuessed || !set.AddInitial(labels).ok() ||
      set.size() != labels.size()) {
    return state.Damaged("its labels are impossible");
  }
  return set;
}

void LabelSet::Save(StateWriter state) const {
  state.Scalar("policy", static_cast<uint8_t>(policy_));
  state.Texts("labels", dictionary_.entries());
}

std::string LabelSet::Spelling(absl::string_view label) const {
  const std::optional<double> number = numeric_ ? ParseNumber(label) : std::nullopt;
  return number ? FormatNumber(*number) : std::string(label);
}

absl::StatusOr<size_t> LabelSet::Resolve(absl::string_view label) const {
  int32_t known = dictionary_.Find(label);
  if (known == kMissingCode) known = dictionary_.Find(Spelling(label));
  if (known != kMissingCode) return known;
  if (policy_ == Policy::kClosed) {
    return Invalid("the label ", Quoted(label),
                   " is not in the parameter \"labels\": ", QuotedList(sorted_));
  }
  const std::optional<double> number = numeric_ ? ParseNumber(label) : std::nullopt;
  if (number && !std::isfinite(*number)) return Invalid("the target is not finite");
  if (number && policy_ == Policy::kGuessed &&
      (*number != std::trunc(*number) || size() >= kMostWholeNumberLabels)) {
    return Invalid("the first targets were a few whole numbers and were taken for labels, but ",
                   Quoted(label), " does not fit that; make a new model with ",
                   "--set task=regression, or with --set task=classification if they are labels");
  }
  if (size() >= most_) {
    return Invalid("the label ", Quoted(label), " is new and the model has its limit of ", most_);
  }
  return size();
}

void LabelSet::Add(absl::string_view label) { Insert(Spelling(label)); }

absl::Status LabelSet::AddInitial(std::span<const std::string> labels) {
  if (labels.size() > most_) {
    return Invalid("there are ", labels.size(), " labels; with these columns the limit is ", most_);
  }
  for (const std::string& label : labels) {
    if (label.empty()) return Invalid("a label cannot be empty");
    if (dictionary_.Find(label) == kMissingCode) Insert(label);
  }
  return absl::OkStatus();
}

void LabelSet::Insert(const std::string& label) {
  dictionary_.Add(label);
  std::vector<std::string> sorted(sorted_.begin(), sorted_.end());
  const auto place = std::ranges::lower_bound(sorted, label, LabelLess);
  const auto rank = static_cast<int32_t>(place - sorted.begin());
  sorted.insert(place, label);
  sorted_ = std::move(sorted);
  for (int32_t& other : ranks_) other += other >= rank ? 1 : 0;
  ranks_.push_back(rank);
}

Table ProbabilityRows::Finish(const LabelSet& labels) const {
  const size_t classes = labels.size();
  BufferWriter<int32_t> likeliest(widths_.size());
  BufferWriter<double> probabilities(widths_.size() * classes);
  const double* in = values_.data();
  double* out = probabilities.data();
  for (size_t row = 0; row < widths_.size(); in += widths_[row++], out += classes) {
    size_t best = 0;
    for (size_t index = 0; index < widths_[row]; ++index) {
      out[labels.rank(index)] = in[index];
      best += (index - best) * static_cast<size_t>(in[index] > in[best]);  // Without a branch.
    }
    for (size_t index = widths_[row]; index < classes; ++index) out[labels.rank(index)] = NAN;
    likeliest.data()[row] = widths_[row] == 0 ? kMissingCode : labels.rank(best);
  }
  return ClassificationOutput(std::move(likeliest).Finish(), std::move(probabilities).Finish(),
                              labels.sorted());
}

}  // namespace learnd
