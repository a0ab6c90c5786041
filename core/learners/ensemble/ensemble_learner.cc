#include "core/learners/ensemble/ensemble_learner.h"

#include "core/evaluate/outputs.h"
#include "core/model/inner_context.h"
#include "core/model/recipes.h"

namespace learnd {
namespace {

template <class T>
Buffer<T> Pick(const Buffer<T>& values, const Buffer<uint32_t>& rows) {
  if (values.empty()) return {};
  std::vector<T> picked(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) picked[i] = values[rows[i]];
  return picked;
}

class EnsembleLearner final : public Learner {
 public:
  EnsembleLearner(EnsembleKind kind, Parameters parameters, std::vector<Recipe> children,
                  Learners learners, const Catalog& catalog)
      : kind_(std::move(kind)),
        parameters_(std::move(parameters)),
        children_(std::move(children)),
        learners_(std::move(learners)),
        catalog_(catalog) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    FitResult result;
    ASSIGN_OR_RETURN(const Signature signature,
                     ChooseSignature(data, kind_.tasks, parameters_, Extent::kWhole, result.notes));
    ASSIGN_OR_RETURN(LabelledRows rows,
                     ReadLabelledRows(data, signature, parameters_, result.notes));
    result.rows = rows.table.rows();
    const Buffer<double> weights = rows.weights;
    ASSIGN_OR_RETURN(Targets targets, TakeTargets(rows, signature, parameters_));
    std::vector<NamedColumn> inputs;
    for (const NamedColumn& named : rows.table.columns()) {
      if (inputs.size() < signature.inputs.size() &&
          named.name == signature.inputs[inputs.size()].name) {
        inputs.push_back(named);
      }
    }
    const EnsembleFit fit = {
        data,
        signature,
        std::move(targets.labels),
        {Table(std::move(inputs)), std::move(targets.classes), std::move(targets.values), weights},
        parameters_,
        children_,
        catalog_,
        context};
    ASSIGN_OR_RETURN(Committee committee, kind_.fit(fit, result));
    // A child may read a column as another type, such as an ordinal one.
    Signature served = signature;
    const Schema& read = committee.members[0]->signature().inputs;
    if (std::ranges::equal(read, served.inputs, {}, &Field::name, &Field::name))
      served.inputs = read;
    result.model =
        MakeCommitteeModel(kind_.name, std::move(served), fit.labels, std::move(committee));
    return result;
  }

  // The fits that run at once, and the members that are kept.
  size_t EstimateMemory(const Dataset& data) const override {
    const size_t members =
        parameters_.Has("members") ? parameters_.Integer("members") : learners_.size();
    const size_t fits = members * (parameters_.Has("folds") ? parameters_.Integer("folds") + 1 : 1);
    size_t largest = 0;
    size_t kept = 0;
    for (const auto& learner : learners_) {
      const size_t bytes = learner->EstimateMemory(data);
      largest = std::max(largest, bytes);
      kept += std::min(bytes / 2, 4 * data.table.MemoryBytes());
    }
    const size_t outputs =
        data.table.rows() * (CountLabels(data, parameters_) + 4) * sizeof(double);
    return std::min(fits, ThreadCount()) * largest + kept * members / learners_.size() +
           outputs * (learners_.size() + 2);
  }

 private:
  const EnsembleKind kind_;
  const Parameters parameters_;
  const std::vector<Recipe> children_;
  const Learners learners_;
  const Catalog& catalog_;
};

}  // namespace

Lesson Lesson::Select(const Buffer<uint32_t>& chosen) const {
  return {inputs.Select(chosen), Pick(classes, chosen), Pick(values, chosen),
          Pick(weights, chosen)};
}

