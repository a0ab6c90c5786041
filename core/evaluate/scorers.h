#pragma once

#include <memory>

#include "core/model/task.h"

namespace learnd {

// Accuracy, precision, recall, F1, log loss and, with two labels, AUC.
//
// In a stream, a label that the model had not met when it scored a row has a missing probability.
// A row with such a label is a mistake, and its log loss is that of an even guess among the labels
// met so far and its own.
std::unique_ptr<Scorer> MakeClassificationScorer(const ScoringOptions& options);

// RMSE, MAE and R2.
std::unique_ptr<Scorer> MakeRegressionScorer(const ScoringOptions& options);

// An output of anomaly models that have a threshold: the category "false" or "true".
inline constexpr char kAnomalyColumn[] = "anomaly";

// AUC, and with the output above, precision, recall and F1. The anomalies are the rows with the
// positive label if one is named, and otherwise all rows without the commonest label. In a stream,
// the metrics are of the latest few thousand rows.
std::unique_ptr<Scorer> MakeAnomalyScorer(const ScoringOptions& options);

}  // namespace learnd
