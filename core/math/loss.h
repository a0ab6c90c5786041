#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

// Losses and links of one row, inline and free of dependencies so that kernels can vectorise them.
// A score is a model's output before the link. Each is finite for any finite score short of 1e150.

namespace learnd {

// A loss with its first and second derivatives by the score.
struct LossTerms {
  double value;
  double slope;
  double curvature;
};

// 1 / (1 + exp(-score)).
template <class T>
inline T Sigmoid(T score) {
  const T tail = std::exp(-std::abs(score));
  return (score >= 0 ? 1 : tail) / (1 + tail);
}

// Replaces scores, at least one, by probabilities, and returns log(sum of exp(score)). The softmax
// loss is that value less the true class's score; its slopes are the probabilities, less 1 for
// the true class.
template <class T>
inline T Softmax(std::span<T> scores) {
  T largest = scores[0];
  for (const T score : scores) largest = std::max(largest, score);
  for (T& score : scores) score = std::exp(score - largest);
  T sum = 0;
  for (const T score : scores) sum += score;
  const T inverse = 1 / sum;
  for (T& score : scores) score *= inverse;
  return largest + std::log(sum);
}

// (score - target)^2 / 2.
inline LossTerms SquaredLoss(double score, double target) {
  const double error = score - target;
  return {error * error / 2, error, 1};
}

// -log of the probability that Sigmoid(score) gives to `target`, which is 0 or 1.
inline LossTerms LogisticLoss(double score, double target) {
  const double tail = std::exp(-std::abs(score));
  const double likelier = 1 / (1 + tail);
  return {std::log1p(tail) + ((score >= 0 ? score : 0) - target * score),
          (score >= 0 ? likelier : tail * likelier) - target, tail * likelier * likelier};
}

// max(0, 1 - score)^2 if `target` is 1, and max(0, 1 + score)^2 if it is 0.
inline LossTerms SquaredHingeLoss(double score, double target) {
  const double sign = 2 * target - 1;
  const double shortfall = sign * score < 1 ? 1 - sign * score : 0;
  return {shortfall * shortfall, -2 * sign * shortfall, shortfall > 0 ? 2.0 : 0.0};
}

// max(0, |score - target| - 1)^2.
inline LossTerms SquaredExcessLoss(double score, double target) {
  const double error = score - target;
  const double excess = error > 1 ? error - 1 : error < -1 ? error + 1 : 0;
  return {excess * excess, 2 * excess, excess != 0 ? 2.0 : 0.0};
}

// The proximal step of an L1 penalty: `value` moved towards 0 by `amount`, stopping there.
template <class T>
inline T SoftThreshold(T value, T amount) {
  return value - std::clamp(value, -amount, amount);
}

}  // namespace learnd
