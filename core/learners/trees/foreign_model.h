#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/learners/trees/tree_model.h"

// Trees that other libraries grew.

namespace learnd::trees {

absl::StatusOr<std::unique_ptr<Model>> ReadXgboost(absl::string_view json);
absl::StatusOr<std::unique_ptr<Model>> ReadLightGbm(absl::string_view text);

inline constexpr int64_t kMostForeignFeatures = 100'000;

// What a library's objective means for predictions.
struct Objective {
  absl::string_view name;
  Link link = Link::kIdentity;
  bool classifies = false;
};
absl::StatusOr<Objective> FindObjective(std::span<const Objective> supported,
                                        absl::string_view name);

// Collects a model from a file, none of whose numbers can be trusted.
class ForeignModel {
 public:
  struct Node {
    bool is_leaf = false;
    double value = 0;  // Of a leaf.
    double cover = 0;
    Test test;
    std::array<int64_t, 2> children{};
  };

  // Each feature is a column, and the feature with a column's index reads it as a plain number.
  static absl::StatusOr<ForeignModel> Start(std::span<const std::string> names, Objective objective,
                                            int64_t outputs);

  // Makes `column` a category whose codes stand for `names`.
  absl::Status NameCategories(size_t column, std::span<const std::string> names);
  // The feature that reads `column` as `kind`; or as a category if it has names, which no other
  // kind than a code may then ask for.
  absl::StatusOr<uint32_t> FeatureOf(int64_t column, Feature::Kind kind);
  // Adds the tree whose root is node 0. `read` is asked once for each node that can be reached.
  absl::Status AddTree(size_t nodes, int64_t output,
                       absl::FunctionRef<absl::StatusOr<Node>(size_t)> read);

  Ensemble& ensemble() { return ensemble_; }
  absl::StatusOr<std::unique_ptr<Model>> Finish() &&;

 private:
  Signature signature_;
  std::vector<std::string> labels_;
  std::vector<Feature> features_;
  absl::flat_hash_map<std::pair<uint32_t, Feature::Kind>, uint32_t> other_features_;
  std::vector<Levels> levels_;
  Ensemble ensemble_;
};

}  // namespace learnd::trees
