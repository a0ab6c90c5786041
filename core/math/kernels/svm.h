#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

// The arithmetic of a kernel machine. Unless said otherwise, a count is a multiple of kPanel.

namespace learnd::kernels {

// out[q * count + p] = the squared distance, or else the dot product, between row q of `queries`
// and point p of `panels`.
LEARND_KERNEL void CompareWithPanels(bool distances, const float* queries, size_t rows,
                                     size_t width, const float* panels, size_t count, float* out);

// x becomes exp(-gamma x).
LEARND_KERNEL void ApplyGaussian(float gamma, float* values, size_t count);
// x becomes (gamma x + offset)^degree.
LEARND_KERNEL void ApplyPolynomial(float gamma, float offset, uint32_t degree, float* values,
                                   size_t count);

// For any `size`.
LEARND_KERNEL double DotFloats(const float* a, const float* b, size_t size);

// The state of sequential minimal optimisation. Raising coefficient i lowers the objective at the
// rate residuals[i] + raising[i], and lowering it raises the objective at residuals[i] +
// lowering[i]. The offsets are infinite where a bound forbids the move.
struct SmoArrays {
  float* residuals;
  const float* raising;
  const float* lowering;
  size_t count;
};

struct Extremes {
  size_t index;   // Of the highest.
  float highest;  // Rate of raising.
  float lowest;   // Rate of lowering.
};

// residuals -= step (raised - lowered), and then finds the extreme rates.
LEARND_KERNEL Extremes StepResiduals(SmoArrays arrays, float step, const float* raised,
                                     const float* lowered);

inline constexpr float kLeastCurvature = 1e-12F;

// The coefficient whose lowering gains most when that of `best`, with the kernel row `row`, is
// raised.
LEARND_KERNEL size_t ChoosePartner(SmoArrays arrays, Extremes best, const float* row,
                                   const float* diagonal);

}  // namespace learnd::kernels
