#include "core/features/running_scaler.h"

#include <algorithm>
#include <cmath>

namespace learnd {
namespace {

using enum kernels::ScalerPlane;

constexpr double kNever = 1e300;
constexpr double kLongestBlock = 4096;
constexpr double kBlockGrowth = 1.5;
// Revisions from shorter blocks are mostly noise, to which a model should not be adjusted.
constexpr double kSettledBlock = 32;
constexpr double kSmallestSpread = 1e-150;

}  // namespace

struct RunningScaler::Summary {
  double mean;
  double variance;
  double low;
  double high;
};

RunningScaler::RunningScaler(Spread spread, size_t columns, size_t width)
    : spread_(spread), columns_(columns), width_(width), planes_(kPlanes * width) {
  for (size_t column = 0; column < width; ++column) {
    if (column < columns && spread != Spread::kNone) {
      StartBlock(column, 0, 0, 1);
    } else {
      StartBlock(column, column == columns ? -1 : 0, 1, kNever);
    }
  }
}

void RunningScaler::StartBlock(size_t column, double centre, double spread, double length) {
  at(kCentre, column) = centre;
  at(kSpread, column) = spread;
  at(kInverseSpread, column) = spread > 0 ? 1 / spread : 0;
  at(kRadius, column) = spread > 0 ? kReach * spread : kNever;
  at(kBlockCount, column) = at(kBlockSum, column) = at(kBlockSquares, column) = 0;
  at(kBlockLow, column) = kNever;
  at(kBlockHigh, column) = -kNever;
  at(kDueCount, column) = length;
  // A block ends early if its values are far wider than expected, or are the first to vary.
  at(kDueSquares, column) = 4 * length * spread * spread;
}

// Returns the summary of this block together with the last.
RunningScaler::Summary RunningScaler::EndBlock(size_t column) {
  const double count = at(kBlockCount, column);
  const double offset = at(kBlockSum, column) / count;
  const Summary block{at(kCentre, column) + offset,
                      std::max(0.0, at(kBlockSquares, column) / count - offset * offset),
                      at(kBlockLow, column), at(kBlockHigh, column)};
  const Summary last{std::exchange(at(kLastMean, column), block.mean),
                     std::exchange(at(kLastVariance, column), block.variance),
                     std::exchange(at(kLastLow, column), block.low),
                     std::exchange(at(kLastHigh, column), block.high)};
  const double last_count = std::exchange(at(kLastCount, column), count);
  if (last_count == 0) return block;
  const double share = last_count / (last_count + count);
  const double gap = last.mean - block.mean;
  return {block.mean + share * gap,
          (1 - share) * (block.variance + share * gap * gap) + share * last.variance,
          std::min(block.low, last.low), std::max(block.high, last.high)};
}

void RunningScaler::ReviseColumn(size_t column) {
  const double old_centre = at(kCentre, column);
  const double old_spread = at(kSpread, column);
  const double length = at(kDueCount, column);
  const bool settled = old_spread > 0 && length >= kSettledBlock;
  const double edge = (kReach - 1) * old_spread;
  if (settled && at(kBlockCount, column) >= kSettledBlock / 2 &&
      at(kBlockSquares, column) > at(kBlockCount, column) * edge * edge) {
    // Most values were out of reach: the column has moved, and is measured anew.
    at(kLastCount, column) = 0;
    StartBlock(column, at(kBlockSum, column) > 0 ? at(kBlockHigh, column) : at(kBlockLow, column),
               0, 1);
    return;
  }

  const Summary recent = EndBlock(column);
  const double range = recent.high - recent.low;
  const double centre = std::min(std::max(recent.mean, recent.low), recent.high);
  double spread = old_spread;
  double next_length = std::min(std::ceil(length * kBlockGrowth), kLongestBlock);
  if (range > kSmallestSpread && old_spread == 0) {
    spread = range;
    next_length = 2;
  } else if (range > kSmallestSpread && spread_ == Spread::kRange) {
    spread = range;
  } else if (range > kSmallestSpread) {
    // The floor keeps rare values within reach; otherwise each revision would shrink them more.
    const double farthest = std::max(recent.high - centre, centre - recent.low);
    spread = std::max(std::min(std::sqrt(recent.variance), range / 2), farthest / (kReach - 1));
  }
  if (settled) {
    // A new spread can mean adjusting every weight of a model, so small changes are skipped.
    if (spread > 0.8 * old_spread && spread < 1.25 * old_spread) spread = old_spread;
    revisions_.push_back({column, (centre - old_centre) / old_spread, spread / old_spread});
  }
  StartBlock(column, centre, spread, next_length);
}

std::span<const RunningScaler::Revision> RunningScaler::Revise() {
  revisions_.clear();
  for (size_t column = 0; column < columns_; ++column) {
    if (at(kBlockCount, column) >= at(kDueCount, column) ||
        at(kBlockSquares, column) > at(kDueSquares, column)) {
      ReviseColumn(column);
    }
  }
  return revisions_;
}

absl::Status RunningScaler::Load(absl::string_view name, const StateReader& state) {
  ASSIGN_OR_RETURN(const auto planes, state.Array<double>(name, planes_.size()));
  planes_.assign(planes.begin(), planes.end());
  return absl::OkStatus();
}

}  // namespace learnd
