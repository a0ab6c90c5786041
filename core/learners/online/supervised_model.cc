#include "core/learners/online/supervised_model.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/learners/online/example_reader.h"
#include "core/learners/online/labelled_updates.h"
#include "core/math/parallel.h"
#include "core/math/random.h"

namespace learnd {
namespace {

// Rows to extract at a time: about a megabyte, which is a few milliseconds of work.
size_t ChunkRows(const Table& table) {
  const size_t rows = std::min<size_t>(table.rows(), 256);
  return std::clamp<size_t>((rows << 20) / (1 + table.Slice(0, rows).MemoryBytes()), 64, 4096);
}

}  // namespace

SupervisedOnlineModel::SupervisedOnlineModel(const OnlineAlgorithm& algorithm,
                                             Parameters parameters, Signature signature,
                                             FeatureLayout layout, std::unique_ptr<UpdateRule> rule)
    : algorithm_(algorithm),
      parameters_(std::move(parameters)),
      signature_(std::move(signature)),
      layout_(std::move(layout)),
      classifies_(signature_.task == &ClassificationTask()),
      weighted_(signature_.roles.contains(kWeightRole)),
      vocabulary_(layout_.keyed_inputs(), static_cast<int>(parameters_.Integer("bits"))),
      rule_(std::move(rule)) {}

bool SupervisedOnlineModel::HasNumericTarget() const {
  return signature_.roles.at(kTargetRole).type == ColumnType::kNumber;
}

size_t SupervisedOnlineModel::MaxLabels() const {
  return classifies_ ? std::min(kMaxLabels, rule_->MaxClasses()) : 0;
}

absl::StatusOr<std::unique_ptr<SupervisedOnlineModel>> SupervisedOnlineModel::Create(
    const OnlineAlgorithm& algorithm, const Parameters& parameters, Signature signature,
    const Dataset& sample, std::span<const std::string> labels) {
  ASSIGN_OR_RETURN(
      FeatureLayout layout,
      FeatureLayout::Choose(signature.inputs, sample.table, parameters.Integer("degree"),
                            algorithm.centres_factors && parameters.Text("scale") != "none"));
  ASSIGN_OR_RETURN(auto rule, algorithm.make_rule(parameters, layout, *signature.task));
  const auto policy = ChooseLabelPolicy(algorithm.tasks.size(), parameters, signature, sample.use);
  auto model = std::make_unique<SupervisedOnlineModel>(algorithm, parameters, std::move(signature),
                                                       std::move(layout), std::move(rule));
  if (!model->classifies_ && policy == LabelSet::Policy::kClosed) {
    return Invalid("the parameter \"labels\" is for classification, and the task is regression");
  }
  model->labels_ = LabelSet(policy, model->HasNumericTarget(), model->MaxLabels());
  RETURN_IF_ERROR(model->labels_.AddInitial(labels));
  for (size_t i = 0; i < model->labels_.size(); ++i) model->rule_->AddClass();
  return model;
}

absl::StatusOr<std::unique_ptr<Model>> SupervisedOnlineModel::Load(const OnlineAlgorithm& algorithm,
                                                                   const StateReader& state,
                                                                   const Catalog& catalog) {
  RETURN_IF_ERROR(state.RequireVersion("update_rule", algorithm.rule_version));
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  if (!std::ranges::contains(algorithm.tasks, signature.task)) {
    return state.Damaged("its task is not its learner's");
  }
  ASSIGN_OR_RETURN(const Settings settings, LoadSettings(state.Child("parameters")));
  const auto parameters = Parameters::Resolve(algorithm.parameters, settings);
  if (!parameters.ok()) return state.Damaged(parameters.status().message());
  ASSIGN_OR_RETURN(auto layout, FeatureLayout::Load(signature.inputs, parameters->Integer("degree"),
                                                    state.Child("layout")));
  auto rule = algorithm.make_rule(*parameters, layout, *signature.task);
  if (!rule.ok()) return state.Damaged(rule.status().message());

  auto model = std::make_unique<SupervisedOnlineModel>(algorithm, *parameters, std::move(signature),
                                                       std::move(layout), *std::move(rule));
  ASSIGN_OR_RETURN(model->rows_learned_, state.Scalar<uint64_t>("rows_learned"));
  ASSIGN_OR_RETURN(model->labels_, LabelSet::Load(state.Child("labels"), model->HasNumericTarget(),
                                                  model->MaxLabels()));
  RETURN_IF_ERROR(model->vocabulary_.Load(state.Child("vocabulary")));
  RETURN_IF_ERROR(model->rule_->Load(state.Child("rule"), model->labels_.size()));
  return model;
}

void SupervisedOnlineModel::Save(StateWriter& state) const {
  state.Scalar("update_rule", algorithm_.rule_version);
  SaveSignature(signature_, state.Child("signature"));
  SaveSettings(parameters_.settings(), state.Child("parameters"));
  layout_.Save(state.Child("layout"));
  state.Scalar("rows_learned", rows_learned_);
  labels_.Save(state.Child("labels"));
  vocabulary_.Save(state.Child("vocabulary"));
  rule_->Save(state.Child("rule"));
}

size_t SupervisedOnlineModel::MemoryBytes() const {
  const size_t names = layout_.number_names().size() + 3 * signature_.inputs.size();
  return sizeof(*this) + (names + 3 * labels_.size()) * sizeof(std::string) +
         vocabulary_.MemoryBytes() + rule_->MemoryBytes();
}

Json SupervisedOnlineModel::Describe() const {
  Json description = {{"task", signature_.task->name}, {"rows_learned", rows_learned_}};
  if (classifies_) description["labels"] = labels_.sorted().span();
  if (!layout_.keyed_inputs().empty()) {
    description["vocabulary"] = {{"size", vocabulary_.size()}, {"full", vocabulary_.full()}};
  }
  rule_->Describe({layout_, vocabulary_, labels_}, description);
  return description;
}

absl::StatusOr<Table> SupervisedOnlineModel::Predict(const Table& rows,
                                                     PredictContext& context) const {
  if (classifies_ && labels_.size() == 0) {
    return absl::FailedPreconditionError("it has not learned a row yet, so it knows no label");
  }
  ASSIGN_OR_RETURN(const Features features, layout_.Extract(rows));
  ExampleReader reader(layout_, vocabulary_, features);
  const auto score = [&](size_t row, std::span<double> output) {
    absl::Status status = reader.Read(row);
    if (status.ok()) status = rule_->Score(reader.example(), output);
    return status.ok() ? status : WithContext(absl::StrCat("row ", row + 1), status);
  };
  Table outputs;
  if (classifies_) {
    ProbabilityRows probabilities(features.rows, labels_.size());
    for (size_t row = 0; row < features.rows; ++row) {
      RETURN_IF_ERROR(score(row, probabilities.Next(labels_.size())));
      probabilities.Keep(labels_.size());
    }
    outputs = probabilities.Finish(labels_);
  } else {
    BufferWriter<double> values(features.rows);
    for (size_t row = 0; row < features.rows; ++row) {
      RETURN_IF_ERROR(score(row, {values.data() + row, 1}));
    }
    outputs = RegressionOutput(std::move(values).Finish());
  }
  context.unseen_categories += reader.unseen_categories();
  return outputs;
}

absl::StatusOr<Table> SupervisedOnlineModel::Sample(uint64_t first, size_t count,
                                                    Random& random) const {
  if (rows_learned_ == 0) return absl::FailedPreconditionError("it has not learned a row yet");
  std::vector<int32_t> classes(count);
  std::vector<NamedColumn> columns;
  if (!rule_->Sample({layout_, vocabulary_, labels_}, random, classes, columns)) {
    return Model::Sample(first, count, random);
  }
  if (columns.empty()) {
    return absl::FailedPreconditionError(
        "it can generate only numbers and categories, and has none");
  }
  std::ranges::stable_sort(columns, {}, [&](const NamedColumn& named) {
    return std::ranges::find(signature_.inputs, named.name, &Field::name);
  });
  for (int32_t& label : classes) label = labels_.rank(label);
  columns.emplace_back(signature_.roles.at(kTargetRole).name,
                       Column::Categories(std::move(classes), labels_.sorted()));
  return Table::Checked(std::move(columns));
}

absl::StatusOr<Table> SupervisedOnlineModel::Extract(const Table& rows) const {
  ASSIGN_OR_RETURN(Features features, layout_.Extract(rows));
  std::vector<NamedColumn> columns = layout_.ToColumns(std::move(features));
  RETURN_IF_ERROR(ExtractRoles(rows, signature_, columns));
  return Table(std::move(columns));
}

inline absl::Status SupervisedOnlineModel::LearnRow(ExampleReader& reader, size_t row,
                                                    const Target& target,
                                                    std::span<double> output) {
  if (weighted_) RETURN_IF_ERROR(CheckWeight(target.weight));
  RETURN_IF_ERROR(reader.Read(row));
  const size_t features_before = vocabulary_.size();
  reader.AddNewFeatures(vocabulary_);
  absl::Status status = rule_->Learn(reader.example(), target, output);
  if (status.ok()) {
    ++rows_learned_;
  } else {
    vocabulary_.Truncate(features_before);
  }
  return status;
}

absl::StatusOr<UpdateResult> SupervisedOnlineModel::Update(const Table& table) {
  const std::optional<RoleColumns> roles = FindRoles(table, layout_.column_count(), signature_);
  if (!roles) return NotExtractedError();
  ASSIGN_OR_RETURN(const Features features, layout_.FromTable(table));
  ExampleReader reader(layout_, vocabulary_, features);
  const auto learn = [&](size_t row, const Target& target, std::span<double> output) {
    return LearnRow(reader, row, target, output);
  };
  return classifies_ ? UpdateClassifier(*roles, labels_, learn) : UpdateRegressor(*roles, learn);
}

absl::Status SupervisedOnlineModel::LearnChunk(const Features& features,
                                               std::span<const uint32_t> rows,
                                               const LabelledRows& archive, size_t pass) {
  ExampleReader reader(layout_, vocabulary_, features);
  const auto learn = [&](size_t index, size_t row) -> absl::Status {
    const Target target{.value = classifies_ ? 0 : archive.values[row],
                        .label = classifies_ ? static_cast<size_t>(archive.classes[row]) : 0,
                        .weight = weighted_ ? archive.weights[row] : 1};
    RETURN_IF_ERROR(CheckValue(target.value));
    RETURN_IF_ERROR(CheckWeight(target.weight));
    RETURN_IF_ERROR(reader.Read(index));
    reader.AddNewFeatures(vocabulary_);
    return rule_->LearnFromArchive(reader.example(), target, pass);
  };
  for (size_t index = 0; index < rows.size(); ++index) {
    if (const absl::Status status = learn(index, rows[index]); !status.ok()) {
      return WithContext(absl::StrCat("labelled row ", rows[index] + 1), status);
    }
  }
  return absl::OkStatus();
}

// While one task learns a round of chunks, the others extract the next round.
absl::Status SupervisedOnlineModel::LearnArchive(const LabelledRows& archive, uint64_t seed,
                                                 FitContext& context) {
  constexpr size_t kChunksInRound = 4;
  using Round = std::array<absl::StatusOr<Features>, kChunksInRound>;
  ASSIGN_OR_RETURN(const Table table, Bind(archive.table, signature_.inputs));
  const size_t rows = table.rows();
  const size_t chunk_rows = ChunkRows(table);
  const size_t chunks = (rows + chunk_rows - 1) / chunk_rows;
  std::vector<uint32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  const auto rows_of = [&](size_t chunk) {
    const size_t begin = chunk * chunk_rows;
    return std::span<const uint32_t>(order).subspan(begin, std::min(chunk_rows, rows - begin));
  };
  const bool shuffles = rule_->DependsOnOrder();
  const auto extract = [&](size_t chunk) {
    const std::span<const uint32_t> chosen = rows_of(chunk);
    return layout_.Extract(shuffles ? table.Select(Buffer<uint32_t>(chosen, nullptr))
                                    : table.Slice(chosen.front(), chosen.back() + 1));
  };
  Random random(seed);
  const size_t passes = rule_->Passes(rows);
  for (size_t pass = 0; pass < passes; ++pass) {
    if (shuffles) random.Shuffle(std::span(order));
    const auto learn = [&](const Round& round, size_t first) -> absl::Status {
      for (size_t chunk = first; chunk < std::min(chunks, first + kChunksInRound); ++chunk) {
        RETURN_IF_ERROR(context.CheckCancelled());
        context.ReportProgress("learning", static_cast<double>(pass * chunks + chunk) /
                                               static_cast<double>(passes * chunks));
        RETURN_IF_ERROR(round[chunk - first].status());
        RETURN_IF_ERROR(LearnChunk(*round[chunk - first], rows_of(chunk), archive, pass));
      }
      return absl::OkStatus();
    };
    Round ready;
    for (size_t first = 0; first < chunks + kChunksInRound; first += kChunksInRound) {
      Round next;
      absl::Status status;
      ParallelFor(1 + kChunksInRound, [&](size_t task) {
        if (task == 0 && first > 0) status = learn(ready, first - kChunksInRound);
        if (task > 0 && first + task <= chunks) next[task - 1] = extract(first + task - 1);
      });
      RETURN_IF_ERROR(status);
      ready = std::move(next);
    }
  }
  rule_->EndArchive();
  rows_learned_ += rows;
  return absl::OkStatus();
}

}  // namespace learnd
