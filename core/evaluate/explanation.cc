// What any model's predictions owe to each column, found only by asking it to predict.

#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/analysis.h"
#include "core/evaluate/outputs.h"
#include "core/evaluate/tasks.h"
#include "core/math/random.h"
#include "core/model/inner_context.h"

namespace learnd {
namespace {

constexpr size_t kMostRowsShuffled = 5000;
constexpr size_t kShuffles = 5;
constexpr size_t kMostListed = 1000;
constexpr size_t kBackgroundRows = 64;
constexpr size_t kMostColumnsApart = 30;

// The columns of `data` that the model reads or is scored by.
Table ColumnsInUse(const Dataset& data, const Model& model) {
  std::vector<NamedColumn> columns(data.table.columns().begin(), data.table.columns().end());
  std::erase_if(columns, [&](const NamedColumn& named) {
    return !std::ranges::contains(model.signature().inputs, named.name, &Field::name) &&
           std::ranges::none_of(data.use.roles,
                                [&](const auto& role) { return role.second == named.name; });
  });
  return Table(std::move(columns));
}

// Shapley values by sampling. A walk starts at a background row and takes the explained row's
// cells column by column, in a random order or its reverse; each column earns the change it makes.
class Contributions {
 public:
  // Each of `apart` is a player, and the other columns together are one more.
  Contributions(const Model& model, Table table, std::vector<std::string> apart, RowSet background,
                std::string positive_label)
      : model_(model),
        table_(std::move(table)),
        apart_(std::move(apart)),
        background_(std::move(background)),
        positive_label_(std::move(positive_label)),
        players_(apart_.size() + (apart_.size() < model.signature().inputs.size() ? 1 : 0)) {}

  absl::StatusOr<Json> Of(uint32_t row, uint64_t seed, const FitContext& context) const {
    Random random(seed);
    std::vector<size_t> order(players_);
    std::iota(order.begin(), order.end(), 0);
    std::vector<size_t> movers;  // The player of each step of each walk.
    std::vector<std::vector<uint32_t>> sources(apart_.size() + 1);
    for (size_t walk = 0; walk < 2 * background_.size(); ++walk) {
      if (walk % 2 == 0) random.Shuffle(std::span(order));
      std::ranges::reverse(order);
      for (auto& source : sources) source.push_back(background_[walk / 2]);
      for (const size_t player : order) {
        for (auto& source : sources) source.push_back(source.back());
        sources[player].back() = row;
        movers.push_back(player);
      }
    }
    ASSIGN_OR_RETURN(const Table outputs, PredictInParallel(model_, Hybrids(sources), context));
    Json record = {{"row", row + 1}};
    ASSIGN_OR_RETURN(const std::vector<double> values, Explained(outputs, record));
    const double walks = 2.0 * background_.size();
    double baseline = 0;
    std::vector<double> shares(players_);
    for (size_t i = 0, step = 0; i < values.size(); ++i) {
      if (i % (players_ + 1) == 0) {
        baseline += values[i] / walks;
      } else {
        shares[movers[step++]] += (values[i] - values[i - 1]) / walks;
      }
    }
    record.update({{"value", values.back()}, {"baseline", baseline}});
    if (players_ > apart_.size()) record["other_columns"] = shares.back();
    for (size_t i = 0; i < apart_.size(); ++i) record["columns"][apart_[i]] = shares[i];
    return record;
  }

 private:
  Table Hybrids(std::vector<std::vector<uint32_t>>& sources) const {
    const std::vector<Buffer<uint32_t>> shared(std::make_move_iterator(sources.begin()),
                                               std::make_move_iterator(sources.end()));
    std::vector<NamedColumn> columns;
    for (const auto& [name, column] : table_.columns()) {
      columns.emplace_back(name,
                           column.Select(shared[std::ranges::find(apart_, name) - apart_.begin()]));
    }
    return Table(std::move(columns));
  }

  // The number to explain in each of `outputs`, whose last row is the explained one's.
  absl::StatusOr<std::vector<double>> Explained(const Table& outputs, Json& record) const {
    const Column* column = outputs.Find(kProbabilitiesColumn);
    size_t element = 0;
    if (column != nullptr) {
      const Strings& labels = column->element_names();
      const absl::string_view predicted = outputs.Find(kPredictionColumn)->text(outputs.rows() - 1);
      const absl::string_view positive =
          positive_label_.empty() ? labels[labels.size() - 1] : positive_label_;
      element =
          std::ranges::find(labels, labels.size() == 2 ? positive : predicted) - labels.begin();
      if (element == labels.size()) return Invalid("the model has no label ", Quoted(positive));
      record.update({{"prediction", std::string(predicted)}, {"probability_of", labels[element]}});
    } else {
      column =
          outputs.Find(outputs.Find(kScoreColumn) != nullptr ? kScoreColumn : kPredictionColumn);
    }
    std::vector<double> values(outputs.rows());
    for (size_t i = 0; i < values.size(); ++i) values[i] = column->number(i, element);
    return values;
  }

