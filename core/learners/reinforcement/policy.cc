#include "core/learners/reinforcement/policy.h"

#include "core/evaluate/tasks.h"
#include "core/features/levels.h"
#include "core/features/text.h"
#include "core/learners/online/row_updates.h"
#include "core/learners/reinforcement/learners.h"
#include "core/math/draws.h"
#include "core/math/quick_random.h"
#include "core/model/basic_model.h"

namespace learnd {

ParameterSpec ActionsParameter() {
  return {"actions", ParameterSpec::Type::kText, "",
          "Every action, separated by commas. By default, those that the rows have shown."};
}

absl::StatusOr<ActionSet> ActionSet::Choose(const Parameters& parameters, const Dataset& sample,
                                            const Signature& signature) {
  ActionSet set;
  std::vector<std::string> names = parameters.List("actions");
  set.closed_ = !names.empty();
  if (!set.closed_) {
    ASSIGN_OR_RETURN(const Table seen, ExtractRoles(sample.table, signature,
                                                    Schema{{kActionRole, ColumnType::kCategory}}));
    names = Levels::Of(seen.column(0)).names();
    std::erase(names, "");
  }
  set.actions_ = Dictionary(names);
  if (set.size() >= (set.closed_ ? 2 : 1) && set.size() <= kMost) return set;
  return Invalid("there must be from 2 to ", kMost, " actions, not ", set.size(),
                 "; list them with --set actions=A,B");
}

absl::StatusOr<ActionSet> ActionSet::Load(const StateReader& state, const Parameters& parameters) {
  ActionSet set;
  set.closed_ = !parameters.List("actions").empty();
  ASSIGN_OR_RETURN(set.actions_, LoadDictionary(state, "actions"));
  if (set.size() == 0 || set.size() > kMost) return state.Damaged("it has no actions, or too many");
  return set;
}

absl::StatusOr<size_t> ActionSet::Resolve(absl::string_view action) const {
  if (action.empty()) return Invalid("the action is missing");
  if (const int32_t index = actions_.Find(action); index >= 0) return index;
  if (closed_)
    return Invalid("the action ", Quoted(action), " is not one of ", QuotedList(names()));
  if (size() == kMost) return Invalid("there are already ", kMost, " actions");
  return size();
}

void OfferSeedRole(const Table& sample, Signature& signature) {
  if (sample.Find(kSeedRole) == nullptr)
    signature.roles.try_emplace(kSeedRole, kSeedRole, ColumnType::kCategory);
}

absl::StatusOr<RowDraws> RowDraws::Of(const Table& rows, const Signature& signature,
                                      const PredictContext& context) {
  ASSIGN_OR_RETURN(const Table seeds,
                   ExtractRoles(rows, signature, Schema{{kSeedRole, ColumnType::kCategory}}));
  return RowDraws(seeds.column(0), context.entropy);
}

double RowDraws::operator()(size_t row, uint64_t fallback) const {
  if (seeds_.code(row) != kMissingCode) return QuickRandom(StableHash(seeds_.text(row))).Uniform();
  return QuickRandom(entropy_ != 0 ? entropy_ + row : fallback).Uniform();
}

void PolicyRows::Add(std::span<const double> values, std::span<const double> probabilities,
                     double draw) {
  actions_.push_back(static_cast<int32_t>(DrawIndex(probabilities, draw)));
  best_.push_back(static_cast<int32_t>(std::ranges::max_element(values) - values.begin()));
  propensities_.push_back(probabilities[actions_.back()]);
  widths_.push_back(values.size());
  values_.insert(values_.end(), values.begin(), values.end());
  probabilities_.insert(probabilities_.end(), probabilities.begin(), probabilities.end());
}

std::vector<NamedColumn> PolicyRows::Finish(const ActionSet& actions) && {
  const Strings names = actions.names();
  const auto vectors = [&](const std::vector<double>& ragged) {
    std::vector<double> padded(widths_.size() * names.size());
    const double* next = ragged.data();
    for (size_t row = 0; row < widths_.size(); next += widths_[row++])
      std::copy_n(next, widths_[row], &padded[row * names.size()]);
    return Column::Vectors(Buffer<double>(std::move(padded)), names.size(), names);
  };
  return {{kActionRole, Column::Categories(std::move(actions_), names)},
          {kPropensityRole, DoubleColumn(std::move(propensities_))},
          {"best_action", Column::Categories(std::move(best_), names)},
          {kProbabilitiesColumn, vectors(probabilities_)},
          {"values", vectors(values_)}};
}

}  // namespace learnd
