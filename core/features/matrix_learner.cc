#include "core/features/matrix_learner.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/features/supervised.h"

namespace learnd {
namespace {

class MatrixModel final : public Model {
 public:
  MatrixModel(std::string kind, Signature signature, Strings labels, Encoder encoder,
              std::unique_ptr<MatrixPredictor> predictor)
      : kind_(std::move(kind)),
        signature_(std::move(signature)),
        labels_(std::move(labels)),
        encoder_(std::move(encoder)),
        predictor_(std::move(predictor)) {}

  absl::string_view kind() const override { return kind_; }
  const Signature& signature() const override { return signature_; }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Table table, Bind(rows, signature_.inputs));
    const size_t count = rows.rows();
    const size_t outputs = std::max<size_t>(labels_.size(), 1);
    const std::optional<double> factor =
        context.interval == 0 ? std::nullopt : predictor_->IntervalFactor(context.interval);
    std::vector<double> values(count * outputs);
    std::vector<double> deviations(factor ? count : 0);
    const size_t block_rows = BlockRows(encoder_.shape().stride());
    BlockBuffer buffer;
    for (size_t begin = 0; begin < count; begin += block_rows) {
      const size_t end = std::min(begin + block_rows, count);
      const RowBlock block = encoder_.Read(table, begin, end, buffer, context);
      predictor_->Predict(block, &values[begin * outputs]);
      if (factor) predictor_->Deviations(block, &deviations[begin]);
    }
    for (size_t row = 0; row < count; ++row) {
      if (!AllFinite({&values[row * outputs], outputs}) ||
          (factor && !std::isfinite(deviations[row]))) {
        return OversizedRowError(table, signature_.inputs, row);
      }
    }
    if (!labels_.empty()) return Classify(std::move(values));
    return Regress(std::move(values), factor, deviations);
  }

  size_t WorkPerRow() const override { return predictor_->WorkPerRow(); }

  Json Describe() const override {
    return predictor_->Describe({encoder_, signature_.inputs, labels_.span()});
  }

  void Save(StateWriter& state) const override {
    SaveSignature(signature_, state.Child("signature"));
    state.Texts("labels", labels_.span());
    encoder_.Save(state.Child("encoder"));
    StateWriter predictor = state.Child("predictor");
    predictor_->Save(predictor);
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + signature_.inputs.size() * sizeof(Field) +
           labels_.size() * sizeof(std::string) + encoder_.MemoryBytes() +
           predictor_->MemoryBytes();
  }

 private:
  Table Classify(std::vector<double> probabilities) const {
    std::vector<int32_t> classes(probabilities.size() / labels_.size());
    for (size_t row = 0; row < classes.size(); ++row) {
      classes[row] = predictor_->Decide({&probabilities[row * labels_.size()], labels_.size()});
    }
    return ClassificationOutput(std::move(classes), std::move(probabilities), labels_);
  }

  static Table Regress(std::vector<double> values, std::optional<double> factor,
                       std::span<const double> deviations) {
    const Buffer<double> predictions(std::move(values));
    std::vector<NamedColumn> columns;
    columns.emplace_back(kPredictionColumn, Column::Numbers(predictions));
    const auto add_bound = [&](const char* name, double multiple) {
      std::vector<double> bound(predictions.begin(), predictions.end());
      for (size_t row = 0; row < bound.size(); ++row) bound[row] += multiple * deviations[row];
      columns.emplace_back(name, Column::Numbers(Buffer<double>(std::move(bound))));
    };
    if (factor) {
      add_bound("lower", -*factor);
      add_bound("upper", *factor);
    }
    return Table(std::move(columns));
  }

  const std::string kind_;
  const Signature signature_;
  const Strings labels_;
  const Encoder encoder_;
  const std::unique_ptr<MatrixPredictor> predictor_;
};

struct ClassWeights {
  bool balanced = false;
  std::map<std::string, double> by_label;

  static absl::StatusOr<ClassWeights> Parse(const Parameters& parameters) {
    ClassWeights weights;
    if (!parameters.Has("class_weights")) return weights;
    weights.balanced = parameters.Text("class_weights") == "balanced";
    if (weights.balanced) return weights;
    ASSIGN_OR_RETURN(weights.by_label, parameters.NamedNumbers("class_weights"));
    return weights;
  }

