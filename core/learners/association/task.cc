#include <algorithm>
#include <array>
#include <cmath>

#include "core/evaluate/truth.h"
#include "core/features/grouped_rows.h"
#include "core/learners/association/association_rules.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

// How well the rules hold in other baskets.
class RuleScorer final : public Scorer {
 public:
  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    std::array<const Column*, 3> columns;
    for (size_t i = 0; const char* name : {"rules_fired", "rules_held", "by_chance"}) {
      ASSIGN_OR_RETURN(columns[i++], OutputColumn(predictions, name, ColumnType::kNumber, truth));
    }
    for (size_t row = 0; row < predictions.rows(); ++row) {
      if (columns[0]->missing(row)) continue;
      ++baskets_;
      covered_ += columns[0]->number(row) > 0 ? 1 : 0;
      for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += columns[i]->number(row);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (baskets_ == 0) return Invalid("the data has no baskets");
    const auto [fired, held, by_chance] = sums_;
    Metrics metrics{baskets_, {{"coverage", covered_ / static_cast<double>(baskets_)}}};
    if (fired > 0) metrics.values.push_back({"confidence", held / fired});
    if (by_chance > 0) metrics.values.push_back({"lift", held / by_chance});
    return metrics;
  }

 private:
  uint64_t baskets_ = 0;
  double covered_ = 0;
  std::array<double, 3> sums_ = {};
};

// The rules that say, for each item of the training data, that every basket holds it.
absl::StatusOr<Table> ExpectEveryItem(const Dataset& training, const Table& rows) {
  const Schema schema = training.table.schema();
  const auto item = training.use.roles.find(kItemRole);
  const auto basket = training.use.roles.find(kBasketRole);
  const auto list = std::ranges::find(schema, ColumnType::kList, &Field::type);
  const bool grouped = item != training.use.roles.end() && basket != training.use.roles.end();
  if (!grouped && list == schema.end()) return Invalid("a baseline needs baskets");
  const Schema fields = {grouped ? Field{item->second, ColumnType::kCategory} : *list};
  const std::string id = grouped ? basket->second : "";
  ASSIGN_OR_RETURN(const GroupedRows seen, GroupedRows::Read(training.table, fields, id));
  ASSIGN_OR_RETURN(const GroupedRows baskets, GroupedRows::Read(rows, fields, id));
  std::vector<double> fired(rows.rows(), NAN);
  std::vector<double> held(rows.rows());
  for (size_t i = 0; i < baskets.size(); ++i) {
    const size_t row = baskets.lists ? i : baskets.offsets[i];
    fired[row] = static_cast<double>(seen.items[0].dictionary().size());
    held[row] = static_cast<double>(baskets.offsets[i + 1] - baskets.offsets[i]);
  }
  return Table({{"rules_fired", DoubleColumn(fired)},
                {"rules_held", DoubleColumn(held)},
                {"by_chance", DoubleColumn(held)}});
}

}  // namespace

const Task& AssociationTask() {
  static const Task task{.name = kAssociationTask,
                         .roles = {{kBasketRole, false}, {kItemRole, false}},
                         .outputs = {"items", "scores"},
                         .default_split = Task::Split::kGrouped,
                         .main_metric = "confidence",
                         .higher_is_better = true,
                         .make_scorer = [](const ScoringOptions&) -> std::unique_ptr<Scorer> {
                           return std::make_unique<RuleScorer>();
                         },
                         .baseline = ExpectEveryItem};
  return task;
}

}  // namespace learnd
