#include "core/model/chain.h"

#include <nlohmann/json.hpp>

#include "core/data/groups.h"
#include "core/evaluate/outputs.h"
#include "core/evaluate/tasks.h"

namespace learnd {
namespace {

constexpr size_t kMostStages = 20;

using Stages = std::vector<std::shared_ptr<const Model>>;

// Null if its task predicts nothing that is one number or label.
const char* OutputOf(const Model& stage) {
  for (const char* name : {kPredictionColumn, kScoreColumn}) {
    if (std::ranges::contains(stage.signature().task->outputs, name)) return name;
  }
  return nullptr;
}

class ChainModel final : public Model {
 public:
  // Each stage's column has a role, so that a reader of labelled rows keeps its true values.
  ChainModel(Stages all, std::vector<std::string> names)
      : stages(std::move(all)), columns(std::move(names)), signature_(stages.back()->signature()) {
    signature_.inputs.clear();
    for (size_t i = 0; i < stages.size(); ++i) {
      for (const Field& input : stages[i]->signature().inputs) {
        const size_t maker = std::ranges::find(columns, input.name) - columns.begin();
        if (maker < std::min(i, columns.size())) {
          signature_.roles[absl::StrCat("stage", maker + 1)] = input;
        } else if (!std::ranges::contains(signature_.inputs, input.name, &Field::name)) {
          signature_.inputs.push_back(input);
        }
      }
    }
  }

  absl::string_view kind() const override { return kChainKind; }
  const Signature& signature() const override { return signature_; }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    Table table = rows;
    for (size_t i = 0; i < columns.size(); ++i) {
      PredictContext plain = {.entropy = context.entropy};
      ASSIGN_OR_RETURN(const Table outputs, stages[i]->Predict(table, plain));
      context.unseen_categories += plain.unseen_categories;
      table = WithNamedColumn(table, columns[i], *outputs.Find(OutputOf(*stages[i])));
    }
    return stages.back()->Predict(table, context);
  }

  Json Describe() const override {
    Json list = Json::array();
    for (size_t i = 0; i < stages.size(); ++i) {
      list.push_back({{"learner", std::string(stages[i]->kind())},
                      {"task", stages[i]->signature().task->name},
                      {"column", i < columns.size() ? Json(columns[i]) : Json()}});
    }
    return {{"stages", list}};
  }
  void Save(StateWriter& state) const override {
    state.Texts("columns", columns);
    for (size_t i = 0; i < stages.size(); ++i) SaveModel(*stages[i], state.Child(absl::StrCat(i)));
  }
  size_t WorkPerRow() const override { return Sum(&Model::WorkPerRow); }
  size_t MemoryBytes() const override { return Sum(&Model::MemoryBytes); }

  const Stages stages;
  const std::vector<std::string> columns;

 private:
  size_t Sum(size_t (Model::*amount)() const) const {
    size_t sum = 0;
    for (const auto& stage : stages) sum += ((*stage).*amount)();
    return sum;
  }

  Signature signature_;
};

absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state, const Catalog& catalog) {
  ASSIGN_OR_RETURN(std::vector<std::string> columns, state.Texts("columns"));
  Stages stages;
  while (stages.size() <= columns.size()) {
    ASSIGN_OR_RETURN(auto stage, catalog.LoadModel(state.Child(absl::StrCat(stages.size()))));
    stages.push_back(std::move(stage));
  }
  absl::StatusOr<std::unique_ptr<Model>> chain = MakeChain(std::move(stages), std::move(columns));
  if (!chain.ok()) return state.Damaged(chain.status().message());
  return chain;
}

}  // namespace

absl::Status CheckStageCount(size_t count) {
  if (count >= 2 && count <= kMostStages) return absl::OkStatus();
  return Invalid("a chain has 2 to ", kMostStages, " stages");
}

absl::StatusOr<std::unique_ptr<Model>> MakeChain(Stages stages, std::vector<std::string> columns) {
  RETURN_IF_ERROR(CheckStageCount(stages.size()));
  for (size_t i = 0; i < stages.size(); ++i) {
    if (!GroupColumn(stages[i]->signature().roles).empty() ||
        (i < columns.size() && OutputOf(*stages[i]) == nullptr)) {
      return Invalid("stage ", i + 1, " does not predict one value from each row");
    }
  }
  auto chain = std::make_unique<ChainModel>(std::move(stages), std::move(columns));
  const Signature& signature = chain->signature();
  for (size_t i = 0; i < chain->columns.size(); ++i) {
    const std::string& name = chain->columns[i];
    const auto role = signature.roles.find(absl::StrCat("stage", i + 1));
    if (std::ranges::count(chain->columns, name) > 1)
      return Invalid("two stages give the column ", Quoted(name));
    if (std::ranges::contains(signature.inputs, name, &Field::name)) {
      return Invalid("the column ", Quoted(name), " is read before stage ", i + 1, " gives it");
    }
    if (role == signature.roles.end() || role->second.name != name) {
      return Invalid("no later stage reads the column ", Quoted(name), " of stage ", i + 1);
    }
  }
  return chain;
}

CatalogEntry ChainEntry() { return {.name = kChainKind, .load = Load}; }

std::vector<std::string> StageColumns(const Model& chain) {
  return static_cast<const ChainModel&>(chain).columns;
}

std::unique_ptr<Model> SkipStages(const Model& chain, size_t count) {
  const auto& whole = static_cast<const ChainModel&>(chain);
  return std::make_unique<ChainModel>(
      Stages(whole.stages.begin() + count, whole.stages.end()),
      std::vector(whole.columns.begin() + count, whole.columns.end()));
}

}  // namespace learnd
