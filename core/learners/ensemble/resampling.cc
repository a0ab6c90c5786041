// Bagging and AdaBoost: many members from the same children, on differently weighted rows.

#include <numeric>

#include "core/evaluate/splits.h"
#include "core/learners/ensemble/ensemble_learner.h"
#include "core/learners/ensemble/learners.h"
#include "core/math/loss.h"
#include "core/math/random.h"

namespace learnd {
namespace {

ParameterSpec MembersParameter(std::string count, std::string help) {
  return {.name = "members",
          .type = ParameterSpec::Type::kInteger,
          .default_value = std::move(count),
          .help = std::move(help) + " Several children take turns.",
          .min = 1,
          .max = 10000};
}

// Each class is drawn from separately, so that none is lost. A row that is drawn twice gets twice
// the weight: a copy would be on both sides of a child's own hold-out.
Lesson Bootstrap(const EnsembleFit& fit, std::span<const std::vector<uint32_t>> groups,
                 size_t member) {
  Random random(fit.seed() * 10007 + member);
  std::vector<uint32_t> draws(fit.all.rows());
  for (const std::vector<uint32_t>& group : groups) {
    const double count = std::ceil(fit.parameters.Real("sample_fraction") * group.size());
    for (size_t draw = 0; draw < count; ++draw) ++draws[group[random.Below(group.size())]];
  }
  std::vector<uint32_t> rows;
  std::vector<double> weights;
  for (uint32_t row = 0; row < draws.size(); ++row) {
    if (draws[row] == 0) continue;
    rows.push_back(row);
    weights.push_back(draws[row] * fit.all.Weight(row));
  }
  Lesson lesson = fit.all.Select(std::move(rows));
  lesson.weights = std::move(weights);
  return lesson;
}

absl::StatusOr<Committee> FitBagging(const EnsembleFit& fit, FitResult& /*result*/) {
  const std::vector<int32_t> one_group(fit.labels.empty() ? fit.all.rows() : 0);
  const auto groups =
      RowsByClass(fit.labels.empty() ? one_group : fit.all.classes.span(), fit.outputs());
  Committee committee = {.weights = std::vector<double>(fit.parameters.Integer("members"), 1)};
  committee.members.resize(committee.weights.size());
  RETURN_IF_ERROR(fit.ForEach(committee.members.size(), [&](size_t i) -> absl::Status {
    ASSIGN_OR_RETURN(FitResult member,
                     fit.Fit(i % fit.children.size(), Bootstrap(fit, groups, i), i));
    committee.members[i] = std::move(member.model);
    return absl::OkStatus();
  }));
  return committee;
}

// Each row's loss from 0 to 1: whether the vote is wrong, or the error as a share of the largest.
std::vector<double> RowLosses(const EnsembleFit& fit, std::span<const double> outputs) {
  std::vector<double> losses(fit.all.rows());
  for (size_t row = 0; row < losses.size(); ++row) {
    losses[row] = fit.labels.empty() ? std::abs(outputs[row] - fit.all.values[row])
                                     : 1 - outputs[row * fit.outputs() + fit.all.classes[row]];
  }
  const double largest = std::ranges::max(losses);
  for (double& loss : losses) loss = largest > 0 ? loss / largest : 0;
  return losses;
}

// The factor of at most 1 for the summed `votes` whose softmax has the least log loss. With more
// than two classes, the votes as they are would be much too sure.
double ChooseTemperature(const EnsembleFit& fit, std::span<const double> votes) {
  const size_t classes = fit.outputs();
  const size_t step = 1 + fit.all.rows() * classes / 20'000;
  std::vector<double> probabilities(classes);
  double low = -16;  // Logarithms.
  double high = 0;
  while (high - low > 0.01) {
    const double middle = (low + high) / 2;
    double slope = 0;
    for (size_t row = 0; row < fit.all.rows(); row += step) {
      const auto own = votes.subspan(row * classes, classes);
      std::ranges::fill(probabilities, 0);
      AddScaled(std::exp(middle), own, probabilities);
      Softmax(std::span(probabilities));
      // As if one further row were wrong, so that a perfect fit does not give certainty.
      const double doubt = 1.0 / static_cast<double>(fit.all.rows() + 2);
      const double mean =
          std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(classes);
      slope += fit.all.Weight(row) *
               (Dot(probabilities, own) - (1 - doubt) * own[fit.all.classes[row]] - doubt * mean);
    }
    (slope > 0 ? high : low) = middle;
  }
  return std::exp(high);
}

// SAMME (Zhu and others 2009) for labels, and AdaBoost.R2 (Drucker 1997) for values.
absl::StatusOr<Committee> FitAdaBoost(const EnsembleFit& fit, FitResult& result) {
  const bool classifies = !fit.labels.empty();
  const size_t rounds = fit.parameters.Integer("members");
  const double wrong_labels = classifies ? static_cast<double>(fit.labels.size() - 1) : 1;
  std::vector<double> weights(fit.all.rows());
  for (size_t row = 0; row < weights.size(); ++row) weights[row] = fit.all.Weight(row);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> votes(classifies ? weights.size() * fit.outputs() : 0);
  Committee committee = {classifies ? Combination::kVoteOdds : Combination::kMedian};
  Lesson lesson = fit.all;
  for (size_t round = 0; round < rounds; ++round) {
    fit.context.ReportProgress("fitting members", static_cast<double>(round) / rounds);
    ASSIGN_OR_RETURN(FitResult member, fit.Fit(round % fit.children.size(), lesson, round));
    ASSIGN_OR_RETURN(const auto outputs, fit.Outputs(*member.model, lesson.inputs, classifies));
    const std::vector<double> losses = RowLosses(fit, outputs);
    const double error = Dot(losses, weights) / total;
    const double bounded = std::clamp(error, 1e-10, 1 - 1e-10);
    const double merit = std::log(wrong_labels * (1 - bounded) / bounded);
    if (merit > 0 || round == 0) {
      committee.members.push_back(std::move(member.model));
      committee.weights.push_back(fit.parameters.Real("learning_rate") * std::max(merit, 1e-6));
      if (classifies) AddScaled(committee.weights.back(), outputs, votes);
    }
    if (merit <= 0 || error == 0) {
      result.notes.push_back(absl::StrCat("Stopped at member ", round + 1, ", which ",
                                          error == 0 ? "made no error." : "was too weak to help."));
      break;
    }
    for (size_t row = 0; row < weights.size(); ++row) {
      weights[row] *= std::exp(committee.weights.back() * (losses[row] - 1));
    }
    const double factor = total / std::accumulate(weights.begin(), weights.end(), 0.0);
    const double least = 1e-15 * total / static_cast<double>(weights.size());
    for (double& weight : weights) weight = std::max(weight * factor, least);
    lesson.weights = weights;
  }
  const double temperature = classifies ? ChooseTemperature(fit, votes) : 1;
  for (double& weight : committee.weights) weight *= temperature;
  return committee;
}

EnsembleKind BaggingKind() {
  return {.name = "bagging",
          .summary = "The mean of members fitted on bootstrap samples. By default, of trees.",
          .parameters = {MembersParameter("10", "How many to fit."),
                         {.name = "sample_fraction",
                          .default_value = "1",
                          .help = "The size of each sample, as a share of the rows.",
                          .min = 0.001,
                          .max = 1}},
          .default_children = {{"tree", {{"pruning", "0"}, {"min_leaf_rows", "5"}}}},
          .fit = FitBagging};
}

EnsembleKind AdaBoostKind() {
  return {
      .name = "adaboost",
      .summary = "Members that each attend to the errors of those before. By default, small trees.",
      .parameters = {MembersParameter("50", "The most to fit."),
                     {.name = "learning_rate",
                      .default_value = "1",
                      .help = "Multiplies each member's weight.",
                      .min = 1e-6,
                      .max = 2}},
      .default_children = {{"tree", {{"pruning", "0"}, {"max_depth", "3"}}}},
      .fit = FitAdaBoost};
}

}  // namespace

CatalogEntry BaggingEntry() { return EnsembleEntry<BaggingKind>(); }
CatalogEntry AdaBoostEntry() { return EnsembleEntry<AdaBoostKind>(); }

}  // namespace learnd
