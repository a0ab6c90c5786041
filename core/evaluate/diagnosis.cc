// Why a recipe is no better than it is, and what to try next.

#include <numeric>

#include "absl/strings/str_format.h"
#include "core/evaluate/analysis.h"
#include "core/evaluate/estimate.h"
#include "core/evaluate/outputs.h"
#include "core/evaluate/paired.h"
#include "core/learners/search/chooser.h"
#include "core/learners/search/search_space.h"
#include "core/model/chain.h"
#include "core/model/recipe_text.h"

namespace learnd {
namespace {

constexpr std::array kSharesOfRows = {0.1, 0.2, 0.35, 0.5, 0.75, 1.0};
constexpr size_t kFewestRowsOnCurve = 10;
constexpr size_t kValuesOnCurve = 7;
constexpr size_t kBootstraps = 16;
constexpr size_t kMostRowsForVariance = 5000;
// A difference in loss matters from this share of the loss, and this one of a constant's loss.
constexpr double kMargin = 0.04;
constexpr double kMarginOfBaseline = 0.002;

absl::StatusOr<Json> BothSides(const Study& study, std::span<const TrialResult> results) {
  ASSIGN_OR_RETURN(const double held_out, study.Mean(results));
  ASSIGN_OR_RETURN(const double training, study.Mean(results, &TrialResult::training));
  return Json{{"training", training}, {"held_out", held_out}};
}

absl::StatusOr<Json> ValidationCurve(const Study& study, const Recipe& recipe,
                                     const std::string& vary, std::span<const Split> splits) {
  ASSIGN_OR_RETURN(const SearchSpace space, SearchSpace::Parse(vary, recipe, study.catalog));
  if (!vary.empty() && space.dimensions() != 1)
    return Invalid("a validation curve varies one parameter");
  Json curve = Json::array();
  // No one parameter speaks for a blend.
  if (space.dimensions() == 0 || (vary.empty() && recipe.learner == "voting")) return curve;
  const std::vector<std::string> values = space.Values(0, kValuesOnCurve);
  std::vector<Recipe> recipes(values.size(), recipe);
  for (size_t i = 0; i < values.size(); ++i) space.Set(0, values[i], recipes[i]);
  ASSIGN_OR_RETURN(const auto results,
                   study.Run(recipes, splits, "validation curve", {.scores_training = true}));
  for (size_t i = 0; i < values.size(); ++i) {
    const absl::StatusOr<Json> sides = BothSides(study, results[i]);
    if (!sides.ok()) continue;
    curve.push_back({{space.key(0), values[i]}});
    curve.back().update(*sides);
  }
  return curve;
}

// The squared distance of one row's `outputs` from its target, or from 1 for its label and 0 for
// the others.
double SquaredError(const Study& study, std::span<const double> outputs, double target) {
  double sum = 0;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const double truth = study.labels.empty() ? target : static_cast<double>(target == k);
    sum += (outputs[k] - truth) * (outputs[k] - truth);
  }
  return sum;
}

// The mean squared error of fits to bootstrap samples is that of their mean, plus their variance.
absl::StatusOr<Json> BiasAndVariance(const Study& study, const Recipe& recipe) {
  ASSIGN_OR_RETURN(const Split split, study.splitter.HoldOut(study.rows, 0.25));
  const RowSet held_out = study.splitter.Sample(split.held_out, kMostRowsForVariance);
  Random random(study.seed);
  std::vector<Split> samples;
  while (samples.size() < kBootstraps) {
    std::vector<uint32_t> drawn(split.pool.size());
    for (uint32_t& row : drawn) row = split.pool[random.Below(drawn.size())];
    std::ranges::sort(drawn);
    samples.push_back({std::move(drawn), held_out});
  }
  ASSIGN_OR_RETURN(const auto results,
                   study.Run({&recipe, 1}, samples, "bootstrap", {.keeps_predictions = true}));
  const size_t width = std::max<size_t>(study.labels.size(), 1);
  const auto mean_error = [&](std::span<const double> outputs) {
    double sum = 0;
    double weight = 0;
    for (size_t i = 0; i < held_out.size(); ++i) {
      if (std::isnan(study.targets[held_out[i]])) continue;
      weight += study.Weight(held_out[i]);
      sum += study.Weight(held_out[i]) *
             SquaredError(study, outputs.subspan(i * width, width), study.targets[held_out[i]]);
    }
    return sum / weight;
  };
  std::vector<double> mean(held_out.size() * width);
  double error = 0;
  double fits = 0;
  for (const TrialResult& result : results[0]) {
    if (!result.status.ok()) continue;  // A small sample may have only one label.
    ASSIGN_OR_RETURN(const auto outputs, OutputNumbers(result.predictions, study.labels));
    error += (mean_error(outputs) - error) / ++fits;
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += (outputs[i] - mean[i]) / fits;
  }
  if (fits < 2) return Json::object();
  const double variance = std::clamp((error - mean_error(mean)) * fits / (fits - 1), 0.0, error);
  return Json{
      {"squared_error", error}, {"bias_and_noise", error - variance}, {"variance", variance}};
}

// What other recipes achieve on the same folds. The first ignores the inputs.
struct Rival {
  std::string name;
  std::vector<double> folds;  // The task's main metric in each.
  double loss() const { return std::accumulate(folds.begin(), folds.end(), 0.0) / folds.size(); }
};

absl::StatusOr<Rival> AsRival(const Study& study, std::string name,
                              std::span<const TrialResult> results) {
  Rival rival = {std::move(name)};
  for (const TrialResult& result : results) {
    ASSIGN_OR_RETURN(rival.folds.emplace_back(), study.Mean({&result, 1}));
  }
  return rival;
}

absl::StatusOr<std::vector<Rival>> Rivals(const Study& study, std::span<const Split> splits) {
  const std::array<Recipe, 3> given = {Recipe{"tree", {{"max_leaves", "1"}}},
                                       Recipe{study.labels.empty() ? "linear" : "logistic"},
                                       Recipe{"boosted_trees"}};
  std::vector<Recipe> recipes;
  for (const Recipe& recipe : given) {
    ASSIGN_OR_RETURN(recipes.emplace_back(), study.catalog.Resolve(recipe));
  }
  ASSIGN_OR_RETURN(const auto results, study.Run(recipes, splits, "comparing"));
  std::vector<Rival> rivals;
  for (size_t i = 0; i < recipes.size(); ++i) {
    absl::StatusOr<Rival> rival =
        AsRival(study, i == 0 ? "a constant" : recipes[i].learner, results[i]);
    if (i == 0) RETURN_IF_ERROR(rival.status());
    if (rival.ok()) rivals.push_back(*std::move(rival));
  }
  return rivals;
}

bool ClearlyBetter(const Rival& better, const Rival& worse, double baseline) {
  if (worse.loss() - better.loss() <= kMargin * worse.loss() + kMarginOfBaseline * baseline)
    return false;
  PairedLosses losses;
  for (size_t i = 0; i < worse.folds.size(); ++i) losses.Add(worse.folds[i], better.folds[i]);
  const std::optional<PairedLosses::Gain> gain = losses.Compare(0.7);
  return !gain || gain->lower > 0;
}

// A recipe that falls short of a rival over-fits if it beats that rival on its own training rows
// by enough, and otherwise under-fits. `study` has the task's main metric.
absl::StatusOr<Json> Verdict(const Study& study, const Recipe& recipe,
                             std::span<const Split> splits) {
  std::vector<Split> halves;
  for (const Split& split : splits) {
    const RowSet training = split.Training();
    halves.push_back({study.splitter.Sample(training, training.size() / 2), split.held_out});
  }
  ASSIGN_OR_RETURN(const auto results,
                   study.RunOne(recipe, splits, "judging", {.scores_training = true}));
  ASSIGN_OR_RETURN(const auto on_half, study.Run({&recipe, 1}, halves, "judging"));
  ASSIGN_OR_RETURN(const Rival own, AsRival(study, recipe.learner, results));
  ASSIGN_OR_RETURN(const double training, study.Mean(results, &TrialResult::training));
  ASSIGN_OR_RETURN(const std::vector<Rival> rivals, Rivals(study, splits));
  const double baseline = rivals[0].loss();
  const Rival& best = *std::ranges::min_element(rivals, {}, &Rival::loss);
  const absl::StatusOr<Rival> half = AsRival(study, "", on_half[0]);
  const bool rows_help = half.ok() && ClearlyBetter(own, *half, baseline);
  const std::string facts =
      absl::StrFormat("Its %s is %.4g on its training rows and %.4g on others; %s gives %.4g.",
                      study.metric, training, own.loss(), best.name, best.loss());
  const auto verdict = [&](const char* word, std::vector<std::string> advice) {
    return Json{{"verdict", word}, {"reason", facts}, {"advice", advice}};
  };
  const char* about_rows = rows_help ? "More rows would help: half of them do clearly worse."
                                     : "More rows will do little: half of them do about as well.";
  if (!ClearlyBetter(best, own, baseline)) {
    if (!ClearlyBetter(own, rivals[0], baseline) && baseline > 0) {
      return verdict("no signal",
                     {"Nothing clearly beats a constant. Find features that bear on the target."});
    }
    return verdict("good fit", {about_rows, "Otherwise, more features are the likeliest gain."});
  }
  if (own.loss() - training > 2 * (training - best.loss()) && training < own.loss()) {
    return verdict("over-fitting", {"Use more regularisation, a simpler model or fewer features.",
                                    rows_help ? about_rows : "Only many more rows would cure it."});
  }
  return verdict(
      "under-fitting",
      {"Use less regularisation, a more flexible model, or more features, such as a higher degree.",
       about_rows});
}

// The recipe that a search settles on, or else the one given.
absl::StatusOr<Recipe> Settled(const Question& question) {
  if (!question.recipe.parameters.contains("test")) return question.recipe;
  if (question.model != nullptr) return ChosenRecipe(*question.model).value_or(question.recipe);
  ASSIGN_OR_RETURN(const auto learner, question.catalog.Create(Untested(question.recipe)));
  ASSIGN_OR_RETURN(const FitResult fit, learner->Fit(question.data, question.context));
  return *ChosenRecipe(*fit.model);
}

}  // namespace

