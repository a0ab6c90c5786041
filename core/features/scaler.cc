#include "core/features/scaler.h"

#include <numeric>

#include "core/math/cancellable.h"
#include "core/math/matrix.h"

namespace learnd {

absl::StatusOr<std::vector<Spread>> MeasureSpreads(size_t rows, size_t stride, RowReader read,
                                                   std::span<const double> weights,
                                                   const FitContext& context) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Shards shards(rows, 8 * rows * stride, 5 * stride, rows * stride);
  Doubles memory(shards.count * 5 * stride);
  const auto moments_of = [&](size_t shard) -> kernels::Moments {
    double* first = &memory[shard * 5 * stride];
    return {first, first + stride, first + 2 * stride, first + 3 * stride, first + 4 * stride};
  };
  const size_t block_rows = BlockRows(stride);
  const auto measure = [&](size_t shard) -> absl::Status {
    const kernels::Moments moments = moments_of(shard);
    std::fill_n(moments.min, stride, kInfinity);
    std::fill_n(moments.max, stride, -kInfinity);
    Scratch scratch;
    for (size_t begin = shards.begin(shard); begin < shards.end(shard); begin += block_rows) {
      RETURN_IF_ERROR(context.CheckCancelled());
      const size_t count = std::min(block_rows, shards.end(shard) - begin);
      double* block = scratch.Get(count * stride);
      read(begin, begin + count, block);
      kernels::AddMoments(block, count, stride, weights.empty() ? nullptr : &weights[begin],
                          moments);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(TryInParallel(shards.count, context, measure));

  const double total_weight =
      weights.empty() ? static_cast<double>(rows) : std::reduce(weights.begin(), weights.end());
  std::vector<Spread> spreads(stride);
  for (size_t j = 0; j < stride; ++j) {
    double weight = 0;
    double sum = 0;
    double squares = 0;
    Spread spread = {.min = kInfinity, .max = -kInfinity};
    for (size_t shard = 0; shard < shards.count; ++shard) {
      const kernels::Moments moments = moments_of(shard);
      weight += moments.weight[j];
      sum += moments.sum[j];
      squares += moments.squares[j];
      spread.min = std::min(spread.min, moments.min[j]);
      spread.max = std::max(spread.max, moments.max[j]);
    }
    if (weight == 0) continue;
    spread.mean = sum / weight;
    const double variance = (squares - sum * spread.mean) / total_weight;
    // The squares of tiny values underflow.
    spread.deviation = variance > 1e-300 ? std::sqrt(variance) : (spread.max - spread.min) / 2;
    spreads[j] = spread;
  }
  return spreads;
}

Scaler Scaler::Identity(size_t width) {
  return {std::vector<double>(width, 0), std::vector<double>(width, 1),
          std::vector<double>(width, std::numeric_limits<double>::quiet_NaN())};
}

absl::StatusOr<Scaler> Scaler::Load(const StateReader& state, size_t width) {
  Scaler scaler;
  ASSIGN_OR_RETURN(scaler.shift, state.Array<double>("shift", width));
  ASSIGN_OR_RETURN(scaler.scale, state.Array<double>("scale", width));
  ASSIGN_OR_RETURN(scaler.fill, state.Array<double>("fill", width));
  if (!AllFinite(scaler.shift) || !AllFinite(scaler.scale) || !AllFinite(scaler.fill)) {
    return state.Damaged("a feature's scale is not finite");
  }
  return scaler;
}

void Scaler::Save(StateWriter state) const {
  state.Array("shift", shift);
  state.Array("scale", scale);
  state.Array("fill", fill);
}

void Scaler::Fit(size_t feature, const Spread& spread, Scale rule, bool centre) {
  double unit = rule == Scale::kRange ? spread.max - spread.min : spread.deviation;
  if (!centre && (rule == Scale::kExact || unit == 0)) unit = std::hypot(unit, spread.mean);
  double origin = spread.mean;
  if (rule == Scale::kNone || unit < 1e-300) {
    // A round origin leaves whole numbers exact.
    if (unit >= 1e-300) origin -= std::remainder(origin, std::ldexp(1, std::ilogb(unit) - 6));
    unit = 1;
  } else if (rule == Scale::kExact) {
    unit = std::ldexp(1, std::ilogb(unit) + 1);
    origin -= std::remainder(origin, unit / 64);
  }
  shift[feature] = centre ? origin : 0;
  scale[feature] = 1 / unit;
  fill[feature] = (spread.mean - shift[feature]) * scale[feature];
}

}  // namespace learnd
