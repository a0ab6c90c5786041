#pragma once

#include "core/learners/spam/experts.h"

namespace learnd {

// The chance that a label is right, given `agreement`: the log odds that the filter gave to it.
// It takes one label in 50 to be wrong.
double Trust(double agreement);

// Logistic regression on the experts' opinions, with a bias, by online Newton steps (Hazan,
// Agarwal and Kale, 2007). It learns from opinions given before the experts saw the label, so its
// score is a calibrated log odds of spam.
class Mixer {
 public:
  static constexpr size_t kSize = Experts::kCount + 1;

  struct Step {
    Experts::Opinions opinions{};
    std::array<float, kSize> change{};
    float curvature = 0;
  };

  Mixer();
  static absl::StatusOr<Mixer> Load(const StateReader& state);
  void Save(StateWriter state) const;

  double Score(const Experts::Opinions& opinions) const;
  // For each expert, and then the bias.
  std::span<const double> weights() const { return weights_; }

  Step Plan(const Experts::Opinions& opinions, bool spam, double weight) const;
  void Apply(const Step& step, Direction direction);
  // Keeps a step but not the certainty that came with it, so that the mix can go on changing.
  void Retire(const Step& step) { AddCurvature(step, Direction::kTakeBack); }

 private:
  void AddCurvature(const Step& step, Direction direction);

  std::array<double, kSize> weights_{};
  std::array<double, kSize * kSize> curvature_{};  // The lower triangle, row-major.
};

}  // namespace learnd
