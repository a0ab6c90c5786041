#include "core/learners/online/point_model.h"

#include <nlohmann/json.hpp>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/learners/online/feature_layout.h"
#include "core/learners/online/labelled_updates.h"
#include "core/model/dated.h"

namespace learnd {
namespace {

constexpr size_t kScoredTogether = 264;

std::vector<const Task*> BothTasks() { return {&ClassificationTask(), &RegressionTask()}; }

// From cells to points.
struct Preprocessing {
  Encoder encoder;
  PointLayout layout;

  Points Read(const Table& bound, size_t begin, size_t end, BlockBuffer& buffer,
              PredictContext& context) const {
    return layout.Convert(encoder.Read(bound, begin, end, buffer, context));
  }
};

bool HasNumericTarget(const Signature& signature) {
  return signature.roles.at(kTargetRole).type == ColumnType::kNumber;
}

class PointModel final : public OnlineModel {
 public:
  // `factors` multiply a row's weight as training did: one for each of the first classes, and the
  // last for all other rows.
  PointModel(std::string kind, Signature signature, Preprocessing preprocessing, LabelSet labels,
             std::vector<double> factors, std::unique_ptr<PointRule> rule)
      : kind_(std::move(kind)),
        signature_(std::move(signature)),
        preprocessing_(std::move(preprocessing)),
        factors_(std::move(factors)),
        labels_(std::move(labels)),
        rule_(std::move(rule)) {}

  absl::string_view kind() const override { return kind_; }
  const Signature& signature() const override { return signature_; }
  const Preprocessing& preprocessing() const { return preprocessing_; }
  const LabelSet& labels() const { return labels_; }
  const PointRule& rule() const { return *rule_; }
  size_t WorkPerRow() const override { return rule_->WorkPerRow(); }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    if (!rule_->CanScore() || (classifies() && labels_.size() == 0)) {
      return absl::FailedPreconditionError("it has not learned a row yet");
    }
    ASSIGN_OR_RETURN(const Table table, Bind(rows, signature_.inputs));
    const size_t outputs = classifies() ? labels_.size() : 1;
    std::vector<double> values(rows.rows() * outputs);
    std::vector<Table> reasons;
    BlockBuffer buffer;
    for (size_t begin = 0; begin < rows.rows(); begin += BlockSize()) {
      const size_t end = std::min(begin + BlockSize(), rows.rows());
      const Points points = preprocessing_.Read(table, begin, end, buffer, context);
      if (const std::optional<size_t> row = points.FindOutOfRange()) {
        return OversizedRowError(table, signature_.inputs, begin + *row);
      }
      rule_->Score(points, &values[begin * outputs]);
      if (context.explain) reasons.push_back(rule_->Explain(points));
    }
    for (size_t row = 0; row < rows.rows(); ++row) {
      if (AllFinite({&values[row * outputs], outputs})) continue;
      return OversizedRowError(table, signature_.inputs, row);
    }
    Table output = classifies() ? ProbabilityRows::Whole(std::move(values), outputs).Finish(labels_)
                                : RegressionOutput(std::move(values));
    if (reasons.empty() || reasons[0].rows() == 0) return output;
    ASSIGN_OR_RETURN(const Table why, Concatenate(reasons));
    std::vector<NamedColumn> columns(output.columns().begin(), output.columns().end());
    columns.insert(columns.end(), why.columns().begin(), why.columns().end());
    return Table(std::move(columns));
  }

  // Gives the sparse coordinates, the dense ones and the role columns.
  absl::StatusOr<Table> Extract(const Table& rows) const override {
    ASSIGN_OR_RETURN(const Table table, Bind(rows, signature_.inputs));
    std::vector<float> dense(rows.rows() * DenseCells());
    SparseBuilder sparse;
    BlockBuffer buffer;
    PredictContext context;
    for (size_t begin = 0; begin < rows.rows(); begin += BlockSize()) {
      const size_t end = std::min(begin + BlockSize(), rows.rows());
      const Points points = preprocessing_.Read(table, begin, end, buffer, context);
      std::ranges::copy(points.dense(), &dense[begin * DenseCells()]);
      for (size_t row = 0; row < points.rows(); ++row) {
        const Point point = points[row];
        for (size_t e = 0; e < point.indices.size(); ++e) {
          sparse.Add(point.indices[e], point.values[e]);
        }
        sparse.EndRow();
      }
    }
    std::vector<NamedColumn> columns;
    columns.emplace_back("sparse", std::move(sparse).Finish());
    columns.emplace_back("dense", Column::Vectors(Buffer<float>(std::move(dense)), DenseCells()));
    RETURN_IF_ERROR(ExtractRoles(rows, signature_, columns));
    return Table(std::move(columns));
  }

