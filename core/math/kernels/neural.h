#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

// The arithmetic of a neural network. Every width and size is a multiple of kFloatPadding, and no
// result depends on how rows are cut into calls.

namespace learnd {

// The values are stored in models.
enum class Activation : uint8_t { kRelu, kSigmoid, kTanh };

namespace kernels {

inline constexpr size_t kFloatPadding = 16;

inline constexpr size_t PadFloats(size_t width) {
  return (width + kFloatPadding - 1) / kFloatPadding * kFloatPadding;
}

// Element (i, r) is values[i * row_step + r * column_step].
struct FloatMatrix {
  const float* values;
  size_t row_step;
  size_t column_step;
};

// out[i][j] = offsets[j] + the sum over r below `depth` of a(i, r) b[r][j]. The rows of b and out
// have `width` values. Null offsets are 0.
LEARND_KERNEL void MultiplyFloats(FloatMatrix a, size_t rows, size_t depth, const float* b,
                                  size_t width, const float* offsets, float* out);

// y += factor * x.
LEARND_KERNEL void AddScaledFloats(float factor, const float* x, float* y, size_t size);

LEARND_KERNEL void Activate(Activation activation, float* values, size_t size);

// Multiplies each slope by the activation's derivative where it gave `factor` times the output.
LEARND_KERNEL void MultiplyByDerivative(Activation activation, const float* outputs, float factor,
                                        float* slopes, size_t size);

// Zeroes each value with probability `rate`, and divides the others by 1 - rate. The choice for
// value i depends only on key + i.
LEARND_KERNEL void DropOut(float rate, uint32_t key, float* values, size_t size);

// Each step also multiplies the weights by `shrink`.
struct WeightStep {
  float rate;
  float shrink;
  float momentum;
};

// velocity = momentum velocity + gradient; weight -= rate velocity.
LEARND_KERNEL void StepWithMomentum(WeightStep step, const float* gradients, float* velocities,
                                    float* weights, size_t size);

inline constexpr float kAdamSquareDecay = 0.999F;

// Adam (Kingma and Ba 2015), with the corrections for its start included in the rate.
LEARND_KERNEL void StepByAdam(WeightStep step, const float* gradients, float* means, float* squares,
                              float* weights, size_t size);

}  // namespace kernels
}  // namespace learnd
