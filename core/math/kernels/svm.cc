#include "core/math/kernels/svm.h"

#include "core/math/kernels/distances.h"
#include "core/math/kernels/float_functions.h"
#include "core/math/kernels/tiles.h"

namespace learnd::kernels {
namespace {

constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto kSmaller = [](auto a, auto b) { return a < b ? a : b; };

// The first place of the largest of some values.
class Largest {
 public:
  // Takes the values from `first` on, which rises.
  void Add(FloatVector values, size_t first) {
    firsts_ = values > values_ ? IntVector{} + static_cast<int32_t>(first) : firsts_;
    values_ = kLarger(values, values_);
  }
  void Merge(const Largest& other) {
    const auto better =
        (other.values_ > values_) | ((other.values_ == values_) & (other.firsts_ < firsts_));
    firsts_ = better ? other.firsts_ : firsts_;
    values_ = kLarger(other.values_, values_);
  }
  float value() const { return Fold(values_, kLarger)[0]; }
  size_t index() const {
    return Fold(values_ == value() ? firsts_ + LaneNumbers() : IntVector{} + INT32_MAX,
                kSmaller)[0];
  }

 private:
  FloatVector values_ = FloatVector{} - INFINITY;
  IntVector firsts_ = {};
};

// Of values(i), which gives a vector from index i. Two searches run side by side, since each step
// waits for the last.
template <class Values>
Largest FindLargest(size_t count, const Values& values) {
  Largest even;
  Largest odd;
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    even.Add(values(i), i);
    odd.Add(values(i + kLanes), i + kLanes);
  }
  even.Merge(odd);
  return even;
}

}  // namespace

void CompareWithPanels(bool distances, const float* queries, size_t rows, size_t width,
                       const float* panels, size_t count, float* out) {
  const auto store = [=](size_t q, size_t p, FloatVector sums) {
    Store(sums, out + q * count + p);
  };
  const auto squared_gap = [](float a, FloatVector b) { return (a - b) * (a - b); };
  if (distances) {
    SumOverPanels<kPanel>(queries, rows, width, panels, count, squared_gap, store);
  } else {
    SumOverPanels<kPanel>(queries, rows, width, panels, count, Product(), store);
  }
}

void ApplyGaussian(float gamma, float* values, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    Store(Exp(kSmaller(FloatVector{}, -gamma * LoadVector(values + i))), values + i);
  }
}

void ApplyPolynomial(float gamma, float offset, uint32_t degree, float* values, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const FloatVector base = gamma * LoadVector(values + i) + offset;
    FloatVector product = base;
    for (uint32_t power = 1; power < degree; ++power) product *= base;
    Store(product, values + i);
  }
}

double DotFloats(const float* a, const float* b, size_t size) {
  FloatVector even = {};
  FloatVector odd = {};
  size_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even += LoadVector(a + i) * LoadVector(b + i);
    odd += LoadVector(a + i + kLanes) * LoadVector(b + i + kLanes);
  }
  float total = SumOfLanes(even + odd);
  for (; i < size; ++i) total += a[i] * b[i];
  return total;
}

Extremes StepResiduals(SmoArrays arrays, float step, const float* raised, const float* lowered) {
  FloatVector lowest = FloatVector{} + INFINITY;
  const Largest highest = FindLargest(arrays.count, [&](size_t i) {
    const FloatVector residuals = LoadVector(arrays.residuals + i) -
                                  step * (LoadVector(raised + i) - LoadVector(lowered + i));
    Store(residuals, arrays.residuals + i);
    lowest = kSmaller(residuals + LoadVector(arrays.lowering + i), lowest);
    return residuals + LoadVector(arrays.raising + i);
  });
  return {highest.index(), highest.value(), Fold(lowest, kSmaller)[0]};
}

size_t ChoosePartner(SmoArrays arrays, Extremes best, const float* row, const float* diagonal) {
  const float own = diagonal[best.index];
  const auto gains = [&](size_t i) {
    const FloatVector gap =
        best.highest - (LoadVector(arrays.residuals + i) + LoadVector(arrays.lowering + i));
    const FloatVector curvature = kLarger(own + LoadVector(diagonal + i) - 2 * LoadVector(row + i),
                                          FloatVector{} + kLeastCurvature);
    return gap > 0 ? gap * gap / curvature : FloatVector{} - 1;
  };
  return FindLargest(arrays.count, gains).index();
}

}  // namespace learnd::kernels
