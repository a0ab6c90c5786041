// Voting and stacking: one member from each child, fitted on all rows.

#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/splits.h"
#include "core/learners/ensemble/ensemble_learner.h"
#include "core/learners/ensemble/learners.h"
#include "core/learners/ensemble/mixture.h"

namespace learnd {
namespace {

using Outputs = std::vector<std::vector<double>>;  // Each member's, for every row.

std::vector<Recipe> UnlikeLearners() { return {{"forest"}, {"knn"}}; }

absl::StatusOr<std::vector<double>> VotingWeights(const Parameters& parameters, size_t children) {
  std::vector<double> weights;
  for (const std::string& item : parameters.List("weights")) {
    weights.push_back(ParseNumber(item).value_or(-1));
  }
  if (weights.empty()) weights.assign(children, 1);
  if (weights.size() != children || std::ranges::min(weights) < 0 ||
      !std::isnormal(std::accumulate(weights.begin(), weights.end(), 0.0))) {
    return Invalid("parameter \"weights\" needs ", children,
                   " numbers, one for each child, none below 0 and not all 0");
  }
  return weights;
}

void Seat(std::span<FitResult> members, Committee& committee, FitResult& result) {
  for (FitResult& member : members) {
    AddNotes(member, result);
    committee.members.push_back(std::move(member.model));
  }
}

absl::StatusOr<Committee> FitVoting(const EnsembleFit& fit, FitResult& result) {
  Committee committee;
  if (fit.parameters.Text("votes") == "hard") {
    committee.combination = fit.labels.empty() ? Combination::kMedian : Combination::kVoteShare;
  }
  ASSIGN_OR_RETURN(committee.weights, VotingWeights(fit.parameters, fit.children.size()));
  std::vector<FitResult> members(fit.children.size());
  RETURN_IF_ERROR(fit.ForEach(members.size(), [&](size_t i) -> absl::Status {
    ASSIGN_OR_RETURN(members[i], fit.Fit(i, fit.all));
    return absl::OkStatus();
  }));
  Seat(members, committee, result);
  return committee;
}

std::vector<double> BestShares(const EnsembleFit& fit, const Outputs& outputs) {
  const bool classifies = !fit.labels.empty();
  Outputs terms(outputs.size(), std::vector<double>(fit.all.rows()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t row = 0; row < fit.all.rows(); ++row) {
      terms[i][row] = classifies ? kLeastMixedProbability +
                                       outputs[i][row * fit.outputs() + fit.all.classes[row]]
                                 : outputs[i][row] - fit.all.values[row];
    }
  }
  return BestMixture(terms, fit.all.weights.span(), classifies).shares;
}

absl::Status CheckFolds(const EnsembleFit& fit, size_t folds) {
  size_t repeated = 0;
  for (const auto& rows : RowsByClass(fit.all.classes.span(), fit.labels.size())) {
    repeated += rows.size() > 1 ? 1 : 0;
  }
  if (fit.all.rows() >= folds && (fit.labels.empty() || repeated >= 2)) return absl::OkStatus();
  return Invalid("stacking needs a row for each of its ", folds, " folds, and to classify, two ",
                 "labels that each have two rows");
}

absl::StatusOr<Committee> FitStacking(const EnsembleFit& fit, FitResult& result) {
  const bool by_last = fit.parameters.Text("combiner") == "last_child";
  const size_t count = fit.children.size() - (by_last ? 1 : 0);
  const Folds folds(fit.all.rows(), fit.all.classes.span(), fit.parameters.Integer("folds"),
                    fit.seed());
  RETURN_IF_ERROR(CheckFolds(fit, folds.count()));
  const size_t width = fit.outputs();
  std::vector<FitResult> members(count);
  Outputs unseen(count, std::vector<double>(fit.all.rows() * width));
  RETURN_IF_ERROR(fit.ForEach(count * (folds.count() + 1), [&](size_t task) -> absl::Status {
    const size_t child = task % count;
    if (task < count) {
      ASSIGN_OR_RETURN(members[child], fit.Fit(child, fit.all));
      return absl::OkStatus();
    }
    const size_t fold = task / count - 1;
    const Buffer<uint32_t> held_out = folds.HeldOut(fold);
    ASSIGN_OR_RETURN(const FitResult member, fit.Fit(child, fit.all.Select(folds.Training(fold))));
    ASSIGN_OR_RETURN(const auto outputs,
                     fit.Outputs(*member.model, fit.all.inputs.Select(held_out)));
    for (size_t i = 0; i < held_out.size(); ++i) {
      std::copy_n(&outputs[i * width], width, &unseen[child][held_out[i] * width]);
    }
    return absl::OkStatus();
  }));
  Committee committee;
  if (by_last) {
    Lesson lesson = fit.all;
    lesson.inputs = Table(StackedColumns(std::move(unseen), fit.labels));
    ASSIGN_OR_RETURN(members.emplace_back(), fit.Fit(count, lesson));
    committee = {.combination = Combination::kLastMember, .weights = std::vector<double>(count)};
    committee.weights.push_back(1);
  } else {
    committee.weights = BestShares(fit, unseen);
  }
  Seat(members, committee, result);
  return committee;
}

EnsembleKind VotingKind() {
  using Type = ParameterSpec::Type;
  return {.name = "voting",
          .summary = "The mean or the majority of its children. By default, forest and knn.",
          .parameters = {{.name = "votes",
                          .type = Type::kChoice,
                          .default_value = "soft",
                          .help = "soft takes the mean of probabilities or values. hard counts the "
                                  "predicted labels, or takes the median value.",
                          .choices = {"soft", "hard"}},
                         {.name = "weights",
                          .type = Type::kText,
                          .help = "One for each child, as in 2,1,1. By default they are equal."}},
          .default_children = UnlikeLearners(),
          .check = [](const Parameters& parameters,
                      size_t children) { return VotingWeights(parameters, children).status(); },
          .fit = FitVoting};
}

absl::Status CheckStacking(const Parameters& parameters, size_t children) {
  if (parameters.Text("combiner") != "last_child" || children > 1) return absl::OkStatus();
  return Invalid("combiner=last_child needs further children before the last");
}

EnsembleKind StackingKind() {
  using Type = ParameterSpec::Type;
  return {
      .name = "stacking",
      .summary =
          "Learns how to combine its children from their out-of-fold predictions. By "
          "default, forest and knn.",
      .parameters = {{.name = "folds",
                      .type = Type::kInteger,
                      .default_value = "5",
                      .help = "Each child is fitted once without each fold, and once on all rows.",
                      .min = 2,
                      .max = 100},
                     {.name = "combiner",
                      .type = Type::kChoice,
                      .default_value = "mixture",
                      .help = "mixture is the weighted mean of least log loss or squared error. "
                              "With last_child, that child learns from the others' predictions.",
                      .choices = {"mixture", "last_child"}}},
      .default_children = UnlikeLearners(),
      .check = CheckStacking,
      .fit = FitStacking};
}

}  // namespace

CatalogEntry VotingEntry() { return EnsembleEntry<VotingKind>(); }
CatalogEntry StackingEntry() { return EnsembleEntry<StackingKind>(); }

}  // namespace learnd
