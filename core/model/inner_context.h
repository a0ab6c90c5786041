#pragma once

#include <atomic>

#include "core/math/parallel.h"
#include "core/model/learner.h"

// Fits that are parts of a larger one.

namespace learnd {

// The larger fit reports the progress, and keeps the helpers to itself.
class InnerContext : public FitContext {
 public:
  explicit InnerContext(const FitContext& outer) : outer_(outer) {}

  absl::Status CheckCancelled() const override { return outer_.CheckCancelled(); }
  absl::StatusOr<const Model*> StoredModel(const std::string& name) const override {
    return outer_.StoredModel(name);
  }
  double Seconds() const override { return outer_.Seconds(); }

 private:
  const FitContext& outer_;
};

// Runs work(i) for each i below `count`, starting them in order and `at_once` at a time, which
// bounds the memory. Starts no more after an error, and returns the first.
inline absl::Status ForEachFit(size_t count, size_t at_once, FitContext& context,
                               absl::string_view stage,
                               absl::FunctionRef<absl::Status(size_t)> work) {
  std::vector<absl::Status> statuses(count);
  std::atomic<size_t> next = 0;
  std::atomic<size_t> done = 0;
  context.ReportProgress(stage, 0);
  ParallelFor(std::min(count, at_once), [&](size_t /*worker*/) {
    for (size_t i = 0; (i = next++) < count;) {
      statuses[i] = work(i);
      if (!statuses[i].ok()) next = count;
      context.ReportProgress(stage, static_cast<double>(++done) / count);
    }
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

}  // namespace learnd
