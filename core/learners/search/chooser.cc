#include "core/learners/search/chooser.h"

#include "core/evaluate/estimate.h"
#include "core/evaluate/tasks.h"
#include "core/model/recipe_text.h"
#include "core/model/trained_model.h"

namespace learnd {
namespace {

constexpr size_t kFewestRowsToTest = 25;
// A fifth of fewer rows would say too little, so each fifth is held out in turn.
constexpr size_t kFewestRowsForOneTest = 500;
constexpr size_t kTestFolds = 5;

class ChosenModel final : public Model {
 public:
  ChosenModel(std::string kind, TrainedModel chosen, std::optional<Threshold> threshold,
              std::string findings)
      : kind_(std::move(kind)),
        chosen_(std::move(chosen)),
        threshold_(std::move(threshold)),
        findings_(std::move(findings)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    TrainedModel chosen;
    ASSIGN_OR_RETURN(std::string kind, state.Text("chooser"));
    ASSIGN_OR_RETURN(chosen.recipe, LoadRecipe(state.Child("recipe")));
    ASSIGN_OR_RETURN(chosen.model, catalog.LoadModel(state.Child("model")));
    ASSIGN_OR_RETURN(std::string findings, state.Text("findings"));
    Threshold threshold;
    ASSIGN_OR_RETURN(threshold.positive_label, state.Text("positive_label"));
    ASSIGN_OR_RETURN(threshold.probability, state.Scalar<double>("threshold"));
    const bool decides = !threshold.positive_label.empty();
    const absl::StatusOr<const CatalogEntry*> entry = catalog.FindLearner(kind);
    // Writing JSON recurses, so its depth needs a bound.
    bool shallow = true;
    const auto measure = [&](int depth, Json::parse_event_t, Json&) {
      return shallow &= depth < 16;
    };
    const bool readable = Json::parse(findings, measure, /*allow_exceptions=*/false).is_object();
    if (!entry.ok() || (*entry)->load != Load || !readable || !shallow ||
        (decides && chosen.model->signature().task != &ClassificationTask())) {
      return state.Damaged("the record of its choice is impossible");
    }
    return std::make_unique<ChosenModel>(std::move(kind), std::move(chosen),
                                         decides ? std::optional(threshold) : std::nullopt,
                                         std::move(findings));
  }

  const Recipe& recipe() const { return chosen_.recipe; }
  Json Findings() const { return Json::parse(findings_); }

  absl::string_view kind() const override { return kind_; }
  const Signature& signature() const override { return chosen_.model->signature(); }
  size_t WorkPerRow() const override { return chosen_.model->WorkPerRow(); }
  size_t MemoryBytes() const override { return chosen_.model->MemoryBytes() + findings_.size(); }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    absl::StatusOr<Table> outputs = chosen_.model->Predict(rows, context);
    return outputs.ok() && threshold_ ? threshold_->Apply(*outputs) : outputs;
  }
  absl::StatusOr<Table> Sample(uint64_t first, size_t count, Random& random) const override {
    return chosen_.model->Sample(first, count, random);
  }
  Json Describe() const override {
    Json description = Findings();
    description.erase("path");
    description.update(chosen_.model->Describe());
    return description;
  }
  void Save(StateWriter& state) const override {
    state.Text("chooser", kind_);
    SaveRecipe(chosen_.recipe, state.Child("recipe"));
    SaveModel(*chosen_.model, state.Child("model"));
    state.Text("findings", findings_);
    state.Text("positive_label", threshold_.value_or(Threshold()).positive_label);
    state.Scalar("threshold", threshold_.value_or(Threshold()).probability);
  }

 private:
  const std::string kind_;
  const TrainedModel chosen_;
  const std::optional<Threshold> threshold_;
  const std::string findings_;
};

}  // namespace

CatalogEntry Chooser::Entry(std::string name, std::string summary,
                            std::vector<ParameterSpec> parameters) {
  parameters.insert(
      parameters.end(),
      {FoldsParameter(name == "auto" ? "auto" : "5"),
       HoldoutParameter(),
       SplitParameter(),
       {"test", ParameterSpec::Type::kReal, "auto",
        "The share of the rows that the choice does not see, on which its quality is reported. "
        "auto is a fifth, or under 500 rows each fifth in turn. 0 reports none.",
        0, 0.9},
       ThresholdGoal::Parameter(),
       PositiveParameter()});
  return {.name = std::move(name),
          .summary = std::move(summary),
          .tasks = {&ClassificationTask(), &RegressionTask()},
          .has_children = true,
          .parameters = std::move(parameters),
          .load = ChosenModel::Load};
}

absl::Status Chooser::CheckParameters() const {
  const std::string& goal = parameters_.Text("threshold");
  return goal.empty() ? absl::OkStatus() : ThresholdGoal::Parse(goal).status();
}