absl::StatusOr<Json> LearningCurve(const Study& study, const Recipe& recipe,
                                   std::span<const Split> splits) {
  std::vector<Split> shrunk;
  for (const double share : kSharesOfRows) {
    if (share < 1 && share * splits[0].Training().size() < kFewestRowsOnCurve) continue;
    for (const Split& split : splits) {
      const RowSet training = split.Training();
      shrunk.push_back(
          {study.splitter.Sample(training, std::lround(share * training.size())), split.held_out});
    }
  }
  ASSIGN_OR_RETURN(const auto results,
                   study.Run({&recipe, 1}, shrunk, "learning curve", {.scores_training = true}));
  Json curve = Json::array();
  for (size_t first = 0; first < shrunk.size(); first += splits.size()) {
    const auto same_size = std::span(results[0]).subspan(first, splits.size());
    const absl::StatusOr<Json> sides = BothSides(study, same_size);
    if (first + splits.size() == shrunk.size()) RETURN_IF_ERROR(sides.status());
    if (!sides.ok()) continue;
    size_t rows = 0;
    for (const TrialResult& result : same_size) rows += result.training_rows;
    curve.push_back({{"rows", rows / splits.size()}});
    curve.back().update(*sides);
  }
  return curve;
}

absl::StatusOr<Json> CeilingAnalysis(const Study& study, const Model& chain) {
  const std::vector<std::string> columns = StageColumns(chain);
  Json stages = Json::array();
  double before = 0;
  for (size_t known = 0; known <= columns.size(); ++known) {
    study.context.ReportProgress("replacing stages",
                                 static_cast<double>(known) / (columns.size() + 1));
    Tested tested = {{study.rows.begin(), study.rows.end()}};
    absl::StatusOr<Table> outputs =
        PredictInParallel(*SkipStages(chain, known), study.Select(study.rows).table, study.context);
    RETURN_IF_ERROR(
        WithContext(known == 0 ? "the chain" : "the true values of a stage", outputs.status()));
    tested.predictions = *std::move(outputs);
    ASSIGN_OR_RETURN(const Metrics metrics, study.Score(tested));
    ASSIGN_OR_RETURN(const double value,
                     study.Mean(std::array{TrialResult{.held_out = metrics.values}}));
    stages.push_back({{"true_up_to", known == 0 ? Json() : Json(columns[known - 1])},
                      {"gain", known == 0 ? 0 : study.AsLoss(before) - study.AsLoss(value)}});
    stages.back().update(MetricsJson(metrics.values));
    before = value;
  }
  return stages;
}

