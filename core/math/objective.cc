#include "core/math/objective.h"

#include "core/math/gram.h"
#include "core/math/loss.h"

namespace learnd {

Objective::Objective(const Matrix& x, const Terms& terms, FitContext& context)
    : x_(x), terms_(terms), context_(context), curvatures_(x.rows()) {}

absl::Status Objective::Evaluate(Point& point) {
  const size_t outputs = terms_.outputs;
  const size_t count = size();
  const Pass pass = {
      .sums = count + 1, .work = EvaluationWork(), .block_rows = BlockRows(x_.shape().stride())};
  const auto add = [&](const RowBlock& block, size_t first, double* sums, Scratch& scratch) {
    double* scores = scratch.Get(block.rows * outputs);
    kernels::Multiply(block, point.w.data(), outputs, scores);
    sums[count] += kernels::ScoresToSlopes(terms_.loss, terms_.targets.From(first), block.rows,
                                           outputs, scores, &curvatures_[first]);
    kernels::AddTransposedProduct(block, scores, outputs, sums);
  };
  RETURN_IF_ERROR(SumOverBlocks(x_, pass, context_, add, point.gradient));
  const double share = 1 / static_cast<double>(x_.rows());
  for (double& sum : point.gradient) sum *= share;
  point.value = point.gradient.back() + AbsolutePenalty(point.w);
  point.gradient.pop_back();
  if (terms_.l2 == 0) return absl::OkStatus();
  ForEachPenalised([&](size_t begin, size_t end) {
    const std::span w = std::span(point.w).subspan(begin, end - begin);
    point.value += terms_.l2 / 2 * Dot(w, w);
    AddScaled(terms_.l2, w, std::span(point.gradient).subspan(begin));
  });
  return absl::OkStatus();
}

std::pair<std::span<const double>, double> Objective::CurvatureWeights() const {
  const double first = curvatures_[0];
  const bool even = std::ranges::all_of(
      curvatures_, [&](double curvature) { return std::abs(curvature - first) <= 1e-12 * first; });
  if (even) return {{}, first};
  return {curvatures_, 1};
}

absl::StatusOr<Symmetric> Objective::Curvature() {
  const auto [weights, factor] = CurvatureWeights();
  ASSIGN_OR_RETURN(Symmetric curvature, Gram(x_, weights, "", context_));
  for (double& value : curvature.values) value *= factor;
  for (size_t j = 0; j < curvature.side; ++j) {
    if (j != x_.shape().constant()) curvature(j, j) += terms_.l2;
  }
  return curvature;
}

absl::StatusOr<Doubles> Objective::CurvatureDiagonal() {
  ASSIGN_OR_RETURN(Doubles diagonal, GramDiagonal(x_, curvatures_, context_));
  for (size_t j = 0; j < diagonal.size(); ++j) {
    if (j != x_.shape().constant()) diagonal[j] += terms_.l2;
  }
  return diagonal;
}

double Objective::CurvatureBound() const {
  if (terms_.loss == Loss::kSquared) return 1;
  if (terms_.loss == Loss::kSquaredHinge || terms_.loss == Loss::kSquaredExcess) return 2;
  return terms_.loss == Loss::kLogistic ? 0.25 : 0.5;
}

size_t Objective::EvaluationWork() const {
  // Beside its two products, an entry must be fetched and a score put through the loss.
  const size_t outputs = terms_.outputs;
  return x_.rows() * (x_.shape().stride() * (2 * outputs + 8) + 40 * outputs) +
         x_.sparse_entries() * (40 + 4 * outputs);
}

size_t Objective::CurvatureWork() const { return GramWork(x_, !CurvatureWeights().first.empty()); }

double Objective::AbsolutePenalty(std::span<const double> w) const {
  if (terms_.l1 == 0) return 0;
  double sum = 0;
  ForEachPenalised([&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) sum += std::abs(w[i]);
  });
  return terms_.l1 * sum;
}

void Objective::SteepestSlope(const Point& point, Doubles& slope) const {
  slope = point.gradient;
  const double l1 = terms_.l1;
  if (l1 == 0) return;
  ForEachPenalised([&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const double w = point.w[i];
      slope[i] = w == 0 ? SoftThreshold(slope[i], l1) : slope[i] + std::copysign(l1, w);
    }
  });
}

void Objective::Shrink(double l1, double l2, std::span<double> w) const {
  if (l1 == 0 && l2 == 0) return;
  const double factor = 1 / (1 + l2);
  ForEachPenalised([&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) w[i] = SoftThreshold(w[i], l1) * factor;
  });
}

void Objective::ForEachPenalised(absl::FunctionRef<void(size_t, size_t)> work) const {
  const MatrixShape shape = x_.shape();
  for (size_t k = 0; k < terms_.outputs; ++k) {
    work(k * shape.stride(), k * shape.stride() + shape.dense);
  }
  work(terms_.outputs * shape.stride(), size());
}

}  // namespace learnd
