#pragma once

#include "core/model/catalog.h"

// The model of every ensemble: members, and a rule that combines their outputs.

namespace learnd {

// The values are stored in models.
enum class Combination : uint8_t {
  kMean,       // The weighted mean of probabilities or values.
  kVoteShare,  // Each label's share of the weighted votes.
  kVoteOdds,   // The softmax of the weighted votes.
  kMedian,     // The weighted median of values.
  kLastMember  // The last member, which reads the others' outputs as StackedColumns.
};

struct Committee {
  Combination combination = Combination::kMean;
  std::vector<std::unique_ptr<Model>> members;
  std::vector<double> weights;  // One for each member; finite, not negative and not all 0.
};

// `labels` is empty for regression.
std::unique_ptr<Model> MakeCommitteeModel(std::string kind, Signature signature, Strings labels,
                                          Committee committee);
absl::StatusOr<std::unique_ptr<Model>> LoadCommitteeModel(std::string kind,
                                                          const StateReader& state,
                                                          const Catalog& catalog);

// A vector column for the MemberOutputs of each member: "child1", "child2" and so on.
std::vector<NamedColumn> StackedColumns(std::vector<std::vector<double>> outputs,
                                        const Strings& labels);

}  // namespace learnd
