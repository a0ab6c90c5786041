#pragma once

#include "core/evaluate/paired.h"
#include "server/app/datasets.h"
#include "server/storage/splits.h"

// Trying a version against the one that an alias points at. All may wait for the disk. A
// `candidate` that is a bare name means the latest version.

namespace learnd {

struct SplitRequest {
  std::string candidate;
  std::string alias;
  double percent = 0;  // 0 ends the split.
  bool shadow = false;
  std::string actor;
};
absl::StatusOr<SplitRecord> SplitTraffic(App& app, const SplitRequest& request);

PairedLosses LossesOf(const SplitRecord& split);

struct PromotionRequest {
  std::string candidate;
  std::string alias;
  std::optional<DataSource> data;  // Without it, the late labels of the alias's split decide.
  Settings roles;
  double confidence = 0.95;
  std::string actor;
};

struct Promotion {
  bool promoted = false;
  ModelState incumbent;
  ModelState candidate;
  uint64_t rows = 0;
  std::string measure;  // What the losses are.
  double incumbent_loss = 0;
  double candidate_loss = 0;
  PairedLosses::Gain gain;
  double confidence = 0;
};

// Moves the alias if the whole interval of the candidate's gain is above 0.
absl::StatusOr<Promotion> Promote(App& app, PromotionRequest request,
                                  absl::FunctionRef<bool()> cancelled);

}  // namespace learnd