  absl::Status Apply(Targets& targets) const {
    if (!balanced && by_label.empty()) return absl::OkStatus();
    targets.weights.resize(targets.classes.size(), 1);
    std::vector<double> factors(targets.labels.size(), 1);
    for (const auto& [label, factor] : by_label) {
      const size_t k = std::ranges::find(targets.labels, label) - targets.labels.begin();
      if (k == factors.size()) {
        return Invalid("parameter \"class_weights\" names ", Quoted(label), ", but the labels are ",
                       QuotedList(targets.labels));
      }
      factors[k] = factor;
    }
    if (balanced) {
      std::vector<double> totals(factors.size());
      for (size_t row = 0; row < targets.classes.size(); ++row) {
        totals[targets.classes[row]] += targets.weights[row];
      }
      const double share = std::reduce(totals.begin(), totals.end()) / totals.size();
      for (size_t k = 0; k < totals.size(); ++k) factors[k] = share / totals[k];
    }
    for (size_t row = 0; row < targets.classes.size(); ++row) {
      targets.weights[row] *= factors[targets.classes[row]];
    }
    return absl::OkStatus();
  }
};

absl::Status NormaliseWeights(size_t rows, Targets& targets) {
  targets.total_weight = static_cast<double>(rows);
  if (targets.weights.empty()) return absl::OkStatus();
  targets.total_weight = std::reduce(targets.weights.begin(), targets.weights.end());
  const double mean = targets.total_weight / static_cast<double>(rows);
  if (!std::isnormal(mean)) {
    return Invalid("the weights add up to ", FormatNumber(targets.total_weight), "; rescale them");
  }
  for (double& weight : targets.weights) weight /= mean;
  return absl::OkStatus();
}

absl::Status CheckTargets(const Signature& signature, const Targets& targets) {
  const std::string target = "the target " + Quoted(signature.roles.at(kTargetRole).name);
  if (targets.labels.size() == 1) {
    return Invalid(target, " has only the label ", Quoted(targets.labels[0]),
                   "; a classifier needs rows of at least two");
  }
  for (const double value : targets.values) {
    if (std::abs(value) > kMaxMagnitude) {
      return Invalid(target, " has ", FormatNumber(value), ", which is beyond 1e100; rescale it");
    }
  }
  return absl::OkStatus();
}

class MatrixAdapter final : public Learner {
 public:
  MatrixAdapter(MatrixKind kind, Parameters parameters, EncodingOptions encoding,
                std::unique_ptr<MatrixLearner> learner)
      : kind_(std::move(kind)),
        parameters_(std::move(parameters)),
        encoding_(std::move(encoding)),
        learner_(std::move(learner)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    context.ReportProgress("preparing features", 0);
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseSignature(data, kind_.tasks, parameters_, Extent::kWhole, result.notes));
    RETURN_IF_ERROR(encoding_.RetypeOrdinals(signature));
    ASSIGN_OR_RETURN(LabelledRows rows,
                     ReadLabelledRows(data, signature, parameters_, result.notes));
    result.rows = rows.table.rows();
    ASSIGN_OR_RETURN(Targets targets, TakeTargets(rows, signature, parameters_));

    ASSIGN_OR_RETURN(const Table table, Bind(rows.table, signature.inputs));
    SparseRows sparse_rows;
    ASSIGN_OR_RETURN(Encoder encoder, Encoder::Fit(table, signature.inputs, encoding_,
                                                   targets.weights, context, sparse_rows));
    ASSIGN_OR_RETURN(std::unique_ptr<MatrixPredictor> predictor,
                     learner_->Fit(EncodedMatrix(encoder, table, std::move(sparse_rows)), targets,
                                   context, result.notes));
    result.model =
        std::make_unique<MatrixModel>(kind_.name, std::move(signature), std::move(targets.labels),
                                      std::move(encoder), std::move(predictor));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const auto [bytes, features] = EncodedMatrix::EstimateFor(data.table, encoding_.degree);
    const bool classifies = std::ranges::contains(kind_.tasks, &ClassificationTask());
    const size_t labels = classifies ? CountLabels(data, parameters_) : 0;
    const size_t rows = data.table.rows();
    const size_t points =
        learner_->PointCopies() * EstimatePointWidth(data.table, encoding_.degree);
    return bytes + (2 * sizeof(double) + sizeof(float) * points) * rows +
           learner_->EstimateMemory(rows, features, labels);
  }

 private:
  const MatrixKind kind_;
  const Parameters parameters_;
  const EncodingOptions encoding_;
  const std::unique_ptr<MatrixLearner> learner_;
};

}  // namespace