absl::StatusOr<FitResult> EnsembleFit::Fit(size_t child, const Lesson& lesson,
                                           size_t variant) const {
  Dataset own;
  if (lesson.inputs.schema() == all.inputs.schema()) {
    for (const Field& input : signature.inputs) own.use.types[input.name] = input.type;
  }
  std::vector<NamedColumn> columns(lesson.inputs.columns().begin(), lesson.inputs.columns().end());
  const auto add = [&](const std::string& role, Column column) {
    std::string name = signature.roles.contains(role) ? signature.roles.at(role).name : role;
    while (std::ranges::contains(columns, name, &NamedColumn::name)) name += "_";
    own.use.roles[role] = name;
    columns.emplace_back(name, std::move(column));
  };
  add(kTargetRole,
      labels.empty() ? Column::Numbers(lesson.values) : Column::Categories(lesson.classes, labels));
  if (!lesson.weights.empty()) add(kWeightRole, Column::Numbers(lesson.weights));
  own.table = Table(std::move(columns));

  Recipe recipe = children[child];
  HandDown("task", "auto", signature.task->name, catalog, recipe);
  constexpr uint64_t kSeeds = uint64_t{1} << 48;
  const uint64_t base = std::stoull(recipe.parameters["seed"]);
  recipe.parameters["seed"] = absl::StrCat((base + seed() * 1'000'003 + variant * 7919) % kSeeds);
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, catalog.Create(recipe));
  InnerContext member_context(context);
  absl::StatusOr<FitResult> result = learner->Fit(own, member_context);
  RETURN_IF_ERROR(WithContext("child " + Quoted(recipe.learner), result.status()));
  return result;
}

absl::StatusOr<std::vector<double>> EnsembleFit::Outputs(const Model& member, const Table& rows,
                                                         bool votes) const {
  ASSIGN_OR_RETURN(const Table table, PredictInParallel(member, rows, context));
  return OutputNumbers(table, labels, votes);
}

absl::Status EnsembleFit::ForEach(size_t count,
                                  absl::FunctionRef<absl::Status(size_t)> work) const {
  return ForEachFit(count, ThreadCount(), context, "fitting members", work);
}

void AddNotes(const FitResult& child, FitResult& result) {
  for (const std::string& note : child.notes) {
    result.notes.push_back(absl::StrCat(child.model->kind(), ": ", note));
  }
}

CatalogEntry DescribeEnsembleKind(const EnsembleKind& kind) {
  CatalogEntry entry = {.name = kind.name,
                        .summary = kind.summary,
                        .tasks = kind.tasks,
                        .has_children = true,
                        .parameters = kind.parameters,
                        .default_children = kind.default_children};
  entry.parameters.push_back(TaskParameter(kind.tasks));
  entry.parameters.push_back(ScaleParameter("For the children that leave theirs at auto."));
  entry.parameters.push_back(DegreeParameter());
  entry.parameters.back().help = "For the children that leave theirs at 1.";
  return entry;
}

absl::StatusOr<std::unique_ptr<Learner>> CreateEnsemble(EnsembleKind kind,
                                                        const Parameters& parameters,
                                                        std::vector<Recipe> children,
                                                        const Catalog& catalog) {
  const std::string context = "learner " + Quoted(kind.name);
  if (kind.check != nullptr) {
    RETURN_IF_ERROR(WithContext(context, kind.check(parameters, children.size())));
  }
  kind.tasks = PossibleTasks({kind.name, parameters.settings(), children}, catalog);
  if (kind.tasks.empty()) {
    return Invalid(context, " and its children have no task in common; all must classify, or all ",
                   "must predict numbers");
  }
  Learners learners;
  for (Recipe& child : children) {
    HandDown("scale", "auto", parameters.Text("scale"), catalog, child);
    HandDown("degree", "1", parameters.Text("degree"), catalog, child);
    ASSIGN_OR_RETURN(learners.emplace_back(), catalog.Create(child));
  }
  return std::make_unique<EnsembleLearner>(std::move(kind), parameters, std::move(children),
                                           std::move(learners), catalog);
}

}  // namespace learnd
