#include "core/math/kernels/online_linear.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "core/math/loss.h"

#if defined(__AVX2__) && !defined(__clang__)
// glibc has a vector form of this, but declares it only under -ffast-math.
extern "C" __attribute__((simd("notinbranch"))) float expf(float) noexcept;
#endif

namespace learnd::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
using Floats = hn::Vec<decltype(kFloats)>;

Floats Get(const float* values) { return LoadU(kFloats, values); }
void Put(float* values, Floats vector) { StoreU(vector, kFloats, values); }
Floats All(float value) { return Set(kFloats, value); }
float Sum(Floats vector) { return GetLane(SumOfLanes(kFloats, vector)); }
Floats Clip(Floats vector, Floats limit) { return Min(Max(vector, Neg(limit)), limit); }

using Four = float __attribute__((vector_size(16)));

// A margin beyond this would give a probability that a float cannot hold.
constexpr float kSurest = 80;

Four LoadFour(const float* values) {
  Four four;
  std::memcpy(&four, values, sizeof(four));
  return four;
}

// Four sums at once take half the shuffles of one after another.
Four SumEach(const std::array<Floats, 4>& vectors) {
  std::array<Four, 4> folded{};
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    alignas(64) std::array<float, 16> lanes{};
    Put(lanes.data(), vectors[i]);
    folded[i] =
        (LoadFour(&lanes[0]) + LoadFour(&lanes[8])) + (LoadFour(&lanes[4]) + LoadFour(&lanes[12]));
  }
  const auto pair = [](Four a, Four b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
  };
  return pair(pair(folded[0], folded[1]), pair(folded[2], folded[3]));
}

// Features with their cells for one output in planes: the numbers in place, or a copy of the
// keyed features' cells. So each rule is written once, over whole vectors.
struct Segment {
  size_t width;
  const float* values;
  float* cells;
  float steady_rate;
  const float* averaging;  // Null for the numbers, which share one rate.

  float* plane(size_t index, size_t first) const { return cells + index * width + first; }
};

struct Segments {
  Segment numbers;
  Segment keyed;
};

template <class Visit>
HWY_INLINE void ForEachVector(const Segments& segments, const Visit& visit) {
  for (size_t i = 0; i < segments.numbers.width; i += Lanes(kFloats)) visit(segments.numbers, i);
  for (size_t i = 0; i < segments.keyed.width; i += Lanes(kFloats)) visit(segments.keyed, i);
}

// The fourth plane holds 1 / sqrt(1 + G), or 0 before the first step. The slow square root then
// comes last, where the next row need not wait for it.
HWY_INLINE void AdaptiveStep(const Segments& segments, const StepRates& rates, Floats clip,
                             const Derivatives& loss) {
  const auto decay = [](const Segment& segment, size_t i) {
    const Floats stored = Get(segment.plane(3, i));
    return IfThenElse(stored == All(0), All(1), stored);
  };
  Floats leverage = All(0);
  ForEachVector(segments, [&](const Segment& segment, size_t i) {
    const Floats value = Get(segment.values + i);
    leverage =
        MulAdd(All(segment.steady_rate) * decay(segment, i), value * Clip(value, clip), leverage);
  });
  const Floats fast_step = All(rates.fast * loss.slope[0] /
                               (1 + loss.curvature[0] * (rates.fast * rates.squared_length)));
  const Floats steady_step = All(loss.slope[1] / (1 + loss.curvature[1] * Sum(leverage)));
  const Floats slope = All(loss.slope[1]);
  const Floats shared_averaging = All(rates.averaging);
  ForEachVector(segments, [&](const Segment& segment, size_t i) {
    const Floats x = Clip(Get(segment.values + i), clip);
    const Floats old_decay = decay(segment, i);
    const Floats direction = old_decay * x;
    const Floats steady =
        NegMulAdd(steady_step, All(segment.steady_rate) * direction, Get(segment.plane(1, i)));
    const Floats mean = Get(segment.plane(2, i));
    const Floats averaging =
        segment.averaging == nullptr ? shared_averaging : Get(segment.averaging + i);
    Put(segment.plane(0, i), NegMulAdd(fast_step, x, Get(segment.plane(0, i))));
    Put(segment.plane(1, i), steady);
    Put(segment.plane(2, i), MulAdd(averaging, steady - mean, mean));
    Put(segment.plane(3, i),
        old_decay / Sqrt(MulAdd(slope * direction, slope * direction, All(1))));
  });
}