absl::StatusOr<Targets> TakeTargets(LabelledRows& rows, const Signature& signature,
                                    const Parameters& parameters) {
  ASSIGN_OR_RETURN(const ClassWeights class_weights, ClassWeights::Parse(parameters));
  Targets targets = {std::move(rows.values), std::move(rows.classes), std::move(rows.labels),
                     std::move(rows.weights)};
  RETURN_IF_ERROR(CheckTargets(signature, targets));
  if (!targets.labels.empty()) RETURN_IF_ERROR(class_weights.Apply(targets));
  RETURN_IF_ERROR(NormaliseWeights(rows.table.rows(), targets));
  return targets;
}

kernels::RowTargets PointersTo(const Targets& targets) {
  const auto data_or_null = [](const auto& values) {
    return values.empty() ? nullptr : values.data();
  };
  return {data_or_null(targets.values), data_or_null(targets.classes),
          data_or_null(targets.weights)};
}

TargetScale ScaleOf(const Targets& targets) {
  double total = 0;
  double mean = 0;
  double squares = 0;
  for (size_t row = 0; row < targets.values.size(); ++row) {
    const double weight = targets.weights.empty() ? 1 : targets.weights[row];
    const double gap = targets.values[row] - mean;
    total += weight;
    if (total > 0) mean += weight / total * gap;
    squares += weight * gap * (targets.values[row] - mean);
  }
  return {mean, squares > 1e-290 ? std::sqrt(squares / total) : 1};
}

std::vector<double> TargetScale::Standardise(std::span<const double> values) const {
  std::vector<double> standard(values.begin(), values.end());
  for (double& value : standard) value = (value - mean) / deviation;
  return standard;
}

ParameterSpec ClassWeightsParameter() {
  return {.name = "class_weights",
          .type = ParameterSpec::Type::kText,
          .help =
              "Multiplies the weight of each row by its label's, as in spam:5,ham:1. With "
              "balanced, every label gets the same total weight."};
}

int32_t MatrixPredictor::Decide(std::span<const double> probabilities) const {
  return static_cast<int32_t>(std::ranges::max_element(probabilities) - probabilities.begin());
}

CatalogEntry DescribeMatrixKind(const MatrixKind& kind) {
  CatalogEntry entry = {.name = kind.name,
                        .summary = kind.summary,
                        .tasks = kind.tasks,
                        .parameters = kind.parameters};
  entry.parameters.push_back(TaskParameter(kind.tasks));
  if (std::ranges::contains(kind.tasks, &ClassificationTask())) {
    entry.parameters.push_back(LabelsParameter());
    entry.parameters.push_back(ClassWeightsParameter());
  }
  std::ranges::move(EncodingParameters(), std::back_inserter(entry.parameters));
  return entry;
}

absl::StatusOr<std::unique_ptr<Learner>> CreateMatrixLearner(const MatrixKind& kind,
                                                             const Parameters& parameters) {
  ASSIGN_OR_RETURN(std::unique_ptr<MatrixLearner> learner, kind.create(parameters));
  ASSIGN_OR_RETURN(EncodingOptions encoding, EncodingOptions::Parse(parameters));
  RETURN_IF_ERROR(ClassWeights::Parse(parameters).status());
  learner->AdjustEncoding(encoding);
  return std::make_unique<MatrixAdapter>(kind, parameters, std::move(encoding), std::move(learner));
}

absl::StatusOr<std::unique_ptr<Model>> LoadMatrixModel(const MatrixKind& kind,
                                                       const StateReader& state,
                                                       const Catalog& catalog) {
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  ASSIGN_OR_RETURN(const Levels distinct, Levels::Load(state, "labels"));
  const std::vector<std::string>& labels = distinct.names();
  const bool classifies = signature.task == &ClassificationTask();
  if (!std::ranges::contains(kind.tasks, signature.task) || std::ranges::contains(labels, "") ||
      (classifies ? labels.size() < 2 : !labels.empty())) {
    return state.Damaged("its labels do not suit its task");
  }
  ASSIGN_OR_RETURN(Encoder encoder, Encoder::Load(state.Child("encoder"), signature.inputs));
  ASSIGN_OR_RETURN(std::unique_ptr<MatrixPredictor> predictor,
                   kind.load(state.Child("predictor"), encoder.shape(), labels.size()));
  return std::make_unique<MatrixModel>(kind.name, std::move(signature), labels, std::move(encoder),
                                       std::move(predictor));
}

}  // namespace learnd
