#include "core/learners/sequence/trellis.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace learnd {

Trellis::Trellis(const MarkovChain& chain, const FitContext& context)
    : chain_(chain), context_(context), states_(chain.states()) {}

absl::Status Trellis::Poll() {
  if ((work_ += states_ * states_ + 64) < 1 << 24) return absl::OkStatus();
  work_ = 0;
  return context_.CheckCancelled();
}

void Trellis::Viterbi(std::span<const double> table, int32_t* path) {
  const size_t n = states_;
  const size_t steps = table.size() / n;
  if (steps == 0) return;
  for (size_t i = log_transitions_.size(); i < n * n; ++i) {
    log_transitions_.push_back(std::log(chain_.transitions[i]));
  }
  // The score of the best path that ends in each state at each step.
  forward_.assign(table.size(), -INFINITY);
  for (size_t to = 0; to < n; ++to) forward_[to] = std::log(chain_.start[to]) + table[to];
  for (size_t step = 1; step < steps; ++step) {
    double* __restrict best = &forward_[step * n];
    for (size_t from = 0; from < n; ++from) {
      const double score = forward_[(step - 1) * n + from];
      const double* row = &log_transitions_[from * n];
      for (size_t to = 0; to < n; ++to)
        best[to] = best[to] > score + row[to] ? best[to] : score + row[to];
    }
    for (size_t to = 0; to < n; ++to) best[to] += table[step * n + to];
  }
  for (size_t step = steps; step-- > 0;) {
    double* scores = &forward_[step * n];
    for (size_t from = 0; step + 1 < steps && from < n; ++from) {
      scores[from] += log_transitions_[from * n + path[step + 1]];
    }
    path[step] = static_cast<int32_t>(std::max_element(scores, scores + n) - scores);
  }
}

// Leaves in `table` each emission over the probability of its step, as Backward needs it.
absl::Status Trellis::Forward(std::span<double> table, double* step_logs) {
  const size_t n = states_;
  forward_.assign(table.size(), 0);
  for (size_t step = 0; step * n < table.size(); ++step) {
    double* __restrict now = &forward_[step * n];
    double* emissions = &table[step * n];
    if (step == 0) std::ranges::copy(chain_.start, now);
    for (size_t from = 0; step > 0 && from < n; ++from) {
      const double share = forward_[(step - 1) * n + from];
      const double* row = &chain_.transitions[from * n];
      for (size_t to = 0; to < n; ++to) now[to] += share * row[to];
    }
    const double largest = *std::max_element(emissions, emissions + n);
    double total = 0;
    for (size_t state = 0; state < n; ++state) {
      emissions[state] = std::exp(emissions[state] - largest);
      total += now[state] * emissions[state];
    }
    const double inverse = 1 / total;
    for (size_t state = 0; state < n; ++state) now[state] *= emissions[state] *= inverse;
    step_logs[step] = largest + std::log(total);
    RETURN_IF_ERROR(Poll());
  }
  return absl::OkStatus();
}

absl::Status Trellis::Backward(std::span<double> table, double* transitions) {
  const size_t n = states_;
  std::array<double, kMaxStates> backward;
  std::array<double, kMaxStates> onward;
  std::fill_n(backward.begin(), n, 1);
  for (size_t step = table.size() / n; step-- > 0;) {
    for (size_t state = 0; state < n; ++state) {
      onward[state] = table[step * n + state] * backward[state];
      table[step * n + state] = forward_[step * n + state] * backward[state];
    }
    for (size_t from = 0; step > 0 && from < n; ++from) {
      const double share = forward_[(step - 1) * n + from];
      const double* row = &chain_.transitions[from * n];
      double* __restrict counts = transitions + from * n;
      double total = 0;
      for (size_t to = 0; to < n; ++to) {
        const double flow = row[to] * onward[to];
        counts[to] += share * flow;
        total += flow;
      }
      backward[from] = total;
    }
    RETURN_IF_ERROR(Poll());
  }
  return absl::OkStatus();
}

}  // namespace learnd
