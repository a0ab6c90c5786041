#include "core/evaluate/analysis.h"
#include "core/evaluate/estimate.h"
#include "core/learners/search/chooser.h"
#include "core/model/recipe_text.h"

namespace learnd {

absl::StatusOr<Json> CrossValidate(const Question& question) {
  ASSIGN_OR_RETURN(const Study study, question.OpenStudy());
  const Parameters& options = question.options;
  Json findings = {{"recipe", RecipeText(question.recipe, study.catalog)},
                   {"task", study.task.name},
                   {"split", study.splitter.kind()}};
  const Recipe recipe = Untested(question.recipe);

  Split aside = {study.rows};
  if (options.Real("test") > 0) {
    ASSIGN_OR_RETURN(aside, study.splitter.HoldOut(study.rows, options.Real("test")));
  }
  const bool leaves_one_out = options.Flag("leave_one_out");
  ASSIGN_OR_RETURN(const std::vector<Split> splits, leaves_one_out
                                                        ? study.splitter.LeaveOneOut(aside.pool)
                                                        : study.Splits(aside.pool, options));
  ASSIGN_OR_RETURN(const auto results, study.RunOne(recipe, splits, "cross-validating"));
  ASSIGN_OR_RETURN(const Json estimate, Estimate(study, splits, results));
  findings.update(estimate);
  question.AddNotes(results[0].notes);
  for (size_t fold = 0; fold < splits.size() && !leaves_one_out; ++fold) {
    Json record = {{"training_rows", results[fold].training_rows},
                   {"rows", splits[fold].held_out.size()}};
    record.update(MetricsJson(results[fold].held_out));
    findings["folds"].push_back(std::move(record));
  }
  if (!aside.held_out.empty()) {
    ASSIGN_OR_RETURN(const auto tested, study.RunOne(recipe, {&aside, 1}, "testing"));
    ASSIGN_OR_RETURN(findings["test"], Estimate(study, {&aside, 1}, tested));
  }
  return findings;
}

}  // namespace learnd
