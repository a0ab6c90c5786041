#pragma once

#include "server/app/access.h"
#include "server/app/app.h"

// The stored models that a recipe's parameters name, as for transfer learning.

namespace learnd {

// Checks that `caller` may touch it, and rewrites `ref` to the version that it now means, so that
// a job is the same whenever and wherever it runs. A live head has no version, and is taken as it
// is when the job starts.
absl::Status PinModel(App& app, const Caller& caller, std::string& ref);
// The same for each that `recipe` names. Its learners must exist.
absl::Status PinSourceModels(App& app, const Caller& caller, Recipe& recipe);

// One that stays as it is, and holds up no live head.
absl::StatusOr<TrainedModel> CopyModel(App& app, const std::string& ref);

// A job's context, which also has those models.
class SourceContext final : public FitContext {
 public:
  explicit SourceContext(FitContext& job, TrialHelpers* helpers = nullptr)
      : job_(job), helpers_(helpers) {}

  absl::Status Load(App& app, Recipe recipe);
  // Roughly what a fit needs for training them further.
  size_t EstimateMemory() const;

  absl::Status CheckCancelled() const override { return job_.CheckCancelled(); }
  void ReportProgress(absl::string_view stage, double fraction) override {
    job_.ReportProgress(stage, fraction);
  }
  absl::StatusOr<const Model*> StoredModel(const std::string& name) const override;
  double Seconds() const override { return job_.Seconds(); }
  TrialHelpers* helpers() const override { return helpers_; }

 private:
  FitContext& job_;
  TrialHelpers* const helpers_;
  std::map<std::string, TrainedModel> models_;
};

}  // namespace learnd
