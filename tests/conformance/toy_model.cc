#include "tests/conformance/toy_model.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/data/concatenate.h"
#include "core/data/convert.h"

namespace learnd {
namespace {

class ToyModel final : public OnlineModel {
 public:
  ToyModel(const Toy& toy, Means means)
      : toy_(toy), signature_{&toy.task, toy.inputs}, all_(toy.inputs), means_(std::move(means)) {
    all_.insert(all_.end(), toy.outcomes.begin(), toy.outcomes.end());
    for (const Task::Role& role : toy.task.roles) {
      signature_.roles[role.name] = *std::ranges::find(all_, role.name, &Field::name);
    }
  }

  absl::string_view kind() const override { return toy_.task.name; }
  const Signature& signature() const override { return signature_; }
  Json Describe() const override { return {{"task", toy_.task.name}}; }
  void Save(StateWriter& state) const override { means_.Save(state); }
  size_t MemoryBytes() const override { return sizeof(*this); }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& /*context*/) const override {
    ASSIGN_OR_RETURN(const Table bound, Bind(rows, toy_.inputs));
    return toy_.predict(bound, means_);
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override { return Bind(rows, all_); }

  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    ASSIGN_OR_RETURN(const Table rows, Bind(features, all_));
    UpdateResult result;
    std::vector<Table> predictions = {toy_.predict(rows.Slice(0, 0), means_)};
    std::vector<uint32_t> learned;
    for (size_t row = 0; row < rows.rows(); ++row) {
      Table prediction = toy_.predict(rows.Slice(row, row + 1), means_);
      if (toy_.learn(rows, row, means_)) {
        predictions.push_back(std::move(prediction));
        learned.push_back(row);
      } else {
        result.refused.push_back({row, "a cell is missing or too large"});
      }
    }
    ASSIGN_OR_RETURN(result.predictions, Concatenate(predictions));
    result.truth.table = rows.Select(learned);
    for (const auto& [role, field] : signature_.roles) result.truth.use.roles[role] = field.name;
    return result;
  }

 private:
  const Toy& toy_;
  Signature signature_;
  Schema all_;
  Means means_;
};

class ToyLearner final : public Learner {
 public:
  explicit ToyLearner(const Toy& toy) : toy_(toy) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    ASSIGN_OR_RETURN(const Table rows, ToyModel(toy_, {}).Extract(data.table));
    Means means;
    for (size_t row = 0; row < rows.rows(); ++row) {
      RETURN_IF_ERROR(context.CheckCancelled());
      toy_.learn(rows, row, means);
    }
    return FitResult{std::make_unique<ToyModel>(toy_, means), rows.rows()};
  }
  size_t EstimateMemory(const Dataset& /*data*/) const override { return sizeof(ToyModel); }
  absl::StatusOr<FitResult> Start(const Dataset& /*sample*/) const override {
    return FitResult{std::make_unique<ToyModel>(toy_, Means())};
  }

 private:
  const Toy& toy_;
};

class ToyScorer final : public Scorer {
 public:
  explicit ToyScorer(const Toy& toy) : toy_(toy) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    for (size_t row = 0; row < predictions.rows(); ++row, ++rows_) {
      sum_ += toy_.score(predictions, truth, row);
    }
    return absl::OkStatus();
  }
  absl::StatusOr<Metrics> Result() const override {
    return Metrics{rows_, {{toy_.task.main_metric, sum_ / static_cast<double>(rows_)}}};
  }

 private:
  const Toy& toy_;
  uint64_t rows_ = 0;
  double sum_ = 0;
};

}  // namespace

void Means::Save(StateWriter& state) const {
  std::vector<std::string> names;
  std::vector<double> values;
  for (const auto& [name, entry] : entries_) {
    names.push_back(name);
    values.insert(values.end(), {entry.first, entry.second});
  }
  state.Texts("names", names);
  state.Array("values", values);
}

absl::Status Means::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto names, state.Texts("names"));
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("values", 2 * names.size()));
  for (size_t i = 0; i < names.size(); ++i) entries_[names[i]] = {values[2 * i], values[2 * i + 1]};
  return absl::OkStatus();
}

std::unique_ptr<Learner> MakeToyLearner(const Toy& toy) {
  return std::make_unique<ToyLearner>(toy);
}

absl::StatusOr<std::unique_ptr<Model>> LoadToyModel(const Toy& toy, const StateReader& state) {
  Means means;
  RETURN_IF_ERROR(means.Load(state));
  return std::make_unique<ToyModel>(toy, std::move(means));
}

std::unique_ptr<Scorer> MakeToyScorer(const Toy& toy) { return std::make_unique<ToyScorer>(toy); }

absl::StatusOr<Table> ToyBaseline(const Toy& toy, const Table& rows) {
  PredictContext context;
  return ToyModel(toy, {}).Predict(rows, context);
}

}  // namespace learnd
