#pragma once

#include <atomic>
#include <vector>

#include "core/math/parallel.h"
#include "core/model/learner.h"

namespace learnd {

// ParallelFor that starts no further call once one has failed or the fit is cancelled.
inline absl::Status TryInParallel(size_t count, const FitContext& context,
                                  absl::FunctionRef<absl::Status(size_t)> body) {
  std::atomic<bool> failed = false;
  absl::Status first;
  ParallelFor(count, [&](size_t index) {
    if (failed) return;
    absl::Status status = context.CheckCancelled();
    if (status.ok()) status = body(index);
    if (!status.ok() && !failed.exchange(true)) first = status;
  });
  return first;
}

// The same for body(begin, end) over runs of `step` rows.
inline absl::Status TryInRuns(size_t rows, size_t step, const FitContext& context,
                              absl::FunctionRef<absl::Status(size_t, size_t)> body) {
  return TryInParallel((rows + step - 1) / step, context, [&](size_t run) {
    return body(run * step, std::min(rows, (run + 1) * step));
  });
}

}  // namespace learnd