  absl::StatusOr<UpdateResult> Update(const Table& table) override {
    const std::optional<RoleColumns> roles = FindRoles(table, 2, signature_);
    if (!roles || table.column(0).type() != ColumnType::kSparse ||
        table.column(1).type() != ColumnType::kVector || table.column(1).width() != DenseCells()) {
      return NotExtractedError();
    }
    std::vector<float> dense(DenseCells());
    const auto learn = [&](size_t row, const Target& target, std::span<double> output) {
      table.column(1).CopyNumbers(row, row + 1, dense.data(), dense.size());
      const auto [indices, values] = table.column(0).sparse(row);
      return Learn({{dense.data(), preprocessing_.layout.width()}, indices, values}, target,
                   output);
    };
    return classifies() ? UpdateClassifier(*roles, labels_, learn) : UpdateRegressor(*roles, learn);
  }

  Json Describe() const override {
    Json description = {{"task", signature_.task->name},
                        {"features", preprocessing_.encoder.shape().features()}};
    if (classifies()) description["labels"] = labels_.sorted().span();
    rule_->Describe(description);
    return description;
  }

  void Save(StateWriter& state) const override {
    SaveSignature(signature_, state.Child("signature"));
    preprocessing_.encoder.Save(state.Child("encoder"));
    preprocessing_.layout.Save(state.Child("layout"));
    labels_.Save(state.Child("labels"));
    state.Array("weight_factors", factors_);
    rule_->Save(state.Child("rule"));
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + (signature_.inputs.size() + 3 * labels_.size()) * sizeof(Field) +
           preprocessing_.encoder.MemoryBytes() + preprocessing_.layout.MemoryBytes() +
           rule_->MemoryBytes();
  }

 private:
  bool classifies() const { return signature_.task == &ClassificationTask(); }
  // A vector column cannot be empty.
  size_t DenseCells() const { return std::max<size_t>(preprocessing_.layout.width(), 1); }
  size_t BlockSize() const {
    return std::clamp<size_t>((1 << 20) / DenseCells(), 1, kScoredTogether);
  }

  absl::Status Learn(const Point& point, Target target, std::span<double> output) {
    RETURN_IF_ERROR(CheckWeight(target.weight));
    if (!point.WellFormed(preprocessing_.layout.sparse_width())) return NotExtractedError();
    absl::Status too_large = Invalid("a number is infinite or too large");
    if (!point.InRange()) return too_large;
    const Points one = Points::Of(1, point.dense.size(), [&](size_t /*row*/) { return point; });
    if (!output.empty()) rule_->Score(one, output.data());
    if (!AllFinite(output)) return too_large;
    target.weight *= factors_[std::min(target.label, factors_.size() - 1)];
    return rule_->Learn(one, target);
  }

