#include "core/math/kernels/online_scaling.h"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace learnd::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls visit(tag, first) on whole vectors of doubles, and then on the single values left over.
template <class Visit>
void ForEachVector(size_t count, const Visit& visit) {
  const hn::ScalableTag<double> whole;
  size_t first = 0;
  for (; first + Lanes(whole) <= count; first += Lanes(whole)) visit(whole, first);
  for (; first < count; ++first) visit(hn::CappedTag<double, 1>(), first);
}

template <class T>
bool Widen(std::span<const T> values, size_t width, double limit, double* out, size_t stride) {
  constexpr size_t kRun = 8;
  for (const T* row = values.data(); row != values.data() + values.size(); row += width) {
    if (width < kRun || width > 8 * kRun) {
      std::copy_n(row, width, out);
    } else {
      // The last run overlaps the one before, so no values are left over for a scalar loop.
      for (size_t i = 0; i < width; i += kRun) {
        const size_t first = std::min(i, width - kRun);
        std::array<T, kRun> run;
        std::copy_n(row + first, kRun, run.data());
        std::copy_n(run.data(), kRun, out + first);
      }
    }
    out += stride;
  }
  const auto largest = static_cast<T>(std::min<double>(limit, std::numeric_limits<T>::max()));
  unsigned larger = 0;
  for (const T value : values) larger |= std::abs(value) > largest ? 1 : 0;
  return larger != 0;
}

}  // namespace

bool WidenRows(std::span<const uint8_t> values, size_t width, double limit, double* out,
               size_t stride) {
  return Widen(values, width, limit, out, stride);
}
bool WidenRows(std::span<const float> values, size_t width, double limit, double* out,
               size_t stride) {
  return Widen(values, width, limit, out, stride);
}
bool WidenRows(std::span<const double> values, size_t width, double limit, double* out,
               size_t stride) {
  return Widen(values, width, limit, out, stride);
}

void ScaleRow(std::span<const double> values, const double* planes, double limit, float* scaled) {
  const size_t width = values.size();
  const double* centre = planes + kCentre * width;
  const double* inverse = planes + kInverseSpread * width;
  for (size_t i = 0; i < width; ++i) {
    double value = (values[i] - centre[i]) * inverse[i];
    value = value == value ? value : 0;  // NOLINT(misc-redundant-expression): false for NaN.
    value = value < limit ? value : limit;
    scaled[i] = static_cast<float>(value > -limit ? value : -limit);
  }
}

bool TallyRow(std::span<const double> values, double* planes) {
  const size_t width = values.size();
  bool ended = false;
  ForEachVector(width, [&](auto d, size_t i) {
    const auto get = [&](ScalerPlane plane) { return LoadU(d, planes + plane * width + i); };
    const auto put = [&](ScalerPlane plane, auto value) {
      StoreU(value, d, planes + plane * width + i);
    };
    const auto given = LoadU(d, &values[i]);
    const auto missing = IsNaN(given);
    const auto centre = get(kCentre);
    const auto value = Min(Max(given, centre - get(kRadius)), centre + get(kRadius));
    const auto distance = IfThenZeroElse(missing, value - centre);
    const auto count = get(kBlockCount) + IfThenZeroElse(missing, Set(d, 1.0));
    const auto squares = MulAdd(distance, distance, get(kBlockSquares));
    put(kBlockCount, count);
    put(kBlockSquares, squares);
    put(kBlockSum, get(kBlockSum) + distance);
    put(kBlockLow, IfThenElse(missing, get(kBlockLow), Min(get(kBlockLow), value)));
    put(kBlockHigh, IfThenElse(missing, get(kBlockHigh), Max(get(kBlockHigh), value)));
    ended |= !AllFalse(d, Or(count >= get(kDueCount), squares > get(kDueSquares)));
  });
  return ended;
}

}  // namespace learnd::kernels
