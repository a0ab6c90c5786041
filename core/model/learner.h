#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/model/model.h"

namespace learnd {

class TrialHelpers;

// A fit's link to whoever waits for it. The base class never cancels. Thread-safe.
class FitContext {
 public:
  virtual ~FitContext() = default;

  // CANCELLED once the fit should stop. Cheap: call it at least every 100 ms of work.
  virtual absl::Status CheckCancelled() const { return absl::OkStatus(); }
  // `fraction` of `stage` is done. Cheap enough to call on every iteration.
  virtual void ReportProgress(absl::string_view /*stage*/, double /*fraction*/) {}
  // The model that a parameter with `names_model` refers to. It outlives the fit.
  virtual absl::StatusOr<const Model*> StoredModel(const std::string& name) const {
    return Invalid("the stored model ", Quoted(name), " is not available here");
  }
  // The time that the job has taken so far. Only a fit that was given a time limit may act on it.
  virtual double Seconds() const { return 0; }
  // If not null, other servers that may run some of this fit's trials.
  virtual TrialHelpers* helpers() const { return nullptr; }
};

struct FitResult {
  std::unique_ptr<Model> model;
  size_t rows = 0;  // Rows learned from.
  // Choices made and things to know, as sentences: a column left out, a limit reached.
  std::vector<std::string> notes;
  std::string findings;  // If not empty, a JSON object: what a search tried, and how well it did.
};

// An immutable recipe for a model. Thread-safe.
class Learner {
 public:
  virtual ~Learner() = default;

  // The same data gives the same model, bit for bit, however many threads ParallelFor has.
  virtual absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const = 0;

  // Roughly the most memory that Fit would allocate, beside `data`. Much cheaper than Fit.
  virtual size_t EstimateMemory(const Dataset& data) const = 0;

  // An online model that has learned nothing. `sample`, the first rows of a stream, decides only
  // the task and how each column is read.
  virtual absl::StatusOr<FitResult> Start(const Dataset& /*sample*/) const {
    return absl::FailedPreconditionError("this learner cannot learn online");
  }
};

}  // namespace learnd
