#include "core/learners/sequence/hmm_fit.h"

#include <numeric>

#include "core/math/cancellable.h"
#include "core/math/matrix.h"

namespace learnd {
namespace {

// The expected counts of starts and of transitions, and then each emission's sums.
class Tallies {
 public:
  explicit Tallies(const Hmm& hmm) : states_(hmm.chain.states()) {
    starts_.push_back(states_ * (1 + states_));
    for (const auto& emission : hmm.emissions) starts_.push_back(starts_.back() + emission->Sums());
    values_.resize(starts_.back() + 1);
  }

  double* transitions() { return &values_[states_]; }
  double* emission(size_t index) { return &values_[starts_[index]]; }
  double& log_likelihood() { return values_.back(); }
  std::span<double> values() { return values_; }

  void AddStates(const Hmm& hmm, std::span<const Observations> columns, size_t first,
                 std::span<const double> table) {
    for (size_t state = 0; state < states_; ++state) values_[state] += table[state];
    for (size_t i = 0; i < columns.size(); ++i)
      hmm.emissions[i]->Tally(columns[i], first, table, emission(i));
  }

  void EstimateChain(double smoothing, MarkovChain& chain) const {
    for (size_t row = 0; row <= states_; ++row) {
      const double* counts = &values_[row * states_];
      double* out = row == 0 ? chain.start.data() : &chain.transitions[(row - 1) * states_];
      const double total = std::reduce(counts, counts + states_) + smoothing * states_;
      for (size_t to = 0; to < states_; ++to) out[to] = (counts[to] + smoothing) / total;
    }
  }

