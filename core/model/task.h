#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/data/dataset.h"

namespace learnd {

struct Metric {
  std::string name;
  double value = 0;
};

struct ClassMetrics {
  std::string label;
  double precision = 0;
  double recall = 0;
  double f1 = 0;
  double support = 0;  // Total weight of the rows that have this label.
};

// A cell of the confusion matrix that is not zero. The indices are into Metrics::classes.
struct ConfusionCell {
  uint32_t actual = 0;
  uint32_t predicted = 0;
  double weight = 0;
};

struct Metrics {
  uint64_t rows = 0;
  std::vector<Metric> values;  // Only those that are defined for the rows seen.
  std::vector<ClassMetrics> classes;
  std::vector<ConfusionCell> confusion;
  std::string positive_label;  // With two classes, the one that precision, recall and f1 are of.
};

struct ScoringOptions {
  // For an endless stream: memory stays constant, so AUC is approximate; labels may appear
  // between calls; and Result is cheap, giving only `rows`, `values` and `positive_label`.
  bool streaming = false;
  // Empty means the later of two labels in LabelLess order.
  std::string positive_label;
  // If set, a task whose rows each have a loss appends it here, times the row's weight.
  std::vector<double>* losses = nullptr;
};

// Accumulates a task's metrics. Not thread-safe.
class Scorer {
 public:
  virtual ~Scorer() = default;
  // `predictions` is a model's output for the rows of `truth`, with PredictContext::for_scoring
  // unless this is a stream. Rows with no target are skipped.
  virtual absl::Status Add(const Table& predictions, const Dataset& truth) = 0;
  // Fails if the score would be meaningless, as when the data has labels that the model lacks.
  virtual absl::StatusOr<Metrics> Result() const = 0;
};

// Everything that depends on the kind of problem. No other code switches on the task.
struct Task {
  struct Role {
    std::string name;
    bool required = false;
  };
  enum class Split : uint8_t { kRandom, kStratified, kGrouped, kTimeOrdered };

  std::string name;
  std::vector<Role> roles;           // Columns that are not features.
  std::vector<std::string> outputs;  // The columns that every model of this task predicts.
  Split default_split = Split::kRandom;
  std::string main_metric;  // Decides which of two models is better.
  bool higher_is_better = false;
  // Null for a task that has no metrics.
  std::unique_ptr<Scorer> (*make_scorer)(const ScoringOptions& options) = nullptr;
  // What a model that ignores its inputs would predict for `rows` after seeing `training`.
  absl::StatusOr<Table> (*baseline)(const Dataset& training, const Table& rows) = nullptr;
};

}  // namespace learnd