HWY_INLINE void SgdStep(const Segments& segments, const StepRates& rates, Floats clip,
                        float slope) {
  const Floats step = All(rates.fast * slope);
  ForEachVector(segments, [&](const Segment& segment, size_t i) {
    const Floats x = Clip(Get(segment.values + i), clip);
    Put(segment.plane(0, i), NegMulAdd(step, x, Get(segment.plane(0, i))));
  });
}

// The paper's z is -stiffness * unpenalised, where stiffness = (1 + sqrt(G)) / alpha + l2.
HWY_INLINE void FtrlStep(const Segments& segments, const StepRates& rates, Floats clip,
                         float slope) {
  const auto stiffness = [inverse_rate = All(1 / rates.fast), l2 = All(rates.l2)](Floats squares) {
    return MulAdd(All(1) + Sqrt(squares), inverse_rate, l2);
  };
  ForEachVector(segments, [&](const Segment& segment, size_t i) {
    const Floats gradient = All(slope) * Clip(Get(segment.values + i), clip);
    const Floats squares = MulAdd(gradient, gradient, Get(segment.plane(3, i)));
    const Floats before = stiffness(Get(segment.plane(3, i)));
    const Floats after = stiffness(squares);
    const Floats pull = (after - before) * (Get(segment.plane(0, i)) - Get(segment.plane(1, i)));
    const Floats unpenalised = Get(segment.plane(1, i)) + (pull - gradient) / after;
    Put(segment.plane(0, i), unpenalised - Clip(unpenalised, All(rates.l1) / after));
    Put(segment.plane(1, i), unpenalised);
    Put(segment.plane(3, i), squares);
  });
}

HWY_INLINE void Step(const Segments& segments, const StepRates& rates, float clip,
                     const Derivatives& loss) {
  switch (rates.rule) {
    case StepRule::kAdaptive:
      return AdaptiveStep(segments, rates, All(clip), loss);
    case StepRule::kSgd:
      return SgdStep(segments, rates, All(clip), loss.slope[0]);
    case StepRule::kFtrl:
      return FtrlStep(segments, rates, All(clip), loss.slope[0]);
  }
}

// Lays the keyed features out in `scratch`, with cells still to be gathered.
Segment KeyedSegment(std::span<const KeyedTerm> keyed, float steady_rate, float* scratch) {
  const size_t width = hwy::RoundUpTo(keyed.size(), 16);
  std::fill_n(scratch, StepScratchSize(keyed.size()), 0.0F);
  float* averaging = scratch + width;
  for (size_t i = 0; i < keyed.size(); ++i) {
    scratch[i] = keyed[i].value;
    averaging[i] = keyed[i].averaging;
  }
  return {width, scratch, averaging + width, steady_rate, averaging};
}

}  // namespace

RowSizes LinearMargins(const LinearRow& row, const float* number_cells, const double* shares,
                       std::span<Margins> margins) {
  const size_t width = row.numbers.size();
  const Four mix = {static_cast<float>(shares[0]), static_cast<float>(shares[1]),
                    static_cast<float>(shares[2])};
  RowSizes sizes{};
  for (size_t output = 0; output < margins.size(); ++output, number_cells += kCellSize * width) {
    std::array<Floats, 4> sums = {All(0), All(0), All(0), All(0)};
    for (size_t i = 0; i < width; i += Lanes(kFloats)) {
      const Floats value = Get(&row.numbers[i]);
      for (size_t part = 0; part < kCellWeights; ++part) {
        sums[part] = MulAdd(value, Get(number_cells + part * width + i), sums[part]);
      }
      sums[3] = MulAdd(value, Clip(value, All(row.clip)), sums[3]);
    }
    Four margin = SumEach(sums);
    sizes.squared_length = margin[3];
    for (const KeyedTerm& term : row.keyed) {
      if (term.cells != nullptr) margin += term.value * LoadFour(term.cells + output * kCellSize);
    }
    const Four shared = margin * mix;
    margin[kMixed] = shared[0] + shared[1] + shared[2];
    sizes.margins += std::abs(margin[0]) + std::abs(margin[1]) + std::abs(margin[kMixed]);
    std::memcpy(margins[output].data(), &margin, sizeof(margin));
  }
  for (const KeyedTerm& term : row.keyed) {
    sizes.squared_length += term.value * std::clamp(term.value, -row.clip, row.clip);
  }
  return sizes;
}

