#pragma once

#include "server/app/access.h"
#include "server/app/app.h"

// The stored models that a recipe's parameters name, as for transfer learning.

namespace learnd {

// Checks that `caller` may touch each, and rewrites its name to that of the version that it now
// means, so that the job is the same whenever and wherever it runs. A live head has no version, and
// is taken as it is when the job starts. The recipe's learners must exist.
absl::Status PinSourceModels(App& app, const Caller& caller, Recipe& recipe);

// A job's context, which also has those models.
class SourceContext final : public FitContext {
 public:
  explicit SourceContext(FitContext& job) : job_(job) {}

  absl::Status Load(App& app, Recipe recipe);
  // Roughly what a fit needs for training them further.
  size_t EstimateMemory() const;

  absl::Status CheckCancelled() const override { return job_.CheckCancelled(); }
  void ReportProgress(absl::string_view stage, double fraction) override {
    job_.ReportProgress(stage, fraction);
  }
  absl::StatusOr<const Model*> StoredModel(const std::string& name) const override;

 private:
  FitContext& job_;
  std::map<std::string, TrainedModel> models_;
};

}  // namespace learnd
