#pragma once

#include <nlohmann/json.hpp>

#include "core/evaluate/study.h"

// Questions about a data set, a recipe or a model, which are answered in JSON.

namespace learnd {

struct Question {
  const Dataset& data;
  // Resolved. Empty if the model was not fitted by one, as a chain was not.
  Recipe recipe;
  const Model* model = nullptr;
  bool model_saw_data = false;
  Parameters options;
  const Catalog& catalog;
  FitContext& context;
  std::vector<std::string>& notes;

  // For the model's task, or else the recipe's.
  absl::StatusOr<Study> OpenStudy() const;
  // Adds those that are new.
  void AddNotes(std::span<const std::string> more) const;
};

struct Analysis {
  enum class Subject : uint8_t { kData, kRecipe, kModel };

  std::string name;
  Subject subject;
  std::vector<ParameterSpec> options;
  absl::StatusOr<Json> (*answer)(const Question& question);
};

// An unknown name is an error that lists the known ones.
absl::StatusOr<const Analysis*> FindAnalysis(absl::string_view name);

absl::StatusOr<Json> Profile(const Question& question);
absl::StatusOr<Json> CrossValidate(const Question& question);
absl::StatusOr<Json> Diagnose(const Question& question);
absl::StatusOr<Json> Explain(const Question& question);
absl::StatusOr<Json> Report(const Question& question);

// The parts of those that others use.

// The metric on training and held-out rows, for more and more of the former.
absl::StatusOr<Json> LearningCurve(const Study& study, const Recipe& recipe,
                                   std::span<const Split> splits);
// How much worse the metric gets on `rows` when each input is shuffled, from the most.
absl::StatusOr<Json> PermutationImportance(const Study& study, const Model& model,
                                           const RowSet& rows);
// The metric of a chain as its stages are replaced by their true values.
absl::StatusOr<Json> CeilingAnalysis(const Study& study, const Model& chain);

}  // namespace learnd
