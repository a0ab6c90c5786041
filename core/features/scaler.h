#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/features/encoding_options.h"
#include "core/math/kernels/columns.h"
#include "core/model/learner.h"

namespace learnd {

// Of one feature, over the rows that have it. The deviation counts the others as at the mean.
struct Spread {
  double mean = 0;
  double deviation = 0;
  double min = 0;
  double max = 0;
};

// read(begin, end, out) writes those rows at `out`, `stride` values each.
using RowReader = absl::FunctionRef<void(size_t, size_t, double*)>;

// The spread of each of the `stride` values of a row. Precise if they are near 0 beside their
// spread, so the reader should take a typical value from each. Empty weights are all 1.
absl::StatusOr<std::vector<Spread>> MeasureSpreads(size_t rows, size_t stride, RowReader read,
                                                   std::span<const double> weights,
                                                   const FitContext& context);

// Imputation and scaling in one step: x becomes (x - shift) * scale, and a gap what the mean does.
struct Scaler {
  // Changes nothing, and leaves gaps as they are.
  static Scaler Identity(size_t width);
  static absl::StatusOr<Scaler> Load(const StateReader& state, size_t width);
  void Save(StateWriter state) const;

  void Fit(size_t feature, const Spread& spread, Scale rule, bool centre);

  kernels::Scaling From(size_t feature) const {
    return {shift.data() + feature, scale.data() + feature, fill.data() + feature};
  }

  std::vector<double> shift;
  std::vector<double> scale;
  std::vector<double> fill;
};

}  // namespace learnd
