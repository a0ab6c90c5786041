#pragma once

#include <map>
#include <string>

#include "core/catalog.h"
#include "core/evaluate/tasks.h"
#include "core/model/trained_model.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd {

// An online model of the target "y", driven as the server drives it.
class Stream {
 public:
  static absl::StatusOr<Stream> Start(const Recipe& recipe, const Table& sample) {
    ASSIGN_OR_RETURN(const auto learner, StandardCatalog().Create(recipe));
    const Table prefix = sample.Slice(0, std::min<size_t>(sample.rows(), 1000));
    ASSIGN_OR_RETURN(FitResult result, learner->Start(Data(prefix)));
    return Stream(recipe, std::move(result));
  }
  static absl::StatusOr<Stream> Fit(const Recipe& recipe, const Table& archive) {
    ASSIGN_OR_RETURN(const auto learner, StandardCatalog().Create(recipe));
    FitContext context;
    ASSIGN_OR_RETURN(FitResult result, learner->Fit(Data(archive), context));
    return Stream(recipe, std::move(result));
  }
  // Started on `rows`, which it has then learned.
  static Stream Of(const Recipe& recipe, const Table& rows) {
    Stream stream = Must(Start(recipe, rows));
    stream.Learn(rows);
    return stream;
  }

  UpdateResult Learn(const Table& rows) {
    UpdateResult result = Must(model().Update(Must(model().Extract(rows))));
    Must(scorer_->Add(result.predictions, result.truth));
    return result;
  }
  absl::StatusOr<Table> Predict(const Table& rows) const {
    PredictContext context;
    return model().Predict(rows, context);
  }
  // Of the `label`th label in sorted order.
  double Probability(const Table& rows, size_t row, size_t label) const {
    return Must(Predict(rows)).Find(kProbabilitiesColumn)->number(row, label);
  }

  // Over the rows learned, each scored beforehand.
  double Running(const std::string& metric) const { return Value(*scorer_, metric); }
  double Evaluate(const Table& rows, const std::string& metric) const {
    const auto scorer = model().signature().task->make_scorer({});
    Must(scorer->Add(Must(Predict(rows)), Data(rows)));
    return Value(*scorer, metric);
  }

  OnlineModel& model() const { return *trained_.model->online(); }
  std::string State() const { return Encode(trained_); }

 private:
  Stream(const Recipe& recipe, FitResult result)
      : trained_{recipe, std::move(result.model)},
        scorer_(model().signature().task->make_scorer({.streaming = true})) {}

  // A column "w" holds weights.
  static Dataset Data(const Table& rows) {
    Dataset data = WithTarget(rows, "y");
    if (rows.Find("w") != nullptr) data.use.roles[kWeightRole] = "w";
    return data;
  }
  static double Value(const Scorer& scorer, const std::string& name) {
    std::map<std::string, double> values;
    for (const Metric& metric : Must(scorer.Result()).values) values[metric.name] = metric.value;
    return values.at(name);
  }

  TrainedModel trained_;
  std::unique_ptr<Scorer> scorer_;
};

}  // namespace learnd
