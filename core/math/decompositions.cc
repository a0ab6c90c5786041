#include "core/math/decompositions.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <numeric>

#include "core/math/interruption.h"
#include "core/math/parallel.h"
#include "core/math/random.h"

namespace learnd {
namespace {

using View = Eigen::Map<Eigen::MatrixXd>;
using ConstView = Eigen::Map<const Eigen::MatrixXd>;
using Eigen::Index;

View ViewOf(Columns& a) {
  return {a.values.data(), static_cast<Index>(a.rows), static_cast<Index>(a.count)};
}
ConstView ViewOf(const Columns& a) {
  return {a.values.data(), static_cast<Index>(a.rows), static_cast<Index>(a.count)};
}
// Read column-major, the lower triangle is an upper one.
ConstView ViewOf(const Symmetric& a) {
  return {a.values.data(), static_cast<Index>(a.side), static_cast<Index>(a.side)};
}

Columns Zeros(size_t rows, size_t count) { return {rows, count, Doubles(rows * count)}; }

// Calls work(first, count) in parallel for strips of `columns`.
void ForEachStrip(size_t columns, absl::FunctionRef<void(Index, Index)> work) {
  constexpr size_t kStrip = 64;
  ParallelFor((columns + kStrip - 1) / kStrip, [&](size_t strip) {
    work(static_cast<Index>(strip * kStrip),
         static_cast<Index>(std::min(kStrip, columns - strip * kStrip)));
  });
}

// The inverse of the transpose of the leading `side` rows of a lower triangular factor.
Columns InvertFactor(const Symmetric& factor, size_t side) {
  Columns inverse = Zeros(side, side);
  for (size_t i = 0; i < side; ++i) inverse(i, i) = 1;
  ForEachStrip(side, [&](Index first, Index count) {
    const Index end = first + count;
    ViewOf(factor).topLeftCorner(end, end).triangularView<Eigen::Upper>().solveInPlace(
        ViewOf(inverse).block(0, first, end, count));
  });
  return inverse;
}

template <class Left>
absl::StatusOr<Columns> MultiplyStrips(const Left& a, const Columns& b, const FitContext& context) {
  Columns product = Zeros(a.rows(), b.count);
  const Interruption interruption(context);
  ForEachStrip(b.count, [&](Index first, Index count) {
    if (interruption.Happened()) return;
    ViewOf(product).middleCols(first, count).noalias() = a * ViewOf(b).middleCols(first, count);
  });
  RETURN_IF_ERROR(context.CheckCancelled());
  return product;
}

}  // namespace

std::optional<Cholesky> Cholesky::Of(Symmetric a) {
  Doubles scales(a.side);
  for (size_t i = 0; i < a.side; ++i) {
    if (!(a(i, i) > 0)) return std::nullopt;
    scales[i] = 1 / std::sqrt(a(i, i));
    for (size_t j = 0; j <= i; ++j) a(i, j) = a(i, j) * scales[i] * scales[j];
  }
  Eigen::Ref<Eigen::MatrixXd> values =
      View(a.values.data(), static_cast<Index>(a.side), static_cast<Index>(a.side));
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper> in_place(values);
  if (in_place.info() != Eigen::Success || !values.diagonal().allFinite()) return std::nullopt;
  return Cholesky(std::move(a), std::move(scales));
}

void Cholesky::Solve(std::span<double> columns) const {
  const size_t size = side();
  const auto each = [&](const auto& work) {
    for (size_t first = 0; first < columns.size(); first += size) work(&columns[first]);
  };
  for (size_t i = 0; i < size; ++i) {
    const double* row = &factor_.values[i * size];
    each([&](double* x) { x[i] = (x[i] * scales_[i] - kernels::Dot(row, x, i)) / row[i]; });
  }
  for (size_t i = size; i-- > 0;) {
    const double* row = &factor_.values[i * size];
    each([&](double* x) {
      kernels::AddScaled(-x[i] / row[i], row, x, i);
      x[i] = x[i] / row[i] * scales_[i];
    });
  }
}

Columns Cholesky::Whitener() const {
  Columns whitener = InvertFactor(factor_, side());
  for (size_t j = 0; j < side(); ++j) {
    for (size_t i = 0; i <= j; ++i) whitener(i, j) *= scales_[i];
  }
  return whitener;
}

// By inverse iteration.
double Cholesky::SmallestScaledEigenvalue() const {
  Random random(0);
  Doubles x(side());
  for (double& value : x) value = random.Normal();
  double growth = std::sqrt(Dot(x, x));
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < side(); ++i) x[i] /= growth * scales_[i];
    Solve(x);
    for (size_t i = 0; i < side(); ++i) x[i] /= scales_[i];
    growth = std::sqrt(Dot(x, x));
  }
  return 1 / growth;
}

// Eigen's LDLT pivots on the diagonal as it was before elimination, which does not reveal rank.
absl::StatusOr<RankSplit> SplitByRank(const Symmetric& a, double floor, const FitContext& context) {
  constexpr double kRoundingError = 1e-13;
  const size_t side = a.side;
  std::vector<size_t> order(side);
  std::iota(order.begin(), order.end(), 0);
  Doubles left(side);  // Of each diagonal entry, above what counts as nothing.
  for (size_t i = 0; i < side; ++i) left[i] = a(i, i) * (1 - kRoundingError) - floor;
  Symmetric factor = {side, Doubles(side * side)};
  size_t rank = 0;
  for (; rank < side; ++rank) {
    RETURN_IF_ERROR(context.CheckCancelled());
    const size_t pivot =
        std::max_element(left.begin() + static_cast<Index>(rank), left.end()) - left.begin();
    if (!(left[pivot] > 0)) break;
    std::swap(order[rank], order[pivot]);
    std::swap(left[rank], left[pivot]);
    if (pivot != rank) std::swap_ranges(&factor(rank, 0), &factor(rank, rank), &factor(pivot, 0));
    const auto eliminated = [&](size_t i) {
      return a(std::max(order[i], order[rank]), std::min(order[i], order[rank])) -
             kernels::Dot(&factor(i, 0), &factor(rank, 0), rank);
    };
    factor(rank, rank) = std::sqrt(eliminated(rank));
    for (size_t i = rank + 1; i < side; ++i) {
      factor(i, rank) = eliminated(i) / factor(rank, rank);
      left[i] -= factor(i, rank) * factor(i, rank);
    }
  }

  const Columns inverse = InvertFactor(factor, rank);
  RankSplit split = {Zeros(side, rank), Zeros(side, side - rank)};
  for (size_t j = 0; j < rank; ++j) {
    for (size_t i = 0; i <= j; ++i) split.whitener(order[i], j) = inverse(i, j);
  }
  Columns dependent = Zeros(rank, side - rank);
  for (size_t j = rank; j < side; ++j) {
    for (size_t i = 0; i < rank; ++i) dependent(i, j - rank) = -factor(j, i);
  }
  ASSIGN_OR_RETURN(split.null, Product(split.whitener, dependent, context));
  for (size_t j = rank; j < side; ++j) split.null(order[j], j - rank) = 1;
  return split;
}

absl::StatusOr<Columns> Product(const Columns& a, const Columns& b, const FitContext& context) {
  return MultiplyStrips(ViewOf(a), b, context);
}

absl::StatusOr<Columns> TransposedProduct(const Columns& a, const Columns& b,
                                          const FitContext& context) {
  return MultiplyStrips(ViewOf(a).transpose(), b, context);
}

}  // namespace learnd