  const std::string kind_;
  const Signature signature_;
  const Preprocessing preprocessing_;
  const std::vector<double> factors_;
  LabelSet labels_;
  const std::unique_ptr<PointRule> rule_;
};

std::vector<double> WeightFactors(std::span<const double> given, const Targets& targets) {
  const size_t rows = std::max(targets.classes.size(), targets.values.size());
  std::vector<double> factors(targets.labels.size() + 1,
                              static_cast<double>(rows) / targets.total_weight);
  for (size_t row = 0; row < targets.classes.size() && !targets.weights.empty(); ++row) {
    factors[targets.classes[row]] = targets.weights[row] / (given.empty() ? 1 : given[row]);
  }
  return factors;
}

// Sets the points of `training`. With a `source`, its preprocessing is used.
absl::StatusOr<Preprocessing> Preprocess(const Table& rows, const Schema& inputs,
                                         const EncodingOptions& options, bool unit_length,
                                         const PointModel* source, const FitContext& context,
                                         PointTraining& training) {
  ASSIGN_OR_RETURN(const Table table, Bind(rows, inputs));
  BlockBuffer buffer;
  Encoder encoder;
  if (source == nullptr) {
    ASSIGN_OR_RETURN(encoder, Encoder::Fit(table, inputs, options, training.targets.weights,
                                           context, buffer.sparse));
  } else {
    encoder = source->preprocessing().encoder;
    encoder.ReadSparse(table, buffer.sparse);
  }
  const EncodedMatrix x(encoder, table, std::move(buffer.sparse));
  PointLayout layout =
      source == nullptr ? PointLayout::Choose(x, unit_length) : source->preprocessing().layout;
  ASSIGN_OR_RETURN(training.points, layout.Convert(x, context));
  training.shape.width = layout.width();
  training.shape.sparse_width = layout.sparse_width();
  return Preprocessing{std::move(encoder), std::move(layout)};
}

// Makes the inputs of `signature` those of the stored model `name`.
absl::StatusOr<const PointModel*> TakeOverInputs(const std::string& name, const std::string& kind,
                                                 const ColumnUse& use, const FitContext& context,
                                                 Signature& signature) {
  ASSIGN_OR_RETURN(const Model* stored, context.StoredModel(name));
  const auto* source = dynamic_cast<const PointModel*>(&BehindDates(*stored));
  if (source == nullptr || source->kind() != kind) {
    return Invalid("model ", Quoted(name), " is ", Quoted(BehindDates(*stored).kind()), ", not ",
                   Quoted(kind));
  }
  signature.inputs = source->signature().inputs;
  for (const Field& input : signature.inputs) {
    const auto names_it = [&](const auto& role) { return role.second == input.name; };
    if (std::ranges::any_of(use.roles, names_it) ||
        std::ranges::contains(use.ignored, input.name)) {
      return Invalid("model ", Quoted(name), " reads column ", Quoted(input.name),
                     ", which therefore cannot be ignored or have a role");
    }
  }
  return source;
}

// The rows with no infinite number.
Table FiniteRows(const Table& table) {
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < table.rows(); ++row) {
    bool finite = true;
    for (const auto& [name, column] : table.columns()) {
      if (column.type() != ColumnType::kNumber && column.type() != ColumnType::kVector) continue;
      for (size_t e = 0; e < column.width(); ++e) finite &= !std::isinf(column.number(row, e));
    }
    if (finite) kept.push_back(row);
  }
  return kept.empty() ? table : table.Select(std::move(kept));
}

absl::StatusOr<LabelSet> FirstLabels(const Parameters& parameters, const Signature& signature,
                                     const ColumnUse& use, std::span<const std::string> labels) {
  const LabelSet::Policy policy = ChooseLabelPolicy(2, parameters, signature, use);
  if (signature.task != &ClassificationTask() && policy == LabelSet::Policy::kClosed) {
    return Invalid("the parameter \"labels\" is for classification, and the task is regression");
  }
  LabelSet set(policy, HasNumericTarget(signature), kMaxLabels);
  RETURN_IF_ERROR(set.AddInitial(labels));
  return set;
}

}  // namespace

absl::StatusOr<FitResult> PointLearner::Fit(const Dataset& data, FitContext& context) const {
  RETURN_IF_ERROR(context.CheckCancelled());
  context.ReportProgress("preparing features", 0);
  FitResult result;
  ASSIGN_OR_RETURN(Signature signature,
                   ChooseSignature(data, BothTasks(), parameters_, Extent::kWhole, result.notes));
  RETURN_IF_ERROR(encoding_.RetypeOrdinals(signature));
  const PointModel* source = nullptr;
  if (!SourceName().empty()) {
    ASSIGN_OR_RETURN(source, TakeOverInputs(SourceName(), kind_, data.use, context, signature));
  }
  ASSIGN_OR_RETURN(LabelledRows rows, ReadLabelledRows(data, signature, parameters_, result.notes));
  result.rows = rows.table.rows();
  const std::vector<double> given_weights = rows.weights;
  PointTraining training = {.kept = rows.kept, .rows_given = data.table.rows()};
  ASSIGN_OR_RETURN(training.targets, TakeTargets(rows, signature, parameters_));
  const std::vector<std::string>& names = training.targets.labels;
  training.shape = {.classifies = !names.empty(), .classes = names.size()};
  ASSIGN_OR_RETURN(LabelSet labels, FirstLabels(parameters_, signature, data.use, names));
  if (source != nullptr) {
    training.source = &source->rule();
    training.same_outputs =
        source->signature().task == signature.task && source->labels().in_order() == names;
  }
  ASSIGN_OR_RETURN(Preprocessing preprocessing,
                   Preprocess(rows.table, signature.inputs, encoding_, UsesUnitLength(), source,
                              context, training));
  ASSIGN_OR_RETURN(auto rule, FitRule(training, context, result.notes));
  result.model = std::make_unique<PointModel>(
      kind_, std::move(signature), std::move(preprocessing), std::move(labels),
      WeightFactors(given_weights, training.targets), std::move(rule));
  return result;
}

