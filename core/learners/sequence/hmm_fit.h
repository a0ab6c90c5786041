#pragma once

#include "core/features/grouped_rows.h"
#include "core/learners/sequence/emissions.h"
#include "core/learners/sequence/trellis.h"

namespace learnd {

// The most steps times states of one sequence.
inline constexpr size_t kLargestTrellis = 1 << 25;

// A hidden Markov model whose columns are independent given the state.
struct Hmm {
  // The first columns of `sequences`, one for each emission. Refuses a sequence that is too long.
  absl::StatusOr<std::vector<Observations>> Read(const GroupedRows& sequences,
                                                 PredictContext& context) const;
  // Sets `table` to the logarithms of the emissions of items [begin, end).
  void FillLogs(std::span<const Observations> columns, size_t begin, size_t end,
                std::vector<double>& table) const;

  MarkovChain chain;
  std::vector<std::unique_ptr<Emission>> emissions;
  std::vector<double> history;  // The log-likelihood at each round of Baum-Welch.
};

// Each of these takes a model whose emissions are as Emission::Of made them.

// By counting. `labels` has a state for each item, or kMissingCode.
absl::Status FitToLabels(const GroupedRows& sequences, std::span<const int32_t> labels,
                         const Catalog& catalog, FitContext& context, Hmm& hmm);

// By Baum-Welch from several random starts. `parameters` has restarts, max_iterations, tolerance
// and seed.
absl::Status FitByBaumWelch(const GroupedRows& sequences, const Parameters& parameters,
                            FitContext& context, Hmm& hmm);

}  // namespace learnd
