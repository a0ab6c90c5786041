#include "core/math/kernels/losses.h"

#include <cmath>

#if defined(__AVX2__) && !defined(__clang__)
// glibc has vector forms of these, but declares them only under -ffast-math.
extern "C" {
__attribute__((simd("notinbranch"))) double exp(double) noexcept;
__attribute__((simd("notinbranch"))) double log1p(double) noexcept;
}
#endif

#include "core/math/loss.h"

namespace learnd::kernels {
namespace {

// For a loss of a single score. terms(row) gives the row's unweighted LossTerms.
template <class Terms>
double AddRows(const double* weights, size_t rows, double* slopes, size_t stride,
               double* curvatures, const Terms& terms) {
  const auto add = [&](const auto& weight) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (size_t r = 0; r < rows; ++r) {
      const auto [value, slope, curvature] = terms(r);
      total += weight(r) * value;
      slopes[r * stride] = weight(r) * slope;
      curvatures[r] += weight(r) * curvature;
    }
    return total;
  };
  return weights ? add([&](size_t r) { return weights[r]; }) : add([](size_t) { return 1.0; });
}

template <LossTerms (*Terms)(double, double)>
double AddBinaryRows(RowTargets targets, size_t rows, size_t outputs, double* scores,
                     double* curvatures) {
  double total = 0;
  for (size_t k = 0; k < outputs; ++k) {
    const int32_t positive = outputs == 1 ? 1 : static_cast<int32_t>(k);
    total += AddRows(targets.weights, rows, scores + k, outputs, curvatures, [=](size_t r) {
      return Terms(scores[r * outputs + k], targets.classes[r] == positive ? 1 : 0);
    });
  }
  for (size_t r = 0; r < rows; ++r) curvatures[r] /= static_cast<double>(outputs);
  return total;
}

double AddSoftmaxRows(RowTargets targets, size_t rows, size_t outputs, double* scores,
                      double* curvatures) {
  double total = 0;
  for (size_t r = 0; r < rows; ++r, scores += outputs) {
    const double weight = targets.weights ? targets.weights[r] : 1;
    const double true_score = scores[targets.classes[r]];
    total += weight * (Softmax(std::span(scores, outputs)) - true_score);
    double curvature = 0;
#pragma omp simd reduction(+ : curvature)
    for (size_t k = 0; k < outputs; ++k) {
      curvature += scores[k] * (1 - scores[k]);
      scores[k] *= weight;
    }
    scores[targets.classes[r]] -= weight;
    curvatures[r] = weight * curvature / static_cast<double>(outputs);
  }
  return total;
}

}  // namespace

[[gnu::flatten]] double ScoresToSlopes(Loss loss, RowTargets targets, size_t rows, size_t outputs,
                                       double* scores, double* curvatures) {
  std::fill_n(curvatures, rows, 0);
  if (loss == Loss::kSoftmax) return AddSoftmaxRows(targets, rows, outputs, scores, curvatures);
  if (loss == Loss::kLogistic) {
    return AddBinaryRows<LogisticLoss>(targets, rows, outputs, scores, curvatures);
  }
  if (loss == Loss::kSquaredHinge) {
    return AddBinaryRows<SquaredHingeLoss>(targets, rows, outputs, scores, curvatures);
  }
  if (loss == Loss::kSquaredExcess) {
    return AddRows(targets.weights, rows, scores, 1, curvatures,
                   [=](size_t r) { return SquaredExcessLoss(scores[r], targets.values[r]); });
  }
  return AddRows(targets.weights, rows, scores, 1, curvatures,
                 [=](size_t r) { return SquaredLoss(scores[r], targets.values[r]); });
}

}  // namespace learnd::kernels
