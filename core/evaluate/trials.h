#pragma once

#include <limits>

#include "core/evaluate/validation.h"
#include "core/model/catalog.h"

// A trial fits a recipe on some rows of a data set and scores it on others. All validation and
// search is made of trials, and any server that has the data can run one.

namespace learnd {

struct Trial {
  Recipe recipe;  // Resolved.
  Split split;
};

struct TrialPlan {
  std::vector<Trial> trials;
  Strings labels;  // Of a classification: all that the data has.
  std::string positive_label;
  bool keeps_predictions = false;
  bool scores_training = false;  // On a few thousand of those rows.
  bool keeps_coefficients = false;
  // In FitContext::Seconds. A trial that has not ended by then is DEADLINE_EXCEEDED.
  double deadline = std::numeric_limits<double>::infinity();
};

struct TrialResult {
  absl::Status status;
  uint64_t training_rows = 0;
  std::vector<Metric> held_out;  // Empty if none of those rows can be scored.
  std::vector<Metric> training;
  Table predictions;         // For the held-out rows. A label that the fit never saw has 0.
  std::string coefficients;  // JSON, if the model describes any.
  std::vector<std::string> notes;
  double seconds = 0;
};

// Trials that other servers may be working on. Destroying it withdraws them. Thread-safe.
class TrialOffer {
 public:
  virtual ~TrialOffer() = default;
  // Null until a helper has finished the trial. Cheap.
  virtual const TrialResult* Find(size_t trial) const = 0;
};

class TrialHelpers {
 public:
  virtual ~TrialHelpers() = default;
  // Null if they cannot help. `plan` must outlive the offer.
  virtual std::unique_ptr<TrialOffer> Offer(const Dataset& data, const TrialPlan& plan) = 0;
};

// `data` with the roles that `recipe` takes.
Dataset DataFor(const Recipe& recipe, Dataset data);

TrialResult RunTrial(const Dataset& data, const TrialPlan& plan, size_t trial,
                     const Catalog& catalog, const FitContext& context);

// Runs them from the first on. Helpers start from the last, and nothing waits for one, so a helper
// that stops costs no time. Fails only if `context` is cancelled.
absl::StatusOr<std::vector<TrialResult>> RunTrials(const Dataset& data, const TrialPlan& plan,
                                                   const Catalog& catalog, FitContext& context,
                                                   absl::string_view stage);

// How many trials run at a time. A large data set gives one fit enough work for many threads.
size_t TrialsAtOnce(const Dataset& data);
// As Learner::EstimateMemory, for the trials of a learner that needs `fit_bytes`.
size_t EstimateTrialMemory(const Dataset& data, size_t fit_bytes);

}  // namespace learnd
