#include "core/learners/trees/supervised_trees.h"

#include <numeric>

#include "core/data/convert.h"
#include "core/features/supervised.h"
#include "core/math/random.h"

namespace learnd::trees {
namespace {

// Sums of whole weights and gradients must fit in 31 bits.
constexpr size_t kMostRows = 500'000'000;
// Of a mean of 1. Sums in floats stay clear of 0.
constexpr double kLeastWeight = 1e-15;

std::vector<const Task*> Tasks() { return {&ClassificationTask(), &RegressionTask()}; }

class TreeLearner final : public Learner {
 public:
  TreeLearner(TreeMethod method, Parameters parameters)
      : method_(std::move(method)), parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    context.ReportProgress("binning", 0);
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseSignature(data, Tasks(), parameters_, Extent::kWhole, result.notes));
    ASSIGN_OR_RETURN(LabelledRows rows,
                     ReadLabelledRows(data, signature, parameters_, result.notes));
    result.rows = rows.table.rows();
    if (result.rows > kMostRows)
      return Invalid("trees can learn from ", kMostRows, " rows at most");
    ASSIGN_OR_RETURN(Targets targets, TakeTargets(rows, signature, parameters_));
    for (double& weight : targets.weights) weight = std::max(weight, kLeastWeight);

    ASSIGN_OR_RETURN(const Table table, Bind(rows.table, signature.inputs));
    ASSIGN_OR_RETURN(Features features,
                     Features::Fit(table, signature.inputs, FeatureOptions::Of(parameters_),
                                   context, result.notes));
    TreeModelParts model{method_.name, std::move(signature), targets.labels, std::move(features)};
    RETURN_IF_ERROR(Grow(table, targets, context, result.notes, model));
    ASSIGN_OR_RETURN(result.model, MakeTreeModel(std::move(model)));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const FeatureOptions options = FeatureOptions::Of(parameters_);
    const size_t rows = data.table.rows();
    const bool classifies =
        parameters_.Text("task") == "auto"
            ? InferTask(data, Extent::kWhole).value_or(nullptr) != &RegressionTask()
            : parameters_.Text("task") == ClassificationTask().name;
    const size_t columns =
        options.CountFeatures(data, classifies ? ClassificationTask() : RegressionTask());
    const size_t labels = classifies ? CountLabels(data, parameters_) : 0;
    const size_t cell_bytes = options.degree > 1 ? 1 + sizeof(double) : 1;
    return rows * (columns * cell_bytes + 3 * sizeof(double)) +
           method_.estimate_memory(parameters_, rows, columns, labels);
  }

 private:
  absl::Status Grow(const Table& table, const Targets& targets, FitContext& context,
                    std::vector<std::string>& notes, TreeModelParts& model) const {
    const Interruption interruption(context);
    ASSIGN_OR_RETURN(
        const BinnedRows binned,
        BinnedRows::Of(model.features, table, parameters_.Integer("bins"), interruption));
    for (size_t feature = 0; feature < model.features.size(); ++feature) {
      if (!model.features[feature].has_levels()) continue;
      if (model.features.levels(feature).size() <= kMostLevels) continue;
      notes.push_back(
          absl::StrCat("Told apart only the commonest ", kMostLevels, " categories of ",
                       Quoted(model.signature.inputs[model.features[feature].input].name), "."));
    }
    RETURN_IF_ERROR(
        method_.grow({parameters_, targets, binned, context, interruption, notes, model}));
    return interruption.status();
  }

  const TreeMethod method_;
  const Parameters parameters_;
};

}  // namespace

TreeCollector::TreeCollector(const Training& training)
    : training_(training), tests_(training.rows.columns().size()) {
  training.model.gains.resize(training.model.features.size());
}