 private:
  size_t states_;
  std::vector<size_t> starts_;
  std::vector<double> values_;
};

absl::StatusOr<Tallies> Expect(const Hmm& hmm, const GroupedRows& sequences,
                               std::span<const Observations> columns, const FitContext& context) {
  const size_t cells = sequences.offsets.back() * hmm.chain.states();
  Tallies total(hmm);
  const Shards shards(sequences.size(), 16 * cells, total.values().size(), cells);
  std::vector<Tallies> parts(shards.count, total);
  const absl::Status status = TryInParallel(shards.count, context, [&](size_t shard) {
    Trellis trellis(hmm.chain, context);
    std::vector<double> table;
    std::vector<double> logs;
    for (size_t i = shards.begin(shard); i < shards.end(shard); ++i) {
      const size_t begin = sequences.offsets[i];
      logs.resize(sequences.offsets[i + 1] - begin);
      if (logs.empty()) continue;
      hmm.FillLogs(columns, begin, begin + logs.size(), table);
      RETURN_IF_ERROR(trellis.Forward(table, logs.data()));
      RETURN_IF_ERROR(trellis.Backward(table, parts[shard].transitions()));
      parts[shard].AddStates(hmm, columns, begin, table);
      parts[shard].log_likelihood() += std::reduce(logs.begin(), logs.end());
    }
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  for (Tallies& part : parts) AddScaled(1, part.values(), total.values());
  return total;
}

}  // namespace

absl::StatusOr<std::vector<Observations>> Hmm::Read(const GroupedRows& sequences,
                                                    PredictContext& context) const {
  const size_t longest = std::min(kMostRowsInGroup, kLargestTrellis / chain.states());
  for (size_t i = 0; i < sequences.size(); ++i) {
    if (sequences.offsets[i + 1] - sequences.offsets[i] <= longest) continue;
    return absl::ResourceExhaustedError(
        absl::StrCat("with ", chain.states(), " states a sequence may have ", longest,
                     " items; divide the rows with --role sequence=COLUMN"));
  }
  std::vector<Observations> columns;
  for (size_t i = 0; i < emissions.size(); ++i) {
    ASSIGN_OR_RETURN(columns.emplace_back(), emissions[i]->Read(sequences.items[i], context));
  }
  return columns;
}

void Hmm::FillLogs(std::span<const Observations> columns, size_t begin, size_t end,
                   std::vector<double>& table) const {
  table.assign((end - begin) * chain.states(), 0);
  for (size_t i = 0; i < emissions.size(); ++i) emissions[i]->AddLogs(columns[i], begin, table);
}

absl::Status FitToLabels(const GroupedRows& sequences, std::span<const int32_t> labels,
                         const Catalog& catalog, FitContext& context, Hmm& hmm) {
  constexpr double kSmoothing = 0.2;
  PredictContext unused;
  ASSIGN_OR_RETURN(const std::vector<Observations> columns, hmm.Read(sequences, unused));
  const size_t states = hmm.chain.states();
  Tallies tallies(hmm);
  std::vector<double> table;
  for (size_t i = 0; i < sequences.size(); ++i) {
    if (i % 1024 == 0) RETURN_IF_ERROR(context.CheckCancelled());
    const std::span own =
        labels.subspan(sequences.offsets[i], sequences.offsets[i + 1] - sequences.offsets[i]);
    table.assign(own.size() * states, 0);
    for (size_t step = 0; step < own.size(); ++step) {
      if (own[step] < 0) continue;
      table[step * states + own[step]] = 1;
      if (step > 0 && own[step - 1] >= 0)
        ++tallies.transitions()[own[step - 1] * states + own[step]];
    }
    if (!own.empty()) tallies.AddStates(hmm, columns, sequences.offsets[i], table);
  }
  tallies.EstimateChain(kSmoothing, hmm.chain);
  for (size_t i = 0; i < columns.size(); ++i) {
    RETURN_IF_ERROR(hmm.emissions[i]->EstimateFromLabels(tallies.emission(i), catalog, context));
  }
  return absl::OkStatus();
}

absl::Status FitByBaumWelch(const GroupedRows& sequences, const Parameters& parameters,
                            FitContext& context, Hmm& hmm) {
  constexpr double kSmoothing = 1e-10;  // Leaves no path impossible.
  PredictContext unused;
  ASSIGN_OR_RETURN(const std::vector<Observations> columns, hmm.Read(sequences, unused));
  const size_t states = hmm.chain.states();
  const auto rounds = static_cast<size_t>(parameters.Integer("max_iterations"));
  const auto restarts = static_cast<size_t>(parameters.Integer("restarts"));
  const double least_gain = parameters.Real("tolerance") * sequences.offsets.back();
  Random random(parameters.Integer("seed"));
  Hmm best;
  // Two at a time, since one long sequence keeps only one thread busy.
  for (size_t first = 0; first < restarts; first += 2) {
    std::vector<Hmm> tries(std::min<size_t>(2, restarts - first));
    for (Hmm& trial : tries) {
      trial.chain = {std::vector(states, 1.0 / states), std::vector(states * states, 0.5 / states)};
      for (size_t state = 0; state < states; ++state)
        trial.chain.transitions[state * (states + 1)] += 0.5;
      for (size_t i = 0; i < columns.size(); ++i)
        trial.emissions.push_back(hmm.emissions[i]->Scatter(columns[i], random));
    }
    RETURN_IF_ERROR(TryInParallel(tries.size(), context, [&](size_t index) -> absl::Status {
      Hmm& trial = tries[index];
      for (size_t round = 0;; ++round) {
        if (index == 0)
          context.ReportProgress(
              "Baum-Welch",
              (first + tries.size() * static_cast<double>(round) / rounds) / restarts);
        ASSIGN_OR_RETURN(Tallies tallies, Expect(trial, sequences, columns, context));
        trial.history.push_back(tallies.log_likelihood());
        if (round == rounds ||
            (round > 0 && !(trial.history[round] - trial.history[round - 1] > least_gain))) {
          return absl::OkStatus();
        }
        tallies.EstimateChain(kSmoothing, trial.chain);
        for (size_t i = 0; i < columns.size(); ++i)
          trial.emissions[i]->Estimate(tallies.emission(i));
      }
    }));
    for (Hmm& trial : tries) {
      if (best.history.empty() || trial.history.back() > best.history.back())
        best = std::move(trial);
    }
  }
  hmm = std::move(best);
  return absl::OkStatus();
}

}  // namespace learnd
