#include <algorithm>
#include <cmath>

#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"

namespace learnd {
namespace {

absl::StatusOr<Column> RoleColumn(const Dataset& data, const Field& field) {
  ASSIGN_OR_RETURN(const Table bound, Bind(data.table, {&field, 1}));
  return bound.column(0);
}

absl::Status ReadClasses(const Column& numbers_or_labels, const std::string& name,
                         const Parameters& parameters, LabelledRows& out) {
  ASSIGN_OR_RETURN(const Column target, Convert(numbers_or_labels, {name, ColumnType::kCategory}));
  std::vector<bool> used(target.dictionary().size());
  for (size_t row = 0; row < target.rows(); ++row) used[target.code(row)] = true;

  Dictionary labels;
  if (parameters.Has("labels")) labels = Dictionary(parameters.List("labels"));
  const bool closed = labels.size() > 0;
  for (size_t code = 0; code < used.size(); ++code) {
    const std::string& label = target.dictionary()[code];
    if (!used[code]) continue;
    if (closed && labels.Find(label) == kMissingCode) {
      return Invalid("the target ", Quoted(name), " has the label ", Quoted(label),
                     ", which the parameter \"labels\" does not list");
    }
    labels.Add(label);
  }
  if (labels.size() > kMaxLabels) {
    return Invalid("the target ", Quoted(name), " has ", labels.size(), " labels; the limit is ",
                   kMaxLabels);
  }
  out.labels = labels.entries();
  std::ranges::sort(out.labels, LabelLess);
  labels = Dictionary(out.labels);
  std::vector<int32_t> class_of_code;
  for (const std::string& label : target.dictionary()) class_of_code.push_back(labels.Find(label));
  out.classes.resize(target.rows());
  for (size_t row = 0; row < target.rows(); ++row) {
    out.classes[row] = class_of_code[target.code(row)];
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LabelledRows> ReadLabelledRows(const Dataset& data, const Signature& signature,
                                              const Parameters& parameters,
                                              std::vector<std::string>& notes) {
  const Field& target_field = signature.roles.at(kTargetRole);
  ASSIGN_OR_RETURN(Column target, RoleColumn(data, target_field));
  const auto weight_field = signature.roles.find(kWeightRole);
  const bool weighted = weight_field != signature.roles.end();
  Column weights;
  if (weighted) {
    ASSIGN_OR_RETURN(weights, RoleColumn(data, weight_field->second));
  }

  LabelledRows out{.table = data.table};
  std::vector<uint32_t> kept;
  kept.reserve(target.rows());
  size_t unlabelled = 0;
  for (size_t row = 0; row < target.rows(); ++row) {
    if (target.missing(row)) {
      ++unlabelled;
      continue;
    }
    if (target.type() == ColumnType::kNumber && std::isinf(target.number(row))) {
      return Invalid("row ", row + 1, ", column ", Quoted(target_field.name),
                     ": the target is infinite");
    }
    if (weighted) {
      const double weight = weights.number(row);
      if (!std::isfinite(weight) || weight < 0) {
        return Invalid("row ", row + 1, ", column ", Quoted(weight_field->second.name),
                       ": a weight must be a finite number, 0 or more");
      }
      if (weight == 0) continue;
      out.weights.push_back(weight);
    }
    kept.push_back(row);
  }
  if (kept.empty()) {
    return Invalid("no row has a value in the target ", Quoted(target_field.name),
                   weighted ? " and a weight above 0" : "");
  }
  if (unlabelled > 0)
    notes.push_back(absl::StrCat("Left out ", unlabelled, " rows with no target."));
  if (kept.size() < target.rows()) {
    out.kept = std::move(kept);
    out.table = data.table.Select(out.kept);
    target = target.Select(out.kept);
  }
  if (signature.task == &RegressionTask()) {
    out.values.resize(target.rows());
    target.CopyNumbers(0, target.rows(), out.values.data(), 1);
  } else {
    RETURN_IF_ERROR(ReadClasses(target, target_field.name, parameters, out));
  }
  return out;
}

}  // namespace learnd
