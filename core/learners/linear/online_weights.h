#pragma once

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/features/running_scaler.h"
#include "core/learners/linear/margin_mixer.h"
#include "core/learners/online/example.h"
#include "core/learners/online/feature_table.h"
#include "core/math/kernels/online_linear.h"

namespace learnd {

// The weights of an online linear model, with the scaling of its features. Weights apply to scaled
// values, and are adjusted whenever the scaling changes so that the model keeps saying the same.
class OnlineWeights {
 public:
  // One row, scaled, with its margins. Kept between rows only to reuse its memory.
  struct Row {
    absl::InlinedVector<float, 128> numbers;
    absl::InlinedVector<kernels::KeyedTerm, 32> keyed;
    absl::InlinedVector<kernels::Margins, 16> margins;        // By output.
    absl::InlinedVector<kernels::Margins, 16> probabilities;  // For a classifier to fill.
    kernels::RowSizes sizes{};
  };

  // `counts_once` says for each keyed input whether a feature's value is taken as 1. A scaled value
  // counts in a margin as at most `reach` in size. There is one output at first.
  OnlineWeights(size_t numbers, std::vector<uint8_t> counts_once, RunningScaler::Spread spread,
                double reach);

  size_t outputs() const { return outputs_; }
  size_t keyed_rows() const { return keyed_cells_.rows(); }
  size_t MaxOutputs() const;
  // New outputs have weights of 0.
  void Grow(size_t outputs);

  // `example` has this object's count of numbers.
  void Score(const Example& example, const MarginMixer& mixer, Row& row) const;
  // Steps from `row`, which is the scored `example`, and then notes the example's scales. Sets
  // the averaging and the squared length in `rates`.
  void Step(const Example& example, Row& row, kernels::StepRates& rates,
            std::span<const kernels::Derivatives> derivatives);
  // Adjusts to a revision of the scale of the target, and so of the margins.
  void FollowTarget(const RunningScaler::Revision& revision);

  // The mixed weights of `output` in the units of the input: the intercept, then the numbers.
  std::vector<double> NumberCoefficients(size_t output, const MarginMixer& mixer) const;
  double KeyedCoefficient(uint32_t id, size_t output, const MarginMixer& mixer) const;

  void Save(StateWriter state) const;
  absl::Status Load(const StateReader& state, size_t outputs);
  size_t MemoryBytes() const;

 private:
  // A keyed feature's row of the table starts with these.
  enum Header : uint8_t { kLargestValue, kOccurrences, kHeaderSize };

  float* Plane(size_t output, size_t part) {
    return &number_cells_[(output * kernels::kCellSize + part) * width_];
  }
  kernels::LinearRow View(const Row& row) const { return {row.numbers, row.keyed, clip_}; }
  float Value(const KeyedFeature& feature) const {
    return counts_once_[feature.input] != 0 ? 1 : feature.value;
  }
  void ScaleKeyed(const Example& example, Row& row) const;
  void NoteKeyed(const Example& example, Row& row);
  void FollowColumn(const RunningScaler::Revision& revision);

  size_t numbers_;
  size_t width_;
  std::vector<uint8_t> counts_once_;
  bool scaled_;
  float reach_;
  float clip_;

  size_t outputs_ = 1;
  float steps_ = 0;
  RunningScaler scaler_;
  AlignedVector<float> number_cells_;
  FeatureTable<float> keyed_cells_;

  std::vector<float*> row_cells_;
  AlignedVector<float> scratch_;
};

}  // namespace learnd
