#include "core/learners/spam/experts.h"

#include <cstring>
#include <numeric>

#include "core/data/buffer.h"

namespace learnd {
namespace {

constexpr float kWeightUnits = 0x1p16;
constexpr float kPrecisionUnits = 0x1p12;
constexpr float kSmoothing = 0.3;  // Messages added to each feature, shared as the labels are.
constexpr float kBayesDamping = 3;
constexpr float kLargestStep = 2;   // Of the ratio expert, so that a wrong label does little.
constexpr float kArowNoise = 0.02;  // The r of AROW's paper.
// About the share of a step that each later message with the feature makes up for.
constexpr float kFading = 0.1;
constexpr size_t kSavedPerCell = 5;

float FeatureValue(size_t features) {
  return 1 / std::sqrt(static_cast<float>(std::max<size_t>(1, features)));
}

float Variance(int32_t precision) {
  return kPrecisionUnits / (kPrecisionUnits + static_cast<float>(std::max(0, precision)));
}

// The opinions of one view's experts, given the sums over some of its `features`, and `all`.
std::array<float, 3> Opine(const kernels::EvidenceSums& some, const kernels::EvidenceSums& all,
                           size_t features) {
  const float unit = FeatureValue(features) / kWeightUnits;
  return {some.weighted * unit, some.arow * unit, some.ratios / (kBayesDamping + all.sizes)};
}

}  // namespace

Experts::Experts(int bits)
    : size_(size_t{1} << bits),
      memory_(AllocateBytes(MemoryBytes())),
      cells_(static_cast<Cell*>(memory_.get())),
      precisions_(reinterpret_cast<int32_t*>(cells_ + size_)) {
  std::memset(memory_.get(), 0, MemoryBytes());
}

absl::StatusOr<Experts> Experts::Load(const StateReader& state, int bits) {
  ASSIGN_OR_RETURN(const auto messages, state.Array<uint64_t>("messages", 2));
  ASSIGN_OR_RETURN(const auto indices, state.Array<uint32_t>("indices"));
  ASSIGN_OR_RETURN(const auto values,
                   state.Array<int32_t>("cells", kSavedPerCell * indices.size()));
  if (std::max(messages[0], messages[1]) >> 40 != 0) return state.Damaged("a count is impossible");
  Experts experts(bits);
  experts.messages_ = {messages[0], messages[1]};
  for (const int32_t* value = values.data(); const uint32_t index : indices) {
    if (index >= experts.size_) return state.Damaged("a feature is outside the table");
    experts.cells_[index] = {value[0], value[1], value[2], value[3]};
    experts.precisions_[index] = value[4];
    value += kSavedPerCell;
  }
  return experts;
}

void Experts::Save(StateWriter state) const {
  std::vector<uint32_t> indices;
  for (uint32_t index = 0; index < size_; ++index) {
    const Cell& cell = cells_[index];
    if ((cell.ham | cell.spam | cell.ratio_weight | cell.arow_weight | precisions_[index]) != 0)
      indices.push_back(index);
  }
  std::vector<int32_t> values(kSavedPerCell * indices.size());
  for (int32_t* value = values.data(); const uint32_t index : indices) {
    std::memcpy(value, cells_ + index, sizeof(Cell));
    value[4] = precisions_[index];
    value += kSavedPerCell;
  }
  state.Array("messages", messages_);
  state.Array("indices", indices);
  state.Array("cells", values);
}

// Smoothing in proportion to the labels gives an unseen feature a ratio of 0.
kernels::RatioPrior Experts::Prior() const {
  const auto ham = static_cast<float>(messages_[0] + 1);
  const auto spam = static_cast<float>(messages_[1] + 1);
  return {kSmoothing * ham / (ham + spam), kSmoothing * spam / (ham + spam), ham / spam};
}

Experts::Opinions Experts::Read(const MailFeatures& features) const {
  Opinions opinions{};
  for (size_t view = 0; view < kViews; ++view) {
    const kernels::EvidenceSums sums = Sum(features.view(view), Prior());
    std::ranges::copy(Opine(sums, sums, features.view(view).size()), &opinions[3 * view]);
  }
  return opinions;
}

std::vector<double> Experts::Contributions(const MailFeatures& features,
                                           std::span<const double> weights) const {
  std::vector<double> contributions;
  const kernels::RatioPrior prior = Prior();
  for (size_t view = 0; view < kViews; ++view) {
    const std::span<const uint32_t> indices = features.view(view);
    const kernels::EvidenceSums all = Sum(indices, prior);
    for (size_t i = 0; i < indices.size(); ++i) {
      const auto shares = Opine(Sum(indices.subspan(i, 1), prior), all, indices.size());
      contributions.push_back(
          std::inner_product(shares.begin(), shares.end(), &weights[3 * view], 0.0));
    }
  }
  return contributions;
}

Experts::Step Experts::Plan(const MailFeatures& features, const Opinions& opinions, bool spam,
                            float weight) const {
  Step step;
  // With nothing to contrast a message with, a step would only blame what all mail has in common.
  if (messages(!spam) == 0) return step;
  const float label = spam ? 1 : -1;
  kernels::RatioPrior once_counted = Prior();
  ++(spam ? once_counted.spam : once_counted.ham);
  for (size_t view = 0; view < kViews; ++view) {
    const std::span<const uint32_t> indices = features.view(view);
    if (indices.empty()) continue;
    const auto count = static_cast<float>(indices.size());
    if (const float loss = 1 - label * opinions[3 * view]; loss > 0) {
      const float reach = Sum(indices, once_counted).sizes / count;
      step.ratio[view] = label * weight * std::min(kLargestStep, loss / (reach + 1e-3F));
    }
    if (const float loss = 1 - label * opinions[3 * view + 1]; loss > 0) {
      float variance = 0;
      for (const uint32_t index : indices) variance += Variance(precisions_[index]);
      step.arow[view] = label * weight * loss / (variance / count + kArowNoise);
    }
  }
  return step;
}

void Experts::Apply(const MailFeatures& features, bool spam, const Step& step, Direction direction,
                    uint64_t age) {
  uint64_t& messages = messages_[spam ? 1 : 0];
  messages = std::max<int64_t>(0, static_cast<int64_t>(messages) + static_cast<int>(direction));
  // Counts are taken without this message, so that both directions agree.
  const int own = direction == Direction::kTake ? 1 : 0;
  const float fading =
      kFading * static_cast<float>(age) / static_cast<float>(messages_[0] + messages_[1] + 1 - own);
  const auto count = spam ? &Cell::spam : &Cell::ham;
  for (size_t view = 0; view < kViews; ++view) {
    const std::span<const uint32_t> indices = features.view(view);
    const float value = FeatureValue(indices.size());
    const float ratio_step = step.ratio[view] * value * kWeightUnits;
    for (const uint32_t index : indices) {
      Move(cells_[index].*count, 1, direction);
      Move(cells_[index].ratio_weight,
           ratio_step /
               (1 + fading * static_cast<float>(std::max<int64_t>(0, frequency(index) - own))),
           direction);
    }
    if (step.arow[view] == 0) continue;
    const float arow_step = step.arow[view] * value * kWeightUnits;
    const float gain = value * value / kArowNoise * kPrecisionUnits;
    for (const uint32_t index : indices) {
      // Either way, the variance is that without this message.
      if (direction == Direction::kTakeBack) Move(precisions_[index], gain, direction);
      Move(cells_[index].arow_weight, arow_step * Variance(precisions_[index]), direction);
      if (direction == Direction::kTake) Move(precisions_[index], gain, direction);
    }
  }
}

}  // namespace learnd