absl::StatusOr<FitResult> PointLearner::Start(const Dataset& sample) const {
  if (!SourceName().empty() || !parameters_.Text("class_weights").empty()) {
    return Invalid("a stream cannot start with ", SourceName().empty() ? "class_weights" : "from",
                   "; train the model, and then stream to it");
  }
  FitResult result;
  ASSIGN_OR_RETURN(Signature signature, ChooseSignature(sample, BothTasks(), parameters_,
                                                        Extent::kPrefix, result.notes));
  RETURN_IF_ERROR(encoding_.RetypeOrdinals(signature));
  std::vector<std::string> names = parameters_.List("labels");
  std::ranges::sort(names, LabelLess);
  ASSIGN_OR_RETURN(LabelSet labels, FirstLabels(parameters_, signature, sample.use, names));
  // A bad row is the stream's to refuse, and must not spoil the scales.
  Signature unweighted = signature;
  unweighted.roles.erase(kWeightRole);
  std::vector<std::string> unused;
  ASSIGN_OR_RETURN(LabelledRows rows, ReadLabelledRows({FiniteRows(sample.table), sample.use},
                                                       unweighted, Parameters(), unused));
  PointTraining training = {
      .shape = {.classifies = signature.task == &ClassificationTask(), .classes = labels.size()},
      .targets = {std::move(rows.values), std::move(rows.classes), std::move(rows.labels)}};
  ASSIGN_OR_RETURN(Preprocessing preprocessing,
                   Preprocess(rows.table, signature.inputs, encoding_, UsesUnitLength(), nullptr,
                              FitContext(), training));
  ASSIGN_OR_RETURN(auto rule, StartRule(training));
  result.notes.push_back(absl::StrCat("The scales, categories and words of the first ",
                                      rows.table.rows(), " rows are the model's for good."));
  result.model =
      std::make_unique<PointModel>(kind_, std::move(signature), std::move(preprocessing),
                                   std::move(labels), std::vector<double>{1}, std::move(rule));
  return result;
}

size_t PointLearner::EstimateMemory(const Dataset& data) const {
  const auto [bytes, features] = EncodedMatrix::EstimateFor(data.table, encoding_.degree);
  const size_t rows = data.table.rows();
  const size_t width = EstimatePointWidth(data.table, encoding_.degree);
  const PointShape shape = {.width = width,
                            .sparse_width = features - std::min(features, width),
                            .classes = CountLabels(data, parameters_)};
  return bytes + rows * (4 * width + 32) + EstimateRuleMemory(rows, shape);
}

CatalogEntry DescribePointLearner(std::string name, std::string summary,
                                  std::vector<ParameterSpec> parameters) {
  CatalogEntry entry = DescribeMatrixKind({.name = std::move(name),
                                           .summary = std::move(summary),
                                           .tasks = BothTasks(),
                                           .parameters = std::move(parameters)});
  entry.online = true;
  return entry;
}

absl::StatusOr<std::unique_ptr<Model>> LoadPointModel(
    std::string kind, const StateReader& state, const Catalog& catalog,
    RuleOrError (*load_rule)(const StateReader& state, PointShape shape)) {
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  if (!std::ranges::contains(BothTasks(), signature.task)) {
    return state.Damaged("its task is not its learner's");
  }
  const bool classifies = signature.task == &ClassificationTask();
  ASSIGN_OR_RETURN(Encoder encoder, Encoder::Load(state.Child("encoder"), signature.inputs));
  ASSIGN_OR_RETURN(PointLayout layout, PointLayout::Load(state.Child("layout"), encoder.shape()));
  ASSIGN_OR_RETURN(LabelSet labels,
                   LabelSet::Load(state.Child("labels"), HasNumericTarget(signature),
                                  classifies ? kMaxLabels : 0));
  ASSIGN_OR_RETURN(auto factors, state.Array<double>("weight_factors"));
  if (factors.empty() || !AllFinite(factors) || std::ranges::min(factors) < 0) {
    return state.Damaged("its weights are impossible");
  }
  ASSIGN_OR_RETURN(auto rule, load_rule(state.Child("rule"), {layout.width(), layout.sparse_width(),
                                                              classifies, labels.size()}));
  return std::make_unique<PointModel>(std::move(kind), std::move(signature),
                                      Preprocessing{std::move(encoder), std::move(layout)},
                                      std::move(labels), std::move(factors), std::move(rule));
}

}  // namespace learnd
