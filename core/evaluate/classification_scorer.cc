#include <algorithm>
#include <cmath>
#include <set>

#include "core/data/builders.h"
#include "core/evaluate/auc.h"
#include "core/evaluate/scorers.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/supervised.h"

namespace learnd {
namespace {

// Keeps the loss of a row that was called impossible finite.
constexpr double kSmallestProbability = 1e-15;

// A weighted sum of -log(p). Rows of weight 1 are multiplied together and share one logarithm.
class LogLoss {
 public:
  void Add(double probability, double weight) {
    if (weight != 1) {
      sum_ -= weight * std::log(probability);
    } else if (product_ *= probability; product_ < 1e-280) {
      sum_ = Sum();
      product_ = 1;
    }
  }
  double Sum() const { return sum_ - std::log(product_); }

 private:
  double sum_ = 0;
  double product_ = 1;
};

// Weights of rows, for one label.
struct Tally {
  double actual = 0;
  std::array<double, 2> predicted{};  // Given the label wrongly, and rightly.

  double given() const { return predicted[0] + predicted[1]; }
  double correct() const { return predicted[1]; }
  double precision() const { return given() > 0 ? correct() / given() : 0; }
  double recall() const { return actual > 0 ? correct() / actual : 0; }
  double f1() const { return correct() > 0 ? 2 * correct() / (actual + given()) : 0; }
};

// The scorer's code for each entry of a dictionary, kept while the same dictionary keeps coming.
struct Translation {
  Strings dictionary;
  std::vector<int32_t> codes;

  bool IsFor(const Strings& other) const {
    return dictionary.data() == other.data() && dictionary.size() == other.size();
  }
};

class ClassificationScorer final : public Scorer {
 public:
  explicit ClassificationScorer(ScoringOptions options) : options_(std::move(options)) {}

  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    if (truth.table.rows() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Column target, RoleColumn(truth, kTargetRole, ColumnType::kCategory));
    ASSIGN_OR_RETURN(const std::vector<double> weights, RowWeights(truth));
    ASSIGN_OR_RETURN(const Column* predicted,
                     OutputColumn(predictions, kPredictionColumn, ColumnType::kCategory, truth));
    ASSIGN_OR_RETURN(const Column* probabilities,
                     OutputColumn(predictions, kProbabilitiesColumn, ColumnType::kVector, truth));
    const NumberBuffer numbers = probabilities->numbers();
    const auto* doubles = std::get_if<Buffer<double>>(&numbers);
    const size_t width = probabilities->width();
    if (doubles == nullptr || width != probabilities->element_names().size()) {
      return absl::InternalError("the model's probabilities do not match its labels");
    }
    Translate(probabilities->element_names(), predicted->dictionary(), target.dictionary());

