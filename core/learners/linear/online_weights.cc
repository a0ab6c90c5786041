#include "core/learners/linear/online_weights.h"

#include <algorithm>
#include <cmath>

namespace learnd {
namespace {

using kernels::kCellSize;
using kernels::kCellWeights;

// Stands in for no limit, and keeps a value within a float.
constexpr float kUnlimited = 1e30F;
// Weights were learned from clipped values, so when a scale grows a lot they do not follow fully.
constexpr double kLargestAdjustment = 2;

// Counts a step and returns the rate of the running mean: later steps weigh more, in proportion
// to their number, until a float could no longer follow.
float NextAveraging(float& steps) {
  steps = std::min(steps + 1, 0x1p18F);
  return 2 / (steps + 1);
}

// Follows the largest size of a sparse feature, but only by halves and doubles when a value is so
// far off that it or the scale may be wild.
float NextLargest(float largest, float size) {
  if (largest == 0) return size;
  if (size > 16 * largest) return 2 * largest;
  return size < 1e-4F * largest ? largest / 2 : std::max(largest, size);
}

}  // namespace

OnlineWeights::OnlineWeights(size_t numbers, std::vector<uint8_t> counts_once,
                             RunningScaler::Spread spread, double reach)
    : numbers_(numbers),
      width_(PaddedWidth(numbers)),
      counts_once_(std::move(counts_once)),
      scaled_(spread != RunningScaler::Spread::kNone),
      reach_(scaled_ ? static_cast<float>(reach) : kUnlimited),
      clip_(scaled_ ? static_cast<float>(RunningScaler::kReach) : kUnlimited),
      scaler_(spread, numbers, width_),
      number_cells_(kCellSize * width_),
      keyed_cells_(kHeaderSize, kCellSize) {}

size_t OnlineWeights::MaxOutputs() const {
  return kMaxTableBytes / (kCellSize * width_ * sizeof(float));
}

void OnlineWeights::Grow(size_t outputs) {
  outputs_ = outputs;
  number_cells_.resize(outputs * kCellSize * width_);
  keyed_cells_.SetClasses(outputs);
}

void OnlineWeights::ScaleKeyed(const Example& example, Row& row) const {
  kernels::KeyedTerm* term = row.keyed.data();
  for (const KeyedFeature& feature : example.keyed) {
    const float* header = feature.known ? keyed_cells_.Find(feature.id) : nullptr;
    float value = Value(feature);
    if (scaled_) {
      const float largest = header == nullptr ? 0 : header[kLargestValue];
      value /= largest > 0 ? largest : std::abs(value);
    }
    term->cells = header == nullptr ? nullptr : header + kHeaderSize;
    term->value = std::clamp(value, -reach_, reach_);
    ++term;
  }
}

void OnlineWeights::Score(const Example& example, const MarginMixer& mixer, Row& row) const {
  if (row.numbers.size() != width_) row.numbers.resize(width_);
  if (row.margins.size() != outputs_) row.margins.resize(outputs_);
  if (row.keyed.size() != example.keyed.size()) row.keyed.resize(example.keyed.size());
  scaler_.Scale(example.numbers, reach_, row.numbers.data());
  ScaleKeyed(example, row);
  row.sizes =
      kernels::LinearMargins(View(row), number_cells_.data(), mixer.shares().data(), row.margins);
}

void OnlineWeights::NoteKeyed(const Example& example, Row& row) {
  // Adds any new rows first, so that the pointers below stay valid.
  for (const KeyedFeature& feature : example.keyed) keyed_cells_.Row(feature.id);
  row_cells_.resize(example.keyed.size());
  for (size_t i = 0; i < example.keyed.size(); ++i) {
    float* header = keyed_cells_.Row(example.keyed[i].id);
    header[kLargestValue] = NextLargest(header[kLargestValue], std::abs(Value(example.keyed[i])));
    row.keyed[i].averaging = NextAveraging(header[kOccurrences]);
    row_cells_[i] = header + kHeaderSize;
  }
  scratch_.resize(std::max(scratch_.size(), kernels::StepScratchSize(row.keyed.size())));
}

void OnlineWeights::Step(const Example& example, Row& row, kernels::StepRates& rates,
                         std::span<const kernels::Derivatives> derivatives) {
  if (!example.keyed.empty()) NoteKeyed(example, row);
  rates.averaging = NextAveraging(steps_);
  rates.squared_length = row.sizes.squared_length;
  kernels::LinearStep(View(row), rates, derivatives, number_cells_.data(), row_cells_.data(),
                      scratch_.data());
  for (const RunningScaler::Revision& revision : scaler_.Add(example.numbers)) {
    FollowColumn(revision);
  }
}

void OnlineWeights::FollowColumn(const RunningScaler::Revision& revision) {
  for (size_t output = 0; output < outputs_; ++output) {
    for (size_t part = 0; part < kCellWeights; ++part) {
      float* weights = Plane(output, part);
      weights[numbers_] += weights[revision.column] * static_cast<float>(revision.shift);
      weights[revision.column] *= static_cast<float>(std::min(revision.ratio, kLargestAdjustment));
    }
  }
}

void OnlineWeights::FollowTarget(const RunningScaler::Revision& revision) {
  const auto factor = static_cast<float>(std::min(1 / revision.ratio, kLargestAdjustment));
  for (size_t part = 0; part < kCellWeights; ++part) {
    float* weights = Plane(0, part);
    weights[numbers_] -= static_cast<float>(revision.shift);
    if (factor == 1) continue;
    for (size_t i = 0; i <= numbers_; ++i) weights[i] *= factor;
    for (uint32_t id = 0; id < keyed_cells_.rows(); ++id) {
      keyed_cells_.Row(id)[kHeaderSize + part] *= factor;
    }
  }
}

std::vector<double> OnlineWeights::NumberCoefficients(size_t output,
                                                      const MarginMixer& mixer) const {
  const float* cells = &number_cells_[output * kCellSize * width_];
  const auto weight = [&](size_t i) {
    return mixer.Mix(std::array{cells[i], cells[width_ + i], cells[2 * width_ + i]});
  };
  std::vector<double> coefficients = {weight(numbers_)};
  for (size_t i = 0; i < numbers_; ++i) {
    coefficients.push_back(weight(i) * scaler_.inverse_spread(i));
    coefficients[0] -= coefficients.back() * scaler_.centre(i);
  }
  return coefficients;
}

double OnlineWeights::KeyedCoefficient(uint32_t id, size_t output, const MarginMixer& mixer) const {
  const float* header = keyed_cells_.Find(id);
  if (header == nullptr || header[kLargestValue] == 0) return 0;
  return mixer.Mix(header + kHeaderSize + output * kCellSize) /
         (scaled_ ? header[kLargestValue] : 1);
}

void OnlineWeights::Save(StateWriter state) const {
  state.Scalar("steps", steps_);
  scaler_.Save("scaler", state);
  state.Array("numbers", number_cells_);
  state.Array("keyed", keyed_cells_.values());
}

absl::Status OnlineWeights::Load(const StateReader& state, size_t outputs) {
  ASSIGN_OR_RETURN(const auto cells, state.Array<float>("numbers", outputs * kCellSize * width_));
  Grow(outputs);
  std::ranges::copy(cells, number_cells_.begin());
  ASSIGN_OR_RETURN(steps_, state.Scalar<float>("steps"));
  RETURN_IF_ERROR(scaler_.Load("scaler", state));
  return keyed_cells_.Load(state, "keyed");
}

size_t OnlineWeights::MemoryBytes() const {
  return (number_cells_.capacity() + scratch_.capacity()) * sizeof(float) + scaler_.MemoryBytes() +
         keyed_cells_.MemoryBytes();
}

}  // namespace learnd
