#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/model/learner.h"
#include "core/model/parameters.h"

namespace learnd {

// A learner as users name it.
struct Recipe {
  std::string learner;
  Settings parameters;
  std::vector<Recipe> children;

  bool operator==(const Recipe&) const = default;
};

class Catalog;
using Learners = std::vector<std::unique_ptr<Learner>>;

// One kind of learner or transform, and the model that it makes.
struct CatalogEntry {
  std::string name;
  std::string summary;
  std::vector<const Task*> tasks;
  bool online = false;
  bool has_children = false;
  // The catalogue adds `seed` to these.
  std::vector<ParameterSpec> parameters;
  // Null, like `combine`, for a part of other learners, which users cannot name.
  absl::StatusOr<std::unique_ptr<Learner>> (*create)(const Parameters& parameters,
                                                     Learners children) = nullptr;
  absl::StatusOr<std::unique_ptr<Model>> (*load)(const StateReader& state,
                                                 const Catalog& catalog) = nullptr;
  // In place of `create`, for a learner that varies its children's resolved recipes.
  absl::StatusOr<std::unique_ptr<Learner>> (*combine)(const Parameters& parameters,
                                                      std::vector<Recipe> children,
                                                      const Catalog& catalog) = nullptr;
  std::vector<Recipe> default_children;  // For a recipe that names none.
  // Which of its children must be able to do its task.
  enum class Doers : uint8_t { kAll, kLast, kAny } doers = Doers::kAll;
};

class Catalog {
 public:
  explicit Catalog(std::vector<CatalogEntry> entries);

  // The entries that users can name.
  std::vector<const CatalogEntry*> learners() const;
  // An unknown name is an error that lists the known ones.
  absl::StatusOr<const CatalogEntry*> FindLearner(absl::string_view name) const;

  // `recipe` checked, with every parameter present in its canonical spelling.
  absl::StatusOr<Recipe> Resolve(const Recipe& recipe) const;
  absl::StatusOr<std::unique_ptr<Learner>> Create(const Recipe& recipe) const;

  // Reads what SaveModel wrote.
  absl::StatusOr<std::unique_ptr<Model>> LoadModel(const StateReader& state) const;
  // Reads what SaveSignature wrote.
  absl::StatusOr<Signature> LoadSignature(const StateReader& state) const;

 private:
  std::vector<CatalogEntry> entries_;
};

// Each writes under `state`, which should be a child used for nothing else.
void SaveModel(const Model& model, StateWriter state);
void SaveSettings(const Settings& settings, StateWriter state);
void SaveSignature(const Signature& signature, StateWriter state);

absl::StatusOr<Settings> LoadSettings(const StateReader& state);

}  // namespace learnd
