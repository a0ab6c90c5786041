#pragma once

#include <nlohmann/json.hpp>

#include "core/evaluate/study.h"
#include "core/learners/search/threshold.h"

namespace learnd {

struct Choice {
  Recipe recipe;  // Resolved.
  Json findings;  // With a `leaderboard`.
};

// The time that a choice may take, together with the fits of it that follow.
struct Allowance {
  double end = HUGE_VAL;           // In FitContext::Seconds.
  std::vector<size_t> later_fits;  // The rows of each.
};

// A learner that chooses a recipe by trials, tests that way of choosing on rows that it did not
// see, and fits the choice on all rows.
class Chooser : public Learner {
 public:
  // `own` is its resolved recipe.
  Chooser(Recipe own, Parameters parameters, const Catalog& catalog)
      : own_(std::move(own)), parameters_(std::move(parameters)), catalog_(catalog) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const final;

  // An entry that has the parameters and the model of every chooser, and `parameters`.
  static CatalogEntry Entry(std::string name, std::string summary,
                            std::vector<ParameterSpec> parameters);
  // For CatalogEntry::combine.
  absl::Status CheckParameters() const;

 protected:
  const Recipe own_;
  const Parameters parameters_;
  const Catalog& catalog_;

 private:
  struct Decision {
    Choice choice;
    std::optional<Threshold> threshold;
  };

  virtual absl::StatusOr<Choice> Choose(const Study& study, const RowSet& rows,
                                        const Allowance& allowance) const = 0;
  absl::StatusOr<Decision> Decide(const Study& study, const RowSet& rows,
                                  Allowance allowance) const;
  std::vector<Split> TestSplits(const Study& study) const;
};

// The resolved `recipe`, for a caller that tests it: a chooser then sets no rows aside.
Recipe Untested(Recipe recipe);
// The recipe that `model` was fitted by, if a chooser chose it.
std::optional<Recipe> ChosenRecipe(const Model& model);
// What its search found, or an empty object.
Json FindingsOf(const Model& model);

}  // namespace learnd
