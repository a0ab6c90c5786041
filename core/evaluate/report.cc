// All that the page of a report shows.

#include "core/evaluate/analysis.h"
#include "core/evaluate/curves.h"
#include "core/evaluate/estimate.h"
#include "core/evaluate/outputs.h"
#include "core/learners/search/chooser.h"
#include "core/model/recipe_text.h"

namespace learnd {
namespace {

constexpr double kTestShare = 0.25;
constexpr size_t kMostLabelsInMatrix = 60;

Json Confusion(const Metrics& metrics) {
  Json labels = Json::array();
  for (const ClassMetrics& own : metrics.classes) {
    labels.push_back({{"label", own.label},
                      {"precision", own.precision},
                      {"recall", own.recall},
                      {"f1", own.f1},
                      {"support", own.support}});
  }
  if (labels.size() > kMostLabelsInMatrix) return {{"classes", labels}};
  std::vector matrix(labels.size(), std::vector<double>(labels.size()));
  for (const ConfusionCell& cell : metrics.confusion)
    matrix[cell.actual][cell.predicted] = cell.weight;
  return {{"classes", labels}, {"confusion", matrix}};
}

absl::StatusOr<Json> Examine(const Study& given, const Model& model, const RowSet& rows) {
  Tested tested = {{rows.begin(), rows.end()}};
  Study study = given;
  ASSIGN_OR_RETURN(tested.predictions,
                   PredictInParallel(model, study.Select(rows).table, study.context));
  ASSIGN_OR_RETURN(Json findings, Estimate(study, tested));
  ASSIGN_OR_RETURN(const Metrics metrics, study.Score(tested));
  if (!study.labels.empty()) {
    findings.update(Confusion(metrics));
    study.AdoptLabels(tested.predictions);
  }
  // Rows of a single label have no curves.
  findings["curves"] = Curves(study, tested).value_or(Json::object());
  ASSIGN_OR_RETURN(findings["importance"], PermutationImportance(study, model, rows));
  return findings;
}

// The recipe beside two that need no thought, for a model that was not chosen by a search.
absl::StatusOr<Json> Comparison(const Study& study, const Recipe& recipe,
                                std::span<const Split> splits) {
  std::vector<Recipe> recipes = {study.Pinned(recipe)};
  for (const char* other : {study.labels.empty() ? "linear" : "logistic", "boosted_trees"}) {
    if (other != recipe.learner) recipes.push_back(*study.catalog.Resolve({other}));
  }
  ASSIGN_OR_RETURN(const auto results, study.Run(recipes, splits, "comparing"));
  Json::array_t lines;
  for (size_t i = 0; i < recipes.size(); ++i) {
    if (recipes[i].parameters.contains("task")) recipes[i].parameters["task"] = "auto";
    if (const absl::StatusOr<double> mean = study.Mean(results[i]); mean.ok()) {
      lines.push_back({{"recipe", RecipeText(recipes[i], study.catalog)}, {study.metric, *mean}});
    }
  }
  std::ranges::stable_sort(lines, {},
                           [&](const Json& line) { return study.AsLoss(line[study.metric]); });
  return Json(std::move(lines));
}

}  // namespace

absl::StatusOr<Json> Report(const Question& question) {
  ASSIGN_OR_RETURN(const Study study, question.OpenStudy());
  if (!study.supervised()) return Invalid("a report is for classification and regression");
  Json findings = {{"task", study.task.name},
                   {"target", study.data.use.roles.at(kTargetRole)},
                   {"metric", study.metric}};
  const Model* model = question.model;
  RowSet tested = study.rows;
  FitResult fit;
  if (model == nullptr || question.model_saw_data) {
    ASSIGN_OR_RETURN(const Split split, study.splitter.HoldOut(study.rows, kTestShare));
    const Recipe recipe = Untested(study.Pinned(question.recipe));
    ASSIGN_OR_RETURN(const auto learner, study.catalog.Create(recipe));
    ASSIGN_OR_RETURN(fit, learner->Fit(DataFor(recipe, study.Select(split.pool)), study.context));
    question.AddNotes(fit.notes);
    model = fit.model.get();
    tested = split.held_out;
  }
  findings["refitted"] = fit.model != nullptr;
  ASSIGN_OR_RETURN(findings["test"], Examine(study, *model, tested));
  if (!question.recipe.learner.empty()) {
    const Recipe recipe = ChosenRecipe(*model).value_or(question.recipe);
    RETURN_IF_ERROR(study.catalog.Resolve(recipe).status());
    const Json search = FindingsOf(*model);
    findings["recipe"] = search.value("chosen", RecipeText(recipe, study.catalog));
    ASSIGN_OR_RETURN(const std::vector<Split> splits, study.Splits(study.rows, question.options));
    ASSIGN_OR_RETURN(findings["learning_curve"], LearningCurve(study, recipe, splits));
    ASSIGN_OR_RETURN(findings["leaderboard"], search.contains("leaderboard")
                                                  ? absl::StatusOr<Json>(search["leaderboard"])
                                                  : Comparison(study, recipe, splits));
  }
  ASSIGN_OR_RETURN(findings["profile"], Profile(question));
  return findings;
}

}  // namespace learnd