    for (size_t row = 0; row < target.rows(); ++row) {
      const double weight = weights.empty() ? 1 : weights[row];
      if (target.code(row) == kMissingCode || weight == 0) continue;
      const int32_t actual = truth_.codes[target.code(row)];
      if (actual == kMissingCode) {
        if (unknown_.size() < kMaxLabels) unknown_.emplace(target.text(row));
        NoteLoss(kSmallestProbability, weight);
        continue;
      }
      ++rows_;
      AddDecision(actual, predicted->code(row), weight);
      RETURN_IF_ERROR(
          AddProbabilities(actual, doubles->span().subspan(row * width, width), weight));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Metrics> Result() const override {
    if (!options_.streaming) RETURN_IF_ERROR(CheckMeaningful());
    Metrics metrics{.rows = rows_};
    if (rows_ == 0) return metrics;
    Tally total;
    for (const Tally& tally : tallies_) {
      total.actual += tally.actual;
      total.predicted[1] += tally.correct();
    }
    metrics.values.reserve(6);
    metrics.values.push_back({"accuracy", total.recall()});
    if (positive_ == kMissingCode) {
      AddMeansOverClasses(metrics);
    } else {
      AddPositiveClass(metrics);
    }
    const std::optional<double> auc = options_.streaming ? binned_auc_.Result() : auc_.Result();
    if (auc && labels_.size() == 2) metrics.values.push_back({"auc", *auc});
    metrics.values.push_back({"log_loss", log_loss_.Sum() / total.actual});
    if (!options_.streaming) AddTables(metrics);
    return metrics;
  }

 private:
  void Translate(const Strings& model_labels, const Strings& predicted_labels,
                 const Strings& truth_labels) {
    if (model_.IsFor(model_labels) && predicted_.IsFor(predicted_labels) &&
        truth_.IsFor(truth_labels))
      return;
    model_ = {model_labels, {}};
    for (const std::string& label : model_labels) model_.codes.push_back(labels_.Add(label));
    predicted_ = {predicted_labels, {}};
    for (const std::string& label : predicted_labels)
      predicted_.codes.push_back(labels_.Add(label));
    truth_ = {truth_labels, {}};
    for (const std::string& label : truth_labels) truth_.codes.push_back(labels_.Find(label));
    tallies_.resize(labels_.size());
    elements_.assign(labels_.size(), kMissingCode);
    for (size_t element = 0; element < model_.codes.size(); ++element) {
      elements_[model_.codes[element]] = static_cast<int32_t>(element);
    }
    positive_ = labels_.Find(options_.positive_label);
    if (options_.positive_label.empty() && labels_.size() == 2) {
      positive_ = LabelLess(labels_.entries()[0], labels_.entries()[1]) ? 1 : 0;
    }
  }

  void AddDecision(int32_t actual, int32_t model_code, double weight) {
    tallies_[actual].actual += weight;
    if (model_code == kMissingCode) return;
    const int32_t predicted = predicted_.codes[model_code];
    tallies_[predicted].predicted[static_cast<size_t>(predicted == actual)] += weight;
    if (!options_.streaming) confusion_[{actual, predicted}] += weight;
  }

  void NoteLoss(double probability, double weight) const {
    if (options_.losses != nullptr)
      options_.losses->push_back(-weight * std::log(static_cast<float>(probability)));
  }

  void AddLoss(double probability, double weight) {
    probability = std::max(probability, kSmallestProbability);
    log_loss_.Add(probability, weight);
    NoteLoss(probability, weight);
  }

  absl::Status AddProbabilities(int32_t actual, std::span<const double> row, double weight) {
    const double own = elements_[actual] == kMissingCode ? NAN : row[elements_[actual]];
    if (std::isnan(own)) {
      if (!options_.streaming) return absl::InternalError("the model gave no probability");
      const auto met = std::ranges::count_if(row, [](double value) { return !std::isnan(value); });
      AddLoss(1 / static_cast<double>(met + 1), weight);
      return absl::OkStatus();
    }
    AddLoss(own, weight);
    if (row.size() != 2 || labels_.size() != 2 || positive_ == kMissingCode)
      return absl::OkStatus();
    const double positive = row[elements_[positive_]];
    const double negative = row[elements_[1 - positive_]];
    if (std::isnan(positive + negative)) return absl::OkStatus();
    if (options_.streaming) {
      binned_auc_.Add(positive, negative, actual == positive_, weight);
    } else {
      auc_.Add(positive, actual == positive_, weight);
    }
    return absl::OkStatus();
  }

  absl::Status CheckMeaningful() const {
    if (!unknown_.empty()) {
      return Invalid("the data has labels that the model does not know: ", QuotedList(unknown_),
                     "; the model's labels are ", QuotedList(labels_.entries()));
    }
    if (rows_ == 0) return NothingToScoreError();
    if (!options_.positive_label.empty() && positive_ == kMissingCode) {
      return Invalid("the positive label ", Quoted(options_.positive_label),
                     " is not among the model's labels: ", QuotedList(labels_.entries()));
    }
    return absl::OkStatus();
  }

  void AddPositiveClass(Metrics& metrics) const {
    const Tally& tally = tallies_[positive_];
    metrics.positive_label = labels_.entries()[positive_];
    if (tally.given() > 0) metrics.values.push_back({"precision", tally.precision()});
    if (tally.actual > 0) metrics.values.push_back({"recall", tally.recall()});
    if (tally.given() + tally.actual > 0) metrics.values.push_back({"f1", tally.f1()});
  }

  // Over the labels that some row has or was given.
  void AddMeansOverClasses(Metrics& metrics) const {
    double classes = 0;
    double precision = 0;
    double recall = 0;
    double f1 = 0;
    for (const Tally& tally : tallies_) {
      if (tally.actual + tally.given() == 0) continue;
      ++classes;
      precision += tally.precision();
      recall += tally.recall();
      f1 += tally.f1();
    }
    metrics.values.push_back({"precision", precision / classes});
    metrics.values.push_back({"recall", recall / classes});
    metrics.values.push_back({"f1", f1 / classes});
  }

  void AddTables(Metrics& metrics) const {
    for (size_t code = 0; code < labels_.size(); ++code) {
      const Tally& tally = tallies_[code];
      metrics.classes.push_back(
          {labels_.entries()[code], tally.precision(), tally.recall(), tally.f1(), tally.actual});
    }
    for (const auto& [cell, weight] : confusion_) {
      metrics.confusion.push_back({cell.first, cell.second, weight});
    }
    std::ranges::sort(metrics.confusion, {}, [](const ConfusionCell& cell) {
      return std::pair(cell.actual, cell.predicted);
    });
  }

  ScoringOptions options_;
  Dictionary labels_;  // Every label that the model has had. Codes below are into this.
  int32_t positive_ = kMissingCode;
  Translation model_;
  Translation predicted_;
  Translation truth_;
  std::vector<int32_t> elements_;  // Where each label is in the current probabilities.

  uint64_t rows_ = 0;
  std::set<std::string> unknown_;
  std::vector<Tally> tallies_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, double> confusion_;
  LogLoss log_loss_;
  mutable ExactAuc auc_;  // Result sorts it.
  BinnedAuc binned_auc_;
};

}  // namespace

std::unique_ptr<Scorer> MakeClassificationScorer(const ScoringOptions& options) {
  return std::make_unique<ClassificationScorer>(options);
}

}  // namespace learnd