void LinearProbabilities(std::span<const Margins> margins, Margins* by_output, double* by_class) {
  if (margins.size() == 1) {
    const Four given = LoadFour(margins[0].data());
    Four values = __builtin_shufflevector(given, -given, 0, 1, 4 + kMixed, kMixed);
    values = values > kSurest ? kSurest : values < -kSurest ? -kSurest : values;
    Margins sigmoids;
    std::memcpy(sigmoids.data(), &values, sizeof(values));
#pragma GCC unroll 1
    for (float& value : sigmoids) value = Sigmoid(value);
    by_output[0] = sigmoids;
    // The smaller probability has the precision, and the larger is made to complete it.
    using Two = double __attribute__((vector_size(16)));
    const Two pair = {sigmoids[3], sigmoids[2]};
    const Two other = __builtin_shufflevector(pair, pair, 1, 0);
    const Two completed = pair > other ? 1 - other : pair;
    std::memcpy(by_class, &completed, sizeof(completed));
    return;
  }
  Four largest = LoadFour(margins[0].data());
  for (const Margins& margin : margins)
    largest = largest > LoadFour(margin.data()) ? largest : LoadFour(margin.data());
  Four sum = {};
  double mixed_sum = 0;
  for (size_t i = 0; i < margins.size(); ++i) {
    Four values = LoadFour(margins[i].data()) - largest;
    values = values < -kSurest ? -kSurest : values;
    Margins odds;
    std::memcpy(odds.data(), &values, sizeof(values));
#pragma GCC unroll 1
    for (float& value : odds) value = std::exp(value);
    by_output[i] = odds;
    sum += LoadFour(odds.data());
    mixed_sum += odds[kMixed];
  }
  const Four scale = 1 / sum;
  const double mixed_scale = 1 / mixed_sum;
  for (size_t i = 0; i < margins.size(); ++i) {
    by_class[i] = by_output[i][kMixed] * mixed_scale;
    const Four values = LoadFour(by_output[i].data()) * scale;
    std::memcpy(by_output[i].data(), &values, sizeof(values));
  }
}

void LinearStep(const LinearRow& row, const StepRates& rates,
                std::span<const Derivatives> derivatives, float* number_cells,
                float* const* keyed_cells, float* scratch) {
  const size_t width = row.numbers.size();
  Segment numbers{width, row.numbers.data(), number_cells, rates.steady_numbers, nullptr};
  if (row.keyed.empty()) {
    for (const Derivatives& loss : derivatives) {
      Step({numbers, {}}, rates, row.clip, loss);
      numbers.cells += kCellSize * width;
    }
    return;
  }
  const Segment keyed = KeyedSegment(row.keyed, rates.steady_keyed, scratch);
  for (size_t output = 0; output < derivatives.size(); ++output) {
    const auto for_each_value = [&](const auto& visit) {
      for (size_t i = 0; i < row.keyed.size(); ++i) {
        float* cell = keyed_cells[i] + output * kCellSize;
        for (size_t part = 0; part < kCellSize; ++part) visit(cell[part], *keyed.plane(part, i));
      }
    };
    for_each_value([](float stored, float& copy) { copy = stored; });
    Step({numbers, keyed}, rates, row.clip, derivatives[output]);
    for_each_value([](float& stored, float copy) { stored = copy; });
    numbers.cells += kCellSize * width;
  }
}

}  // namespace learnd::kernels
