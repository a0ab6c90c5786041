#pragma once

#include <atomic>

#include "core/model/learner.h"

namespace learnd {

// Lets the pieces of a parallel loop give up once one of them has seen that a fit is cancelled.
class Interruption {
 public:
  explicit Interruption(const FitContext& context) : context_(context) {}

  bool Happened() const {
    if (!happened_ && !context_.CheckCancelled().ok()) happened_ = true;
    return happened_;
  }
  // An error if Happened has ever been true, in which case the loop's results are incomplete.
  absl::Status status() const { return happened_ ? context_.CheckCancelled() : absl::OkStatus(); }

 private:
  const FitContext& context_;
  mutable std::atomic<bool> happened_ = false;
};

}  // namespace learnd
