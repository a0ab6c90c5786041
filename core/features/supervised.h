#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/parameters.h"

// What every classifier and regressor does first: decide the task and the columns, and read the
// target and the weights.

namespace learnd {

inline constexpr size_t kMaxLabels = 1000;
inline constexpr size_t kMostWholeNumberLabels = 20;

// `task`, which chooses among `tasks`.
ParameterSpec TaskParameter(std::span<const Task* const> tasks);
// `labels`: a closed set of labels, separated by commas.
ParameterSpec LabelsParameter();

// Whether data is all there is to learn from, or the first rows of a stream.
enum class Extent : uint8_t { kWhole, kPrefix };

// Classification for a target of text or of at most 20 distinct whole numbers, else regression.
// A prefix that cannot tell is an error.
absl::StatusOr<const Task*> InferTask(const Dataset& data, Extent extent);

// Checks the roles and chooses the inputs. `tasks` are those that the learner can do; among
// several, the parameter `task` or else InferTask decides. Columns that have a role, are ignored
// or are identifiers are left out. Undeclared strings become text if they read as prose, and
// categories otherwise. Choices are appended to `notes`. The inputs keep the table's order.
absl::StatusOr<Signature> ChooseSignature(const Dataset& data, std::span<const Task* const> tasks,
                                          const Parameters& parameters, Extent extent,
                                          std::vector<std::string>& notes);

// The order of labels: numbers by value, before other text by its bytes.
bool LabelLess(absl::string_view a, absl::string_view b);

// At least as many labels as a classifier of `data` would have, for estimating its memory.
size_t CountLabels(const Dataset& data, const Parameters& parameters);

// The rows of a data set that have a target and a weight above 0.
struct LabelledRows {
  Table table;                      // A view of those rows.
  std::vector<double> weights;      // Empty if there is no weight column.
  std::vector<double> values;       // Regression: finite targets.
  std::vector<std::string> labels;  // Classification: in LabelLess order.
  std::vector<int32_t> classes;     // Classification: indices into `labels`.
  Buffer<uint32_t> kept;            // Their indices in the data set; empty if it has no others.
};

// Fails if no row is left, on an infinite target, a weight that is missing, negative or
// infinite, a label outside the parameter `labels` if there is one, or over kMaxLabels labels.
absl::StatusOr<LabelledRows> ReadLabelledRows(const Dataset& data, const Signature& signature,
                                              const Parameters& parameters,
                                              std::vector<std::string>& notes);

// The outputs of ClassificationTask: labels.size() probabilities for each of `classes`.
Table ClassificationOutput(Buffer<int32_t> classes, Buffer<double> probabilities,
                           const Strings& labels);
// The output of RegressionTask.
Table RegressionOutput(Buffer<double> values);

}  // namespace learnd
