#include "core/evaluate/analysis.h"

namespace learnd {
namespace {

using Subject = Analysis::Subject;
using Type = ParameterSpec::Type;

// Fits a search, for its findings alone.
absl::StatusOr<Json> Tune(const Question& question) {
  if (!question.recipe.parameters.contains(SplitParameter().name)) {
    return Invalid(
        "the recipe to tune starts with tune or auto, as in tune(space=\"k=1..30\", knn)");
  }
  ASSIGN_OR_RETURN(const auto learner, question.catalog.Create(question.recipe));
  ASSIGN_OR_RETURN(const FitResult fit, learner->Fit(question.data, question.context));
  question.AddNotes(fit.notes);
  return Json::parse(fit.findings);
}

std::vector<ParameterSpec> StudyOptions(std::vector<ParameterSpec> own) {
  own.insert(own.end(), {SplitParameter(),
                         PositiveParameter(),
                         {"seed", Type::kInteger, "0", "Decides which rows are held out."}});
  return own;
}

std::vector<Analysis> Analyses() {
  const ParameterSpec test = {"test", Type::kReal, "0", "A share of the rows to set aside first.",
                              0,      0.9};
  const ParameterSpec leave_one_out = {"leave_one_out", Type::kFlag, "false",
                                       "A fold for each row or group."};
  const ParameterSpec vary = {"vary", Type::kText, "",
                              "The validation curve's parameter and values."};
  const ParameterSpec rows = {"rows", Type::kInteger, "5", "How many rows to explain.", 0, 1000};
  return {
      {"profile", Subject::kData, {}, Profile},
      {"cv", Subject::kRecipe,
       StudyOptions({FoldsParameter("5"), HoldoutParameter(), leave_one_out, test}), CrossValidate},
      {"tune", Subject::kRecipe, {}, Tune},
      {"diagnose", Subject::kRecipe,
       StudyOptions({FoldsParameter("auto"), HoldoutParameter(), MetricParameter(), vary}),
       Diagnose},
      {"explain", Subject::kModel, StudyOptions({MetricParameter(), rows}), Explain},
      {"report", Subject::kRecipe,
       StudyOptions({FoldsParameter("auto"), HoldoutParameter(), MetricParameter()}), Report}};
}

}  // namespace

absl::StatusOr<Study> Question::OpenStudy() const {
  const Task* task = model == nullptr ? nullptr : model->signature().task;
  if (task == nullptr) {
    ASSIGN_OR_RETURN(task, Study::TaskOf(recipe, data, catalog));
  }
  return Study::Open(data, *task, options, catalog, context);
}

void Question::AddNotes(std::span<const std::string> more) const {
  constexpr size_t kMostNotes = 20;
  for (const std::string& note : more) {
    if (notes.size() < kMostNotes && !std::ranges::contains(notes, note)) notes.push_back(note);
  }
}

absl::StatusOr<const Analysis*> FindAnalysis(absl::string_view name) {
  static const std::vector<Analysis> analyses = Analyses();
  std::vector<absl::string_view> names;
  for (const Analysis& analysis : analyses) {
    if (analysis.name == name) return &analysis;
    names.push_back(analysis.name);
  }
  return Invalid("there is no analysis ", Quoted(name), "; there are ", QuotedList(names));
}

}  // namespace learnd
