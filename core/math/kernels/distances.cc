#include "core/math/kernels/distances.h"

#include "core/math/kernels/tiles.h"

namespace learnd::kernels {
namespace {

using HalfFloatVector = float __attribute__((vector_size(kVectorBytes / 2)));

DoubleVector Widen(const float* values) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(values));
#else
  return __builtin_convertvector(Load<HalfFloatVector>(values), DoubleVector);
#endif
}

// The sum of term(a[i], b[i]), where `term` takes doubles or vectors of them.
template <class Term>
double SumTerms(const float* a, const float* b, size_t size, Term term) {
  constexpr size_t kStep = kLanesOf<double>;
  DoubleVector even = {};
  DoubleVector odd = {};
  size_t i = 0;
  for (; i + 2 * kStep <= size; i += 2 * kStep) {
    even += term(Widen(a + i), Widen(b + i));
    odd += term(Widen(a + i + kStep), Widen(b + i + kStep));
  }
  double total = SumOfLanes(even + odd);
  for (; i < size; ++i) total += term(double{a[i]}, double{b[i]});
  return total;
}

// Bit i is set if lane i is at most `limit`.
uint32_t LanesAtMost(FloatVector values, float limit) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(values, _mm512_set1_ps(limit), _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(reinterpret_cast<__m256>(values <= limit));
#else
  uint32_t bits = 0;
  for (size_t i = 0; i < kLanes; ++i) bits |= static_cast<uint32_t>(values[i] <= limit) << i;
  return bits;
#endif
}

}  // namespace

double SumOfPowers(const float* a, const float* b, size_t size, double power) {
  const auto gap = [](auto x, auto y) { return x - y > y - x ? x - y : y - x; };
  if (power == 2) return SumTerms(a, b, size, [](auto x, auto y) { return (x - y) * (x - y); });
  if (power == 1) return SumTerms(a, b, size, gap);
  if (const int whole = static_cast<int>(power); whole == power) {
    return SumTerms(a, b, size, [&](auto x, auto y) {
      auto product = gap(x, y);
      for (int i = 1; i < whole; ++i) product *= gap(x, y);
      return product;
    });
  }
  double total = 0;
  for (size_t i = 0; i < size; ++i) total += PowerOf(double{a[i]} - b[i], power);
  return total;
}

double Quantise(const float* row, size_t size, int32_t* pairs, size_t step, float& unit) {
  const double squares = SumTerms(row, row, size, [](auto x, auto y) { return x * y; });
  unit = static_cast<float>(std::sqrt(squares) / kQuanta);
  const float factor = unit > 1e-30F ? 1 / unit : 0;
  const auto round = [factor](float value) {
    return static_cast<int32_t>(value * factor + std::copysign(0.5F, value));
  };
  for (size_t i = 0; i < size / 2; ++i) {
    pairs[i * step] = (round(row[2 * i]) & 0xffff) | round(row[2 * i + 1]) << 16;
  }
  if (size % 2 == 1) pairs[size / 2 * step] = round(row[size - 1]) & 0xffff;
  return squares;
}

void BoundSquaredDistances(Quantised queries, size_t rows, Quantised points, size_t count,
                           size_t pairs, float share, float* bounds) {
  const auto finish = [=](size_t q, size_t p, IntVector dots) {
    const FloatVector lengths = queries.squared_lengths[q] + LoadVector(points.squared_lengths + p);
    const FloatVector units = 2 * queries.units[q] * LoadVector(points.units + p);
    Store(share * lengths - units * ToFloats(dots), bounds + q * count + p);
  };
  SumOverPanels<kPanel>(queries.pairs, rows, pairs, points.pairs, count, Product(), finish);
}

size_t FindAtMost(const float* values, size_t begin, size_t end, float limit) {
  uint32_t wanted = ~uint32_t{0} << begin % kLanes;
  for (size_t i = begin / kLanes * kLanes; i < end; i += kLanes, wanted = ~uint32_t{0}) {
    const uint32_t found = LanesAtMost(LoadVector(values + i), limit) & wanted;
    if (found != 0) return i + std::countr_zero(found);
  }
  return end;
}

}  // namespace learnd::kernels