void TreeCollector::Add(const GrownTree& tree, absl::FunctionRef<uint32_t(uint32_t)> leaf_of) {
  std::vector<Test>& tests = training_.model.ensemble.tests;
  const auto test_of = [&](size_t index) -> uint32_t {
    const auto [column, rule, next] = tree.splits[index];
    training_.model.gains[training_.rows.columns()[column].feature] += tree.facts[index].gain;
    if (rule >= kernels::kSetRule) {
      tests.push_back(training_.rows.TestOf(column, rule, &tree.sets[rule - kernels::kSetRule]));
      return tests.size() - 1;
    }
    tests_[column].resize(kernels::kSetRule);
    uint32_t& known = tests_[column][rule];
    if (known == 0) {
      tests.push_back(training_.rows.TestOf(column, rule, nullptr));
      known = tests.size();
    }
    return known - 1;
  };
  AppendTree(
      tree, test_of, [&](uint32_t node, size_t /*depth*/) { return leaf_of(node); },
      training_.model.ensemble);
}

std::vector<uint8_t> DealFolds(const Training& training, size_t folds, uint64_t seed) {
  Random random(seed);
  const std::vector<int32_t>& classes = training.targets.classes;
  // Each label deals from a pack of its own, with a card for each fold, shuffled when it runs out.
  std::vector<std::vector<uint8_t>> packs(std::max<size_t>(training.targets.labels.size(), 1));
  std::vector<uint8_t> dealt(training.rows.rows());
  for (size_t row = 0; row < dealt.size(); ++row) {
    std::vector<uint8_t>& pack = packs[classes.empty() ? 0 : classes[row]];
    if (pack.empty()) {
      pack.resize(folds);
      std::iota(pack.begin(), pack.end(), 0);
      random.Shuffle(std::span(pack));
    }
    dealt[row] = pack.back();
    pack.pop_back();
  }
  return dealt;
}

size_t FoldsToTry(size_t rows, size_t folds) {
  constexpr size_t kRowsWanted = 4000;
  return std::min((kRowsWanted * folds + rows - 1) / rows, folds);
}

ParameterSpec TreesParameter(std::string default_value, std::string help) {
  return {.name = "trees",
          .type = ParameterSpec::Type::kInteger,
          .default_value = std::move(default_value),
          .help = std::move(help),
          .min = 1,
          .max = 100'000};
}

ParameterSpec MaxDepthParameter(std::string default_value, std::string help) {
  return {.name = "max_depth",
          .type = ParameterSpec::Type::kInteger,
          .default_value = std::move(default_value),
          .help = "The most splits on the way to a leaf; 0 means no limit." + std::move(help),
          .max = kMaxDepth};
}

ParameterSpec MaxLeavesParameter(std::string default_value, std::string help) {
  return {.name = "max_leaves",
          .type = ParameterSpec::Type::kInteger,
          .default_value = std::move(default_value),
          .help = "The most leaves in a tree, whose best splits are made first; 0 means no limit." +
                  std::move(help),
          .max = 1e9};
}

CatalogEntry DescribeTreeMethod(const TreeMethod& method) {
  CatalogEntry entry = {.name = method.name,
                        .summary = method.summary,
                        .tasks = Tasks(),
                        .parameters = method.parameters,
                        .load = LoadTreeModel};
  entry.parameters.push_back({.name = "bins",
                              .type = ParameterSpec::Type::kInteger,
                              .default_value = "255",
                              .help = "Into how many ranges a number is divided before training.",
                              .min = 2,
                              .max = kernels::kMostCuts + 1});
  entry.parameters.insert(entry.parameters.end(),
                          {TaskParameter(entry.tasks), LabelsParameter(), ClassWeightsParameter()});
  std::ranges::move(FeatureOptions::Declare(), std::back_inserter(entry.parameters));
  return entry;
}

std::unique_ptr<Learner> CreateTreeLearner(const TreeMethod& method, const Parameters& parameters) {
  return std::make_unique<TreeLearner>(method, parameters);
}

}  // namespace learnd::trees
