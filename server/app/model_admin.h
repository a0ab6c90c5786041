#pragma once

#include "server/app/access.h"
#include "server/app/app.h"
#include "server/models/split_model.h"

// The use cases that look after stored models. All may wait for the disk. A `ref` is "name",
// "name@3" or "name@alias".

namespace learnd {

// Whether a version may be added to `name`: a live head needs a policy.
absl::Status CheckNewVersion(App& app, const std::string& name, LivePolicy live);

struct ModelDetails {
  std::shared_ptr<const ServedModel> named;  // What the reference means.
  ModelRecord record;
  std::vector<VersionRecord> versions;
  std::map<std::string, uint32_t> aliases;
  std::shared_ptr<const LiveModel> live;  // Null if the record has no head.
  std::optional<Lineage> lineage;         // If a version is named.
  struct Split {
    SplitRecord record;
    std::shared_ptr<const SplitModel> loaded;  // Null unless this server has had its traffic.
  };
  std::vector<Split> splits;
};
absl::StatusOr<ModelDetails> GetModel(App& app, absl::string_view ref);

// One page, in order of name.
absl::StatusOr<std::vector<ModelSummary>> ListModels(App& app, const std::string& after);

// The model's description as JSON text.
std::string DescribeModel(const ServedModel& model, ModelState& state);

absl::StatusOr<ModelState> SetAlias(App& app, absl::string_view ref, const std::string& alias,
                                    const std::string& actor);
// Deletes what `ref` names: everything under a bare name, a version, or only an alias.
absl::Status DeleteModel(App& app, absl::string_view ref, const std::string& actor);

struct ChainStage {
  std::string model;
  std::string column;  // As which later stages read its prediction. Empty for the last.
};
// Adds a version of `name` that runs copies of the stages in turn.
absl::StatusOr<ModelState> AddChain(App& app, const Caller& caller, const std::string& name,
                                    std::vector<ChainStage> stages, LivePolicy live);

// Adds a file that ReadModelFile reads as a new version, chunk by chunk. Not thread-safe.
class ModelUpload {
 public:
  static absl::StatusOr<std::unique_ptr<ModelUpload>> Start(App& app, const std::string& name,
                                                            LivePolicy live,
                                                            const std::string& actor);
  absl::Status Add(const std::string& chunk);
  absl::StatusOr<ModelState> Finish();

 private:
  ModelUpload(App& app, std::string name, LivePolicy live, std::string actor)
      : app_(app), name_(std::move(name)), live_(live), actor_(std::move(actor)) {}

  App& app_;
  const std::string name_;
  const LivePolicy live_;
  const std::string actor_;
  std::string bytes_;
};

}  // namespace learnd