std::vector<Split> Chooser::TestSplits(const Study& study) const {
  const bool automatic = parameters_.IsAuto("test");
  const double share = automatic ? 1.0 / kTestFolds : parameters_.Real("test");
  if (share == 0 || (automatic && study.rows.size() < kFewestRowsToTest)) return {};
  if (automatic && study.rows.size() < kFewestRowsForOneTest && !study.splitter.by_time()) {
    if (auto folds = study.splitter.Folds(study.rows, kTestFolds); folds.ok())
      return *std::move(folds);
  }
  const absl::StatusOr<Split> split = study.splitter.HoldOut(study.rows, share);
  return split.ok() ? std::vector{*split} : std::vector<Split>();
}

absl::StatusOr<Chooser::Decision> Chooser::Decide(const Study& study, const RowSet& rows,
                                                  Allowance allowance) const {
  if (parameters_.Text("threshold").empty()) {
    ASSIGN_OR_RETURN(Choice choice, Choose(study, rows, allowance));
    return Decision{std::move(choice)};
  }
  if (study.labels.size() != 2) return Invalid("a threshold needs exactly two labels");
  ASSIGN_OR_RETURN(const std::vector<Split> splits, study.Splits(rows, parameters_));
  allowance.later_fits.insert(allowance.later_fits.end(), splits.size(),
                              splits[0].Training().size());
  ASSIGN_OR_RETURN(Choice choice, Choose(study, rows, allowance));
  ASSIGN_OR_RETURN(const auto results, study.RunOne(choice.recipe, splits, "choosing a threshold"));
  ASSIGN_OR_RETURN(const Tested tested, Pool(splits, results));
  ASSIGN_OR_RETURN(Threshold threshold,
                   ThresholdGoal::Parse(parameters_.Text("threshold"))->Choose(study, tested));
  return Decision{std::move(choice), std::move(threshold)};
}

absl::StatusOr<FitResult> Chooser::Fit(const Dataset& data, FitContext& context) const {
  ASSIGN_OR_RETURN(const Task* task, Study::TaskOf(own_, data, catalog_));
  ASSIGN_OR_RETURN(const Study study, Study::Open(data, *task, parameters_, catalog_, context));
  const std::vector<Split> tests = TestSplits(study);
  // After one test its choice stands. Otherwise there is a further one, from all rows.
  const size_t choices = tests.size() == 1 ? 1 : tests.size() + 1;
  const double limit = parameters_.Has("time_limit") ? parameters_.Real("time_limit") : 0;
  const double start = context.Seconds();

  Decision decision;
  std::vector<TrialResult> results;
  absl::Status untested;
  for (size_t i = 0; i < choices; ++i) {
    const bool last = i + 1 == choices;
    if (!last && !untested.ok()) continue;
    const RowSet rows = i < tests.size() ? tests[i].Training() : study.rows;
    Allowance allowance = {limit > 0 ? start + limit * (i + 1) / choices : HUGE_VAL};
    if (i < tests.size()) allowance.later_fits.push_back(rows.size());
    if (last) allowance.later_fits.push_back(study.rows.size());
    absl::StatusOr<Decision> decided = Decide(study, rows, allowance);
    if (last) {
      ASSIGN_OR_RETURN(decision, decided);
    }
    if (i == tests.size()) break;
    untested = [&]() -> absl::Status {
      RETURN_IF_ERROR(decided.status());
      ASSIGN_OR_RETURN(auto one, study.RunOne(decided->choice.recipe, {&tests[i], 1}, "testing"));
      if (decided->threshold) {
        ASSIGN_OR_RETURN(one[0].predictions, decided->threshold->Apply(one[0].predictions));
      }
      results.push_back(std::move(one[0]));
      return absl::OkStatus();
    }();
  }

  const Recipe recipe = study.Pinned(decision.choice.recipe);
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, catalog_.Create(recipe));
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(DataFor(recipe, data), context));
  Json findings = {{"chosen", RecipeText(decision.choice.recipe, catalog_)}};
  if (decision.threshold) findings["threshold"] = decision.threshold->probability;
  findings.update(decision.choice.findings);
  if (!tests.empty()) {
    const absl::StatusOr<Json> estimate =
        untested.ok() ? Estimate(study, tests, results) : untested;
    if (estimate.ok()) findings["test"] = *estimate;
    if (!estimate.ok())
      fit.notes.push_back(
          absl::StrCat("It could not be tested: ", estimate.status().message(), "."));
  } else if (parameters_.Text("test") != "0") {
    fit.notes.emplace_back("There are too few rows to test it on any.");
  }
  fit.findings = findings.dump(-1, ' ', false, Json::error_handler_t::replace);
  fit.model = std::make_unique<ChosenModel>(
      own_.learner, TrainedModel{recipe, std::move(fit.model)}, decision.threshold, fit.findings);
  return fit;
}

Recipe Untested(Recipe recipe) {
  if (recipe.parameters.contains("test")) recipe.parameters["test"] = std::string("0");
  return recipe;
}

std::optional<Recipe> ChosenRecipe(const Model& model) {
  const auto* chosen = dynamic_cast<const ChosenModel*>(&model);
  return chosen == nullptr ? std::nullopt : std::optional(chosen->recipe());
}

Json FindingsOf(const Model& model) {
  const auto* chosen = dynamic_cast<const ChosenModel*>(&model);
  return chosen == nullptr ? Json::object() : chosen->Findings();
}

}  // namespace learnd
