#pragma once

#include <span>
#include <vector>

#include "core/model/learner.h"

// The passes of a hidden Markov model over one sequence. A `table` has a value for each state at
// each step, step after step.

namespace learnd {

inline constexpr size_t kMaxStates = 256;

struct MarkovChain {
  size_t states() const { return start.size(); }

  std::vector<double> start;
  std::vector<double> transitions;  // From each state to each state.
};

// Working memory for the passes with one chain, which must outlive it.
class Trellis {
 public:
  Trellis(const MarkovChain& chain, const FitContext& context);

  // The likeliest states, given a table of the emissions' logarithms.
  void Viterbi(std::span<const double> table, int32_t* path);
  // Given the same table, which it spoils, writes for each step the logarithm of the probability of
  // its observation after those before. They add up to the sequence's log-likelihood.
  absl::Status Forward(std::span<double> table, double* step_logs);
  // After Forward on `table`: makes it the probability of each state given the whole sequence, and
  // adds the expected number of each transition to `transitions`.
  absl::Status Backward(std::span<double> table, double* transitions);

 private:
  absl::Status Poll();

  const MarkovChain& chain_;
  const FitContext& context_;
  const size_t states_;
  std::vector<double> log_transitions_;
  std::vector<double> forward_;  // A table whose rows add up to 1.
  size_t work_ = 0;
};

}  // namespace learnd