  const Model& model_;
  const Table table_;
  const std::vector<std::string> apart_;
  const RowSet background_;
  const std::string positive_label_;
  const size_t players_;
};

bool PredictsANumber(const Model& model, const Table& rows) {
  PredictContext context;
  const Table outputs = model.Predict(rows.Slice(0, 1), context).value_or(Table());
  const auto is = [&](const char* name, ColumnType type) {
    return outputs.Find(name) != nullptr && outputs.Find(name)->type() == type;
  };
  if (outputs.Find(kProbabilitiesColumn) != nullptr)
    return is(kPredictionColumn, ColumnType::kCategory);
  return is(kScoreColumn, ColumnType::kNumber) || is(kPredictionColumn, ColumnType::kNumber);
}

}  // namespace

absl::StatusOr<Json> PermutationImportance(const Study& study, const Model& model,
                                           const RowSet& all) {
  const RowSet rows = study.splitter.Sample(all, kMostRowsShuffled);
  const Table table = ColumnsInUse(study.data, model).Select(rows);
  const auto loss = [&](const Table& changed) -> absl::StatusOr<double> {
    ASSIGN_OR_RETURN(Table outputs, PredictInParallel(model, changed, study.context));
    ASSIGN_OR_RETURN(Metrics metrics,
                     study.Score({{rows.begin(), rows.end()}, std::move(outputs)}));
    ASSIGN_OR_RETURN(const double value,
                     study.Mean(std::array{TrialResult{.held_out = std::move(metrics.values)}}));
    return study.AsLoss(value);
  };
  ASSIGN_OR_RETURN(const double intact, loss(table));
  Random random(study.seed);
  std::vector<Buffer<uint32_t>> shuffles;
  for (std::vector<uint32_t> order(rows.size()); shuffles.size() < kShuffles;
       shuffles.emplace_back(order)) {
    std::iota(order.begin(), order.end(), 0);
    random.Shuffle(std::span(order));
  }
  const Schema& inputs = model.signature().inputs;
  std::vector<double> rises(inputs.size() * kShuffles);
  const auto shuffle = [&](size_t i) -> absl::Status {
    RETURN_IF_ERROR(study.context.CheckCancelled());
    const std::string& name = inputs[i / kShuffles].name;
    ASSIGN_OR_RETURN(
        rises[i],
        loss(WithNamedColumn(table, name, table.Find(name)->Select(shuffles[i % kShuffles]))));
    rises[i] -= intact;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      ForEachFit(rises.size(), ThreadCount(), study.context, "shuffling columns", shuffle));
  Json::array_t records;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto own = std::span(rises).subspan(i * kShuffles, kShuffles);
    const double mean = std::accumulate(own.begin(), own.end(), 0.0) / kShuffles;
    double squares = 0;
    for (const double rise : own) squares += (rise - mean) * (rise - mean);
    records.push_back({{"column", inputs[i].name},
                       {"importance", mean},
                       {"deviation", std::sqrt(squares / (kShuffles - 1))}});
  }
  std::ranges::stable_sort(records, std::greater(),
                           [](const Json& record) { return record["importance"].get<double>(); });
  records.resize(std::min(records.size(), kMostListed));
  return Json(std::move(records));
}

absl::StatusOr<Json> Explain(const Question& question) {
  const Model& model = *question.model;
  const Signature& signature = model.signature();
  const Table table = ColumnsInUse(question.data, model);
  RETURN_IF_ERROR(Bind(question.data.table.Slice(0, 1), signature.inputs).status());
  Json findings = Json::object();
  std::vector<std::string> apart;
  const bool unscored = signature.task->make_scorer == nullptr ||
                        signature.task == &AnomalyTask() || signature.roles.contains(kTargetRole);
  if (question.data.role(kTargetRole) == nullptr && unscored) {
    question.notes.emplace_back("The data has no target, so there are no importances.");
    for (const Field& input : signature.inputs) apart.push_back(input.name);
  } else {
    ASSIGN_OR_RETURN(const Study study, question.OpenStudy());
    findings["metric"] = study.metric;
    if (question.model_saw_data) {
      question.notes.emplace_back(
          "The model was trained on these rows, so what it has memorised counts as important.");
    }
    ASSIGN_OR_RETURN(findings["importance"], PermutationImportance(study, model, study.rows));
    for (const Json& record : findings["importance"]) apart.push_back(record["column"]);
  }
  if (!PredictsANumber(model, table)) {
    question.notes.emplace_back(
        "The model predicts no number or probability to divide among the columns.");
    return findings;
  }
  apart.resize(std::min(apart.size(), kMostColumnsApart));
  const uint64_t seed = question.options.Integer("seed");
  std::vector<uint32_t> background(table.rows());
  std::iota(background.begin(), background.end(), 0);
  Random(seed).Shuffle(std::span(background));
  background.resize(std::min(background.size(), kBackgroundRows));
  const Contributions contributions(model, table, std::move(apart), std::move(background),
                                    question.options.Text("positive"));
  Json::array_t records(std::min<size_t>(question.options.Integer("rows"), table.rows()));
  const auto explain = [&](size_t row) -> absl::Status {
    RETURN_IF_ERROR(question.context.CheckCancelled());
    ASSIGN_OR_RETURN(records[row], contributions.Of(row, seed, question.context));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      ForEachFit(records.size(), ThreadCount(), question.context, "explaining rows", explain));
  findings["contributions"] = std::move(records);
  return findings;
}

}  // namespace learnd
