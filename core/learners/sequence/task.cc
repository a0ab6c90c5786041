#include <algorithm>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/grouped_rows.h"
#include "core/learners/sequence/hmm.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

class SequenceScorer final : public Scorer {
 public:
  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    rows_ += predictions.rows();
    if (const Column* logs = predictions.Find("log_likelihood")) {
      for (size_t row = 0; row < logs->rows(); ++row) log_likelihood_ += logs->number(row);
    }
    std::vector<NamedColumn> columns = {{kPredictionColumn, *predictions.Find(kPredictionColumn)}};
    if (const Column* labels = truth.role(kTargetRole)) columns.emplace_back(kTargetRole, *labels);
    Schema fields;
    for (const NamedColumn& named : columns) fields.push_back({named.name, ColumnType::kCategory});
    ASSIGN_OR_RETURN(const GroupedRows both, GroupedRows::Read(Table(columns), fields, ""));
    items_ += static_cast<double>(both.items[0].rows());
    for (size_t i = 0; both.items.size() > 1 && i < both.items[0].rows(); ++i) {
      if (both.items[1].missing(i)) continue;
      ++labelled_;
      right_ += both.items[0].text(i) == both.items[1].text(i) ? 1 : 0;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (items_ == 0) return Invalid("the sequences are all empty");
    Metrics metrics{
        rows_,
        {{"log_likelihood", log_likelihood_}, {"mean_log_likelihood", log_likelihood_ / items_}}};
    if (labelled_ > 0) metrics.values.push_back({"accuracy", right_ / labelled_});
    return metrics;
  }

 private:
  uint64_t rows_ = 0;
  double items_ = 0;
  double labelled_ = 0;
  double right_ = 0;
  double log_likelihood_ = 0;
};

absl::StatusOr<Table> PredictCommonestLabel(const Dataset& training, const Table& rows) {
  if (training.role(kTargetRole) == nullptr) return Invalid("a baseline needs a target column");
  const Schema fields = {{training.use.roles.at(kTargetRole), ColumnType::kCategory}};
  ASSIGN_OR_RETURN(const GroupedRows seen, GroupedRows::Read(training.table, fields, ""));
  ASSIGN_OR_RETURN(const GroupedRows asked, GroupedRows::Read(rows, fields, ""));
  const Column& labels = seen.items[0];
  std::vector<size_t> counts(labels.dictionary().size() + 1);
  for (size_t i = 0; i < labels.rows(); ++i)
    counts[labels.code(i) + 1] += labels.missing(i) ? 0 : 1;
  const auto commonest =
      static_cast<int32_t>(std::ranges::max_element(counts) - counts.begin() - 1);
  const Column items =
      Column::Categories(std::vector(asked.items[0].rows(), commonest), labels.dictionary());
  return Table({{kPredictionColumn, asked.lists ? Column::Lists(asked.offsets, items) : items}});
}

}  // namespace

const Task& SequenceTask() {
  static const Task task{.name = "sequence_labelling",
                         .roles = {{kTargetRole, false}, {kSequenceRole, false}},
                         .outputs = {kPredictionColumn, "log_likelihood"},
                         .default_split = Task::Split::kGrouped,
                         .main_metric = "accuracy",
                         .higher_is_better = true,
                         .make_scorer = [](const ScoringOptions&) -> std::unique_ptr<Scorer> {
                           return std::make_unique<SequenceScorer>();
                         },
                         .baseline = PredictCommonestLabel};
  return task;
}

}  // namespace learnd
