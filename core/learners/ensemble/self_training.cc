#include "absl/strings/match.h"
#include "core/data/convert.h"
#include "core/evaluate/splits.h"
#include "core/learners/ensemble/ensemble_learner.h"
#include "core/learners/ensemble/learners.h"

namespace learnd {
namespace {

// Every row of the data. One with no target has the class kMissingCode, and the weight 1 if it has
// none.
struct AllRows {
  Table inputs;
  std::vector<int32_t> classes;
  std::vector<double> weights;  // Empty if there is no such column.
  std::vector<uint32_t> labelled;
  std::vector<uint32_t> unlabelled;
};

absl::StatusOr<AllRows> ReadAllRows(const EnsembleFit& fit) {
  AllRows all;
  std::vector<NamedColumn> columns;
  for (const NamedColumn& named : fit.all.inputs.columns()) {
    columns.emplace_back(named.name, *fit.data.table.Find(named.name));
  }
  all.inputs = Table(std::move(columns));
  ASSIGN_OR_RETURN(const Column target,
                   Convert(*fit.data.role(kTargetRole), fit.signature.roles.at(kTargetRole)));
  if (const Column* given = fit.data.role(kWeightRole)) {
    ASSIGN_OR_RETURN(const Column weights, Convert(*given, fit.signature.roles.at(kWeightRole)));
    for (size_t row = 0; row < weights.rows(); ++row) {
      all.weights.push_back(weights.missing(row) ? 1 : weights.number(row));
    }
  }
  all.classes.assign(target.rows(), kMissingCode);
  for (uint32_t row = 0; row < target.rows(); ++row) {
    if (!all.weights.empty() && all.weights[row] == 0) continue;
    if (!target.missing(row)) all.classes[row] = fit.all.classes[all.labelled.size()];
    (target.missing(row) ? all.unlabelled : all.labelled).push_back(row);
  }
  return all;
}

// The labelled rows, and of the others that `probabilities` gives to each class, the surest
// `share`. Taking from each class keeps an easy one from swallowing the rest.
Lesson WithSurest(const EnsembleFit& fit, const AllRows& all, std::span<const double> probabilities,
                  double share) {
  const size_t width = fit.outputs();
  std::vector<int32_t> guesses;
  for (size_t i = 0; i < all.unlabelled.size(); ++i) {
    const auto own = probabilities.subspan(i * width, width);
    guesses.push_back(static_cast<int32_t>(std::ranges::max_element(own) - own.begin()));
  }
  const auto confidence = [&](uint32_t i) { return probabilities[i * width + guesses[i]]; };
  const double threshold = fit.parameters.Real("threshold");
  std::vector<int32_t> classes = all.classes;
  std::vector<uint32_t> rows = all.labelled;
  for (std::vector<uint32_t>& group : RowsByClass(guesses, width)) {
    std::ranges::stable_sort(group, std::greater(), confidence);
    group.resize(static_cast<size_t>(std::ceil(share * static_cast<double>(group.size()))));
    for (const uint32_t i : group) {
      if (confidence(i) < threshold) break;
      classes[all.unlabelled[i]] = guesses[i];
      rows.push_back(all.unlabelled[i]);
    }
  }
  std::ranges::sort(rows);
  return Lesson{all.inputs, std::move(classes), {}, all.weights}.Select(std::move(rows));
}

// Every round guesses afresh, so an early mistake can be undone.
absl::StatusOr<Committee> FitSelfTraining(const EnsembleFit& fit, FitResult& result) {
  ASSIGN_OR_RETURN(const AllRows all, ReadAllRows(fit));
  ASSIGN_OR_RETURN(FitResult member, fit.Fit(0, fit.all));
  const size_t rounds = all.unlabelled.empty() ? 0 : fit.parameters.Integer("rounds");
  for (size_t round = 1; round <= rounds; ++round) {
    const double share = static_cast<double>(round) / static_cast<double>(rounds);
    fit.context.ReportProgress("labelling rows", static_cast<double>(round - 1) / rounds);
    ASSIGN_OR_RETURN(const auto probabilities,
                     fit.Outputs(*member.model, all.inputs.Select(all.unlabelled)));
    ASSIGN_OR_RETURN(member, fit.Fit(0, WithSurest(fit, all, probabilities, share)));
  }
  std::erase_if(result.notes, [](const std::string& note) {
    return absl::EndsWith(note, "rows with no target.");
  });
  result.notes.push_back(rounds == 0
                             ? "Every row has a label, so there was nothing to guess."
                             : absl::StrCat("Guessed labels for ", member.rows - fit.all.rows(),
                                            " of the ", all.unlabelled.size(), " rows with none."));
  result.rows = member.rows;
  AddNotes(member, result);
  Committee committee = {.weights = {1}};
  committee.members.push_back(std::move(member.model));
  return committee;
}

EnsembleKind SelfTrainingKind() {
  return {.name = "self_training",
          .summary =
              "Fits its child on the rows that have a label, and on its own surest guesses "
              "for those that have none. By default, logistic.",
          .tasks = {&ClassificationTask()},
          .parameters = {{.name = "rounds",
                          .type = ParameterSpec::Type::kInteger,
                          .default_value = "10",
                          .help = "Each round adopts a further equal share of the guesses for each "
                                  "label, surest first.",
                          .min = 1,
                          .max = 1000},
                         {.name = "threshold",
                          .default_value = "0.5",
                          .help = "A guess of a lower probability is never adopted.",
                          .max = 1}},
          .default_children = {{"logistic"}},
          .check =
              [](const Parameters& /*parameters*/, size_t children) {
                return children == 1 ? absl::OkStatus() : Invalid("it takes one child learner");
              },
          .fit = FitSelfTraining};
}

}  // namespace

CatalogEntry SelfTrainingEntry() { return EnsembleEntry<SelfTrainingKind>(); }

}  // namespace learnd
