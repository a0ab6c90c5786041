#pragma once

#include "core/math/random.h"
#include "server/app/prediction.h"

namespace learnd {

// Draws synthetic rows from a generative model, about a megabyte at a time.
class Sampler {
 public:
  Sampler(std::shared_ptr<ServedModel> model, uint64_t rows, uint64_t seed)
      : model_(std::move(model)), rows_(rows), random_(seed) {}

  // Nothing once all rows are drawn.
  absl::StatusOr<std::optional<Prediction>> Next();

 private:
  const std::shared_ptr<ServedModel> model_;
  const uint64_t rows_;
  Random random_;
  uint64_t drawn_ = 0;
  size_t step_ = 1;
};

}  // namespace learnd
