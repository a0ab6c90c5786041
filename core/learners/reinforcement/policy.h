#pragma once

#include <span>
#include <vector>

#include "core/data/builders.h"
#include "core/model/model.h"
#include "core/model/parameters.h"

// What a bandit and a Q-learner share: a set of actions, and drawing one of them.

namespace learnd {

ParameterSpec ActionsParameter();

// Those that the parameter lists, which are then all there can be; or else those met so far.
class ActionSet {
 public:
  static constexpr size_t kMost = 1000;

  static absl::StatusOr<ActionSet> Choose(const Parameters& parameters, const Dataset& sample,
                                          const Signature& signature);
  static absl::StatusOr<ActionSet> Load(const StateReader& state, const Parameters& parameters);
  void Save(StateWriter& state) const { state.Texts("actions", actions_.entries()); }

  size_t size() const { return actions_.size(); }
  const std::vector<std::string>& names() const { return actions_.entries(); }
  // The index of `action`, which is size() if it is new; or why it cannot be learned.
  absl::StatusOr<size_t> Resolve(absl::string_view action) const;
  void Add(absl::string_view action) { actions_.Add(action); }

 private:
  Dictionary actions_;
  bool closed_ = false;
};

// Gives the role seed a column, if it has none, so that rows to predict may bring one.
void OfferSeedRole(const Table& sample, Signature& signature);

// The random number of each row, from 0 to 1. It comes from the row's seed if it has one, else from
// the call's entropy, and failing that from `fallback`, which should stand for the row and the
// model.
class RowDraws {
 public:
  // `seeds` are categories.
  RowDraws(Column seeds, uint64_t entropy) : seeds_(std::move(seeds)), entropy_(entropy) {}
  static absl::StatusOr<RowDraws> Of(const Table& rows, const Signature& signature,
                                     const PredictContext& context);

  double operator()(size_t row, uint64_t fallback) const;

 private:
  Column seeds_;
  uint64_t entropy_;
};

// Builds the outputs: "action", drawn from "probabilities"; its "propensity"; "best_action"; and
// "values", the expected worth of each action. An action that came after a row has 0 there.
class PolicyRows {
 public:
  void Add(std::span<const double> values, std::span<const double> probabilities, double draw);
  std::vector<NamedColumn> Finish(const ActionSet& actions) &&;

 private:
  std::vector<int32_t> actions_;
  std::vector<int32_t> best_;
  std::vector<double> propensities_;
  std::vector<uint32_t> widths_;
  std::vector<double> values_;
  std::vector<double> probabilities_;
};

}  // namespace learnd