absl::StatusOr<Json> Diagnose(const Question& question) {
  ASSIGN_OR_RETURN(const Study study, question.OpenStudy());
  if (question.recipe.learner.empty()) {
    ASSIGN_OR_RETURN(const Json ceiling, CeilingAnalysis(study, *question.model));
    return Json{{"metric", study.metric}, {"ceiling", ceiling}};
  }
  if (!study.supervised()) return Invalid("diagnose is for classification and regression");
  ASSIGN_OR_RETURN(const Recipe recipe, Settled(question));
  ASSIGN_OR_RETURN(const std::vector<Split> splits, study.Splits(study.rows, question.options));
  Json findings = {{"recipe", RecipeText(recipe, study.catalog)}};
  ASSIGN_OR_RETURN(Json varied,
                   ValidationCurve(study, recipe, question.options.Text("vary"), splits));
  Study by_loss = study;
  by_loss.metric = study.task.main_metric;
  ASSIGN_OR_RETURN(const Json verdict, Verdict(by_loss, recipe, splits));
  findings.update(verdict);
  findings["metric"] = study.metric;
  ASSIGN_OR_RETURN(findings["learning_curve"], LearningCurve(study, recipe, splits));
  findings["validation_curve"] = std::move(varied);
  ASSIGN_OR_RETURN(findings["bias_variance"], BiasAndVariance(study, recipe));
  return findings;
}

}  // namespace learnd
