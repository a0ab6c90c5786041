#include "core/learners/spam/mixer.h"

#include <numeric>

#include "core/math/decompositions.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

constexpr double kWrongLabels = 0.02;
constexpr double kFirstWeight = 0.5;

std::array<double, Mixer::kSize> WithBias(const Experts::Opinions& opinions) {
  std::array<double, Mixer::kSize> inputs{};
  std::ranges::copy(opinions, inputs.begin());
  inputs.back() = 1;
  return inputs;
}

}  // namespace

double Trust(double agreement) {
  return Sigmoid(agreement + std::log((1 - kWrongLabels) / kWrongLabels));
}

Mixer::Mixer() {
  std::fill_n(weights_.begin(), Experts::kCount, kFirstWeight);
  for (size_t i = 0; i < kSize; ++i) curvature_[i * kSize + i] = 1;
}

absl::StatusOr<Mixer> Mixer::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto weights, state.Array<double>("weights", kSize));
  ASSIGN_OR_RETURN(const auto curvature, state.Array<double>("curvature", kSize * kSize));
  if (!AreModerate(weights) || !AreModerate(curvature))
    return state.Damaged("its mix is not finite");
  Mixer mixer;
  std::ranges::copy(weights, mixer.weights_.begin());
  std::ranges::copy(curvature, mixer.curvature_.begin());
  return mixer;
}

void Mixer::Save(StateWriter state) const {
  state.Array("weights", weights_);
  state.Array("curvature", curvature_);
}

double Mixer::Score(const Experts::Opinions& opinions) const {
  return std::inner_product(opinions.begin(), opinions.end(), weights_.begin(), weights_.back());
}

Mixer::Step Mixer::Plan(const Experts::Opinions& opinions, bool spam, double weight) const {
  const double score = Score(opinions);
  const LossTerms loss = LogisticLoss(score, spam ? 1 : 0);
  weight *= Trust(spam ? score : -score);
  Step step{.opinions = opinions, .curvature = static_cast<float>(weight * loss.curvature)};
  Mixer after = *this;
  after.AddCurvature(step, Direction::kTake);
  Symmetric matrix{kSize, Doubles(kSize * kSize)};
  std::ranges::copy(after.curvature_, matrix.values.data());
  const std::optional<Cholesky> factor = Cholesky::Of(std::move(matrix));
  if (!factor) return {};
  std::array<double, kSize> direction = WithBias(opinions);
  factor->Solve(direction);
  for (size_t i = 0; i < kSize; ++i) {
    // No expert is ever believed in reverse, whatever a run of corrections suggests.
    const double least = i < Experts::kCount ? -std::max(0.0, weights_[i]) / 2 : -HUGE_VAL;
    step.change[i] = static_cast<float>(std::max(least, -weight * loss.slope * direction[i]));
  }
  return step;
}

void Mixer::Apply(const Step& step, Direction direction) {
  for (size_t i = 0; i < kSize; ++i) Move(weights_[i], double{step.change[i]}, direction);
  AddCurvature(step, direction);
}

void Mixer::AddCurvature(const Step& step, Direction direction) {
  const std::array<double, kSize> inputs = WithBias(step.opinions);
  for (size_t i = 0; i < kSize; ++i) {
    for (size_t j = 0; j <= i; ++j)
      Move(curvature_[i * kSize + j], step.curvature * inputs[i] * inputs[j], direction);
  }
}

}  // namespace learnd
