#include "core/evaluate/outputs.h"

#include "core/data/concatenate.h"
#include "core/data/groups.h"
#include "core/evaluate/tasks.h"
#include "core/math/cancellable.h"

namespace learnd {

absl::StatusOr<Table> PredictInParallel(const Model& model, const Table& rows,
                                        const FitContext& context) {
  const bool whole = !GroupColumn(model.signature().roles).empty() || rows.rows() == 0;
  const size_t run = std::clamp<size_t>(2'000'000'000 / (model.WorkPerRow() + 1), 132, 4096);
  const auto predict = [&](const Table& some) {
    PredictContext own = {.for_scoring = true};
    return model.Predict(some, own);
  };
  if (whole || rows.rows() <= run) return predict(rows);
  std::vector<Table> parts((rows.rows() + run - 1) / run);
  const auto predict_run = [&](size_t begin, size_t end) -> absl::Status {
    ASSIGN_OR_RETURN(parts[begin / run], predict(rows.Slice(begin, end)));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(TryInRuns(rows.rows(), run, context, predict_run));
  return Concatenate(parts);
}

absl::StatusOr<std::vector<double>> OutputNumbers(const Table& table, const Strings& labels,
                                                  bool votes) {
  const Column& predictions = *table.Find(kPredictionColumn);
  const size_t width = std::max<size_t>(labels.size(), 1);
  std::vector<double> outputs(table.rows() * width);
  if (labels.empty()) {
    predictions.CopyNumbers(0, table.rows(), outputs.data(), 1);
    return outputs;
  }
  const Column& probabilities = *table.Find(kProbabilitiesColumn);
  const Strings& names = votes ? predictions.dictionary() : probabilities.element_names();
  const bool same = std::ranges::equal(names, labels);
  if (same && !votes) {
    probabilities.CopyNumbers(0, table.rows(), outputs.data(), width);
    return outputs;
  }
  std::vector<size_t> places(names.size());
  for (size_t k = 0; k < names.size(); ++k) {
    places[k] = same ? k : std::ranges::find(labels, names[k]) - labels.begin();
    if (places[k] == width) {
      return Invalid("a model has the label ", Quoted(names[k]), ", which no row has");
    }
  }
  for (size_t row = 0; row < table.rows(); ++row) {
    if (votes && !predictions.missing(row))
      outputs[row * width + places[predictions.code(row)]] = 1;
    for (size_t k = 0; k < names.size() && !votes; ++k) {
      outputs[row * width + places[k]] = probabilities.number(row, k);
    }
  }
  return outputs;
}

Table WithNamedColumn(const Table& table, const std::string& name, Column column) {
  std::vector<NamedColumn> columns(table.columns().begin(), table.columns().end());
  const auto found = std::ranges::find(columns, name, &NamedColumn::name);
  (found == columns.end() ? columns.emplace_back(name) : *found).column = std::move(column);
  return Table(std::move(columns));
}

}  // namespace learnd
