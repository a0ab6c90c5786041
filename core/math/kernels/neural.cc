#include "core/math/kernels/neural.h"

#include <cmath>

#include "core/math/kernels/float_functions.h"
#include "core/math/kernels/tiles.h"

namespace learnd::kernels {
namespace {

template <class Function>
void Transform(float* values, size_t size, Function function) {
  for (size_t i = 0; i < size; i += kLanes) Store(function(LoadVector(values + i), i), values + i);
}

// The running means of an idle unit would otherwise decay into denormals, which are slow.
float Flush(float value) { return std::abs(value) < 1e-30F ? 0 : value; }

}  // namespace

void MultiplyFloats(FloatMatrix a, size_t rows, size_t depth, const float* b, size_t width,
                    const float* offsets, float* out) {
  ForEachTile<kTileVectors>(0, width / kLanes, [=](size_t vector, auto vectors) {
    const size_t column = vector * kLanes;
    ForEachTile<kTileRows, 2>(0, rows, [=](size_t row, auto height) {
      SumTile<height(), decltype(vectors)::value, float>(
          {a.values + row * a.row_step, a.column_step, a.row_step}, {b + column, width}, depth,
          Product(), [=](size_t i, size_t j, FloatVector sums) {
            if (offsets != nullptr) sums += LoadVector(offsets + column + j);
            Store(sums, out + (row + i) * width + column + j);
          });
    });
  });
}

void AddScaledFloats(float factor, const float* x, float* y, size_t size) {
  Transform(y, size, [=](FloatVector sum, size_t i) { return sum + factor * LoadVector(x + i); });
}

void Activate(Activation activation, float* values, size_t size) {
  Transform(values, size, [activation](FloatVector x, size_t /*index*/) -> FloatVector {
    if (activation == Activation::kRelu) return x < 0 ? FloatVector{} : x;
    return activation == Activation::kSigmoid ? 1 / (1 + Exp(-x)) : 2 / (1 + Exp(-2 * x)) - 1;
  });
}

void MultiplyByDerivative(Activation activation, const float* outputs, float factor, float* slopes,
                          size_t size) {
  Transform(slopes, size, [=](FloatVector slope, size_t i) -> FloatVector {
    const FloatVector y = factor * LoadVector(outputs + i);
    if (activation == Activation::kRelu) return y > 0 ? slope : FloatVector{};
    return slope * (activation == Activation::kSigmoid ? y * (1 - y) : 1 - y * y);
  });
}

void DropOut(float rate, uint32_t key, float* values, size_t size) {
  const auto threshold = static_cast<uint32_t>(double{rate} * 0x1p32);
  const float factor = 1 / (1 - rate);
#pragma omp simd
  for (uint32_t i = 0; i < static_cast<uint32_t>(size); ++i) {
    uint32_t bits = (key + i) * 0x9E3779B1;
    bits = (bits ^ bits >> 16) * 0x85EBCA6B;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35;
    values[i] *= bits < threshold ? 0 : factor;
  }
}

void StepWithMomentum(WeightStep step, const float* gradients, float* velocities, float* weights,
                      size_t size) {
  for (size_t first = 0; first < size; first += kFloatPadding) {
#pragma omp simd
    for (size_t i = first; i < first + kFloatPadding; ++i) {
      velocities[i] = Flush(step.momentum * velocities[i] + gradients[i]);
      weights[i] = step.shrink * weights[i] - step.rate * velocities[i];
    }
  }
}

void StepByAdam(WeightStep step, const float* gradients, float* means, float* squares,
                float* weights, size_t size) {
  for (size_t first = 0; first < size; first += kFloatPadding) {
#pragma omp simd
    for (size_t i = first; i < first + kFloatPadding; ++i) {
      const float gradient = gradients[i];
      const float mean = Flush(means[i] + (1 - step.momentum) * (gradient - means[i]));
      const float square =
          Flush(squares[i] + (1 - kAdamSquareDecay) * (gradient * gradient - squares[i]));
      means[i] = mean;
      squares[i] = square;
      weights[i] = step.shrink * weights[i] - step.rate * mean / (std::sqrt(square) + 1e-8F);
    }
  }
}

}  // namespace learnd::kernels
