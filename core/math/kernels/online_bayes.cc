#include "core/math/kernels/online_bayes.h"

#include <hwy/highway.h>
// This header needs the one above.
#include <hwy/contrib/math/math-inl.h>

namespace learnd::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<double, 16> kDoubles;
using Doubles = hn::Vec<decltype(kDoubles)>;

constexpr double kTiny = 1e-290;

Doubles Get(const double* values) { return LoadU(kDoubles, values); }
void Put(double* values, Doubles vector) { StoreU(vector, kDoubles, values); }
Doubles All(double value) { return Set(kDoubles, value); }
Doubles Logarithm(Doubles values) { return hn::Log(kDoubles, Max(values, All(kTiny))); }

struct Moments {
  Doubles weight;
  Doubles mean;
  Doubles squares;  // Weighted, about the mean.

  static Moments At(const double* first, size_t width) {
    return {Get(first + kMomentWeight * width), Get(first + kMomentMean * width),
            Get(first + kMomentSquares * width)};
  }
  // Chan's formula, which for one value is Welford's.
  void Merge(const Moments& other) {
    const Doubles total = weight + other.weight;
    const Doubles gap = other.mean - mean;
    const Doubles step = gap * (other.weight / Max(total, All(kTiny)));
    squares = MulAdd(weight * gap, step, squares + other.squares);
    mean = mean + step;
    weight = total;
  }
  Doubles Variance() const { return squares / Max(weight, All(kTiny)); }
};

}  // namespace

void AddMoments(std::span<const double> row, double weight, double* moments, double* is_binary) {
  const size_t width = row.size();
  for (size_t i = 0; i < width; i += Lanes(kDoubles)) {
    const auto missing = IsNaN(Get(&row[i]));
    const Doubles value = IfThenZeroElse(missing, Get(&row[i]));
    Moments sum = Moments::At(moments + i, width);
    sum.Merge({IfThenZeroElse(missing, All(weight)), value, All(0)});
    Put(moments + kMomentWeight * width + i, sum.weight);
    Put(moments + kMomentMean * width + i, sum.mean);
    Put(moments + kMomentSquares * width + i, sum.squares);
    Put(is_binary + i, IfThenElseZero(Or(value == All(0), value == All(1)), Get(is_binary + i)));
  }
}

void FitDensities(std::span<const double> is_binary, const double* moments,
                  std::span<const double> floors, double smoothing, double* densities) {
  const size_t width = is_binary.size();
  for (size_t i = 0; i < width; i += Lanes(kDoubles)) {
    const auto of_class = [&](size_t index) {
      return Moments::At(moments + index * kMomentPlanes * width + i, width);
    };
    Moments all{All(0), All(0), All(0)};
    for (size_t index = 0; index < floors.size(); ++index) all.Merge(of_class(index));
    const Doubles overall = all.Variance();
    const auto varies = overall > All(kTiny);
    const auto binary = Get(&is_binary[i]) > All(0);

    for (size_t index = 0; index < floors.size(); ++index) {
      const Moments own = of_class(index);
      const auto unseen = own.weight == All(0);
      const Doubles variance = Max(own.Variance(), Max(overall * All(floors[index]), All(kTiny)));
      const Doubles spread = IfThenElse(unseen, Max(overall, All(kTiny)), variance);
      Doubles offset = All(-0.5) * Logarithm(spread);
      Doubles steepness = All(0.5) / spread;
      if (!AllFalse(kDoubles, And(binary, varies))) {
        const Doubles total = own.weight + All(2 * smoothing);
        const Doubles ones = MulAdd(own.weight, own.mean, All(smoothing));
        const Doubles zeros = MulAdd(own.weight, All(1) - own.mean, All(smoothing));
        offset = IfThenElse(binary, Logarithm(zeros / total), offset);
        steepness = IfThenElse(binary, offset - Logarithm(ones / total), steepness);
      }
      double* density = densities + index * kDensityPlanes * width + i;
      Put(density + kDensityOffset * width, IfThenElseZero(varies, offset));
      Put(density + kDensitySteepness * width, IfThenElseZero(varies, steepness));
      Put(density + kDensityCentre * width,
          IfThenZeroElse(binary, IfThenElse(unseen, all.mean, own.mean)));
    }
  }
}

void AddLogDensities(std::span<const double> row, const double* is_binary, const double* densities,
                     std::span<double> scores) {
  const size_t width = row.size();
  for (double& score : scores) {
    Doubles sum = All(0);
    for (size_t i = 0; i < width; i += Lanes(kDoubles)) {
      const Doubles given = Get(&row[i]);
      const Doubles value =
          IfThenElse(Get(is_binary + i) > All(0), Min(Max(given, All(0)), All(1)), given);
      const Doubles distance = value - Get(densities + kDensityCentre * width + i);
      const Doubles fall = Get(densities + kDensitySteepness * width + i) * distance * distance;
      const Doubles density = Get(densities + kDensityOffset * width + i) - Min(fall, All(1e290));
      sum = sum + IfThenZeroElse(IsNaN(given), density);
    }
    score += GetLane(SumOfLanes(kDoubles, sum));
    densities += kDensityPlanes * width;
  }
}

}  // namespace learnd::kernels
