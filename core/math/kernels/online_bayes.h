#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// The number columns of naive Bayes. A row has a multiple of 16 values, NaN where missing. Moments
// and densities are, for each class, three planes as long as a row.

namespace learnd::kernels {

enum MomentPlane : uint8_t { kMomentWeight, kMomentMean, kMomentSquares, kMomentPlanes };
// The log density of x is offset - steepness * (x - centre)^2. With a centre of 0 that also
// expresses a Bernoulli distribution.
enum DensityPlane : uint8_t { kDensityOffset, kDensitySteepness, kDensityCentre, kDensityPlanes };

// Adds `row` to one class's moments. Sets `is_binary` to 0 where the value is neither 0 nor 1.
LEARND_KERNEL void AddMoments(std::span<const double> row, double weight, double* moments,
                              double* is_binary);

// A column is Bernoulli with additive `smoothing` where `is_binary` is not 0, and else Gaussian,
// with a variance in class c of at least floors[c] times that of all classes together. A class
// with no value takes the density of all classes, and a constant column says nothing.
LEARND_KERNEL void FitDensities(std::span<const double> is_binary, const double* moments,
                                std::span<const double> floors, double smoothing,
                                double* densities);

// Adds to each class's score the log density of `row`.
LEARND_KERNEL void AddLogDensities(std::span<const double> row, const double* is_binary,
                                   const double* densities, std::span<double> scores);

}  // namespace learnd::kernels
