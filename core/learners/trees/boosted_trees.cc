// Gradient boosting: each round adds a small tree for each output, fitted to the loss's gradients.
// Early stopping finds the number of rounds on held-out rows, and then all rows are fitted afresh.

#include <cmath>
#include <deque>

#include "core/learners/trees/booster.h"
#include "core/learners/trees/learners.h"
#include "core/math/parallel.h"

namespace learnd {
namespace trees {
namespace {

using kernels::BoostingLoss;

constexpr size_t kFolds = 5;
// Below this, sampling rows and varying splits help; above, they blur more than they protect.
constexpr size_t kSmallTableRows = 5000;
constexpr size_t kMostAutomaticRounds = 3000;
constexpr size_t kRoundsWithoutStopping = 100;

bool StopsEarly(const Parameters& parameters) {
  return parameters.IsAuto("early_stopping") ? parameters.IsAuto("trees")
                                             : parameters.Flag("early_stopping");
}

size_t MostRounds(const Parameters& parameters, bool stops_early) {
  if (!parameters.IsAuto("trees")) return parameters.Integer("trees");
  return stops_early ? kMostAutomaticRounds : kRoundsWithoutStopping;
}

TreeLimits Limits(const Parameters& parameters) {
  const size_t depth = parameters.Integer("max_depth");
  if (parameters.IsAuto("max_leaves")) return {depth, depth > 0 ? 0U : 31U};
  return {depth, static_cast<size_t>(parameters.Integer("max_leaves"))};
}

BoostingOptions ChooseOptions(const BoostingProblem& problem, bool stops_early) {
  const Parameters& parameters = problem.training.parameters;
  // Randomness and small steps pay only if the rounds can grow to suit them.
  const auto real_or = [&](const char* name, double for_fixed_rounds, double for_stopping) {
    if (!parameters.IsAuto(name)) return parameters.Real(name);
    return stops_early ? for_stopping : for_fixed_rounds;
  };
  const bool small = problem.training.rows.rows() < kSmallTableRows;
  // The penalties are given in the target's units.
  const bool squared = problem.rows.loss == BoostingLoss::kSquared;
  const double unit = squared ? problem.scale : 1;
  return {.learning_rate = real_or("learning_rate", 0.1, 0.04),
          .rate_rises = stops_early && parameters.IsAuto("learning_rate"),
          .limits = Limits(parameters),
          .splitting = {.l1 = parameters.Real("l1") / unit,
                        .l2 = parameters.Real("l2"),
                        .min_gain = parameters.Real("min_gain") / unit / unit,
                        .min_leaf_rows = real_or("min_leaf_rows", 20, 10),
                        .row_fraction = real_or("row_fraction", 1, small ? 0.6 : 1),
                        .column_fraction = real_or("column_fraction", 1, 0.4),
                        .split_noise = real_or("split_noise", 0, small ? 10 : 0),
                        .keeps_leaf_rows = problem.rows.loss == BoostingLoss::kQuantile}};
}

// Follows the held-out loss from round to round.
class RoundChooser {
 public:
  RoundChooser(const BoostingOptions& options, double start, bool labels)
      : options_(options),
        start_(start),
        share_(labels ? 0.1 : 0.01),
        least_(start),
        to_beat_(start) {}

  void Add(double loss) {
    ++rounds_;
    if (loss >= least_ * (1 - 1e-5)) return;
    least_ = loss;
    best_ = rounds_;
    if (loss >= to_beat_) return;
    to_beat_ = loss - std::min(3e-4 * start_, share_ * loss);
    progressed_ = rounds_;
  }
  // Whether the scores have moved by a few whole steps with no progress worth having.
  bool HasStalled() const {
    return static_cast<double>(rounds_ - progressed_) >=
           std::clamp(2.5 / options_.RateAt(progressed_), 20.0, 500.0);
  }
  size_t best() const { return best_; }

 private:
  const BoostingOptions& options_;
  const double start_;
  // So much of the present loss is always progress. Where labels can be told apart perfectly, their
  // loss creeps down without end.
  const double share_;
  double least_;
  double to_beat_;
  size_t rounds_ = 0;
  size_t best_ = 0;
  size_t progressed_ = 0;
};

// The number of rounds with the least loss over the held-out parts, which may be 0.
size_t ChooseRounds(const BoostingProblem& problem, const BoostingOptions& options, size_t most,
                    QuickRandom& random) {
  constexpr size_t kRoundsAtOnce = 5;
  const Training& training = problem.training;
  const size_t rows = training.rows.rows();
  const std::vector<uint8_t> dealt = DealFolds(training, kFolds, random.Bits());
  const size_t folds = FoldsToTry(rows, kFolds);
  std::deque<Booster> boosters;
  double start = 0;
  for (size_t fold = 0; fold < folds; ++fold) {
    std::vector<uint8_t> held_out(rows);
    for (size_t row = 0; row < rows; ++row) held_out[row] = dealt[row] == fold ? 1 : 0;
    if (!std::ranges::contains(held_out, 0)) continue;
    boosters.emplace_back(problem, options, std::move(held_out),
                          std::max<size_t>(ThreadCount() / folds, 1), random.Bits());
    start += boosters.back().HeldOutLoss();
  }
  RoundChooser chooser(options, start, !training.targets.labels.empty());
  std::vector<std::array<double, kRoundsAtOnce>> losses(boosters.size());
  for (size_t done = 0; done < most && !chooser.HasStalled(); done += kRoundsAtOnce) {
    if (training.interruption.Happened()) break;
    training.context.ReportProgress("choosing the number of trees",
                                    static_cast<double>(done) / static_cast<double>(most));
    const size_t count = std::min(kRoundsAtOnce, most - done);
    ParallelFor(boosters.size(), [&](size_t fold) {
      for (double& loss : std::span(losses[fold]).first(count)) {
        boosters[fold].Round();
        loss = boosters[fold].HeldOutLoss();
      }
    });
    for (size_t round = 0; round < count; ++round) {
      double loss = 0;
      for (const auto& own : losses) loss += own[round];
      chooser.Add(loss);
    }
  }
  return chooser.best();
}

void FitAllRows(const BoostingProblem& problem, const BoostingOptions& options, size_t rounds,
                QuickRandom& random) {
  const Training& training = problem.training;
  Booster booster(problem, options, {}, ThreadCount(), random.Bits());
  Ensemble& ensemble = training.model.ensemble;
  ensemble.starts.assign(booster.starts().begin(), booster.starts().end());
  ensemble.offset = problem.offset;
  ensemble.scale = problem.scale;
  ensemble.float_sums = true;
  if (problem.rows.loss == BoostingLoss::kLogistic) ensemble.link = Link::kLogistic;
  if (problem.rows.loss == BoostingLoss::kSoftmax) ensemble.link = Link::kSoftmax;
  TreeCollector collector(training);
  for (size_t round = 0; round < rounds && !training.interruption.Happened(); ++round) {
    training.context.ReportProgress("growing trees",
                                    static_cast<double>(round) / static_cast<double>(rounds));
    const std::vector<BoostedTree> trees = booster.Round();
    for (uint32_t output = 0; output < trees.size(); ++output) {
      collector.Add(trees[output].tree, [&](uint32_t node) {
        return ensemble.AddLeaf(std::array{LeafValue{output, trees[output].values[node]}});
      });
    }
  }
}

absl::Status Grow(const Training& training) {
  const Parameters& parameters = training.parameters;
  const size_t labels = training.targets.labels.size();
  const std::string& named = parameters.Text("loss");
  if (labels > 0 && named != "auto") {
    return Invalid("loss=", named, " is for amounts, but the target was read as labels; leave it ",
                   "out, or use --set task=regression");
  }
  BoostingLoss loss = labels == 2 ? BoostingLoss::kLogistic : BoostingLoss::kSoftmax;
  if (labels == 0) {
    loss = named == "auto" || named == "squared" ? BoostingLoss::kSquared : BoostingLoss::kQuantile;
  }
  const BoostingProblem problem(training, loss,
                                named == "quantile" ? parameters.Real("quantile") : 0.5);
  const bool stops_early = StopsEarly(parameters) && training.rows.rows() >= 2 * kFolds;
  const BoostingOptions options = ChooseOptions(problem, stops_early);
  QuickRandom random(parameters.Integer("seed"));
  size_t rounds = MostRounds(parameters, stops_early);
  if (stops_early) {
    const size_t most = rounds;
    // More rows bear more rounds.
    rounds = std::min(ChooseRounds(problem, options, most, random) * 9 / 8, most);
    training.notes.push_back(
        rounds == most ? absl::StrCat("The held-out loss was still falling near the limit of ",
                                      most, " rounds; raise trees or learning_rate.")
                       : absl::StrCat("Held-out rows chose ", rounds, " rounds."));
  }
  FitAllRows(problem, options, rounds, random);
  training.model.facts = {{"rounds", static_cast<double>(rounds)},
                          {"learning_rate", options.learning_rate}};
  return absl::OkStatus();
}

size_t EstimateMemory(const Parameters& parameters, size_t rows, size_t columns, size_t labels) {
  const size_t outputs = labels > 2 ? labels : 1;
  const TreeLimits limits = Limits(parameters);
  size_t leaves = rows;
  if (limits.max_leaves > 0) leaves = std::min(leaves, limits.max_leaves);
  if (limits.max_depth > 0 && limits.max_depth < 32) {
    leaves = std::min(leaves, size_t{1} << limits.max_depth);
  }
  const size_t histogram = columns * kernels::kHistogramStride * sizeof(kernels::GradientPair);
  const size_t splitter =
      16 * rows + 3 * histogram + std::min(leaves * histogram, kMostHistogramBytes);
  const size_t runs = StopsEarly(parameters) ? FoldsToTry(std::max<size_t>(rows, 1), kFolds) : 1;
  const size_t splitters = std::max(runs, std::min(outputs, ThreadCount()));
  constexpr size_t kLeafBytes = 100;
  const size_t rounds = parameters.IsAuto("trees") ? 500 : parameters.Integer("trees");
  return rows * (2 * columns + 8 + runs * 12 * outputs) + splitters * splitter +
         rounds * outputs * leaves * kLeafBytes;
}

TreeMethod Method() {
  using Type = ParameterSpec::Type;
  return {
      .name = kBoostedTrees,
      .summary = "Gradient-boosted trees, usually the most accurate learner for a table.",
      .parameters =
          {TreesParameter("auto",
                          "How many rounds, or with early stopping the most. A round adds a tree, "
                          "or one for each of three or more labels. auto is 100, or with early "
                          "stopping 3000."),
           {.name = "early_stopping",
            .type = Type::kChoice,
            .default_value = "auto",
            .help = "Chooses the number of rounds on held-out rows, and then fits all rows. auto "
                    "does so unless trees is given.",
            .choices = {"auto", "true", "false"}},
           {.name = "learning_rate",
            .default_value = "auto",
            .help = "The share of each tree's step that is taken. auto is 0.1; with early stopping "
                    "it is 0.04 at first and rises by as much every 200 rounds, up to 0.25.",
            .min = 1e-6,
            .max = 1},
           MaxDepthParameter("0"),
           MaxLeavesParameter("auto", " auto is 31, or no limit if max_depth is given."),
           {.name = "min_leaf_rows",
            .type = Type::kInteger,
            .default_value = "auto",
            .help = "The fewest rows in a leaf, as estimated from its share of the Hessian. auto "
                    "is 20, or with early stopping 10.",
            .min = 1,
            .max = 1e9},
           {.name = "loss",
            .type = Type::kChoice,
            .default_value = "auto",
            .help = "For amounts. auto is squared for amounts and log loss for labels.",
            .choices = {"auto", "squared", "absolute", "quantile"}},
           {.name = "quantile",
            .default_value = "0.5",
            .help = "The quantile that loss=quantile predicts.",
            .min = 0.001,
            .max = 0.999},
           {.name = "l1", .default_value = "0", .help = "The penalty on the size of each leaf."},
           {.name = "l2", .default_value = "1", .help = "The penalty on half each leaf's square."},
           {.name = "min_gain",
            .default_value = "0",
            .help = "By how much a split must reduce the summed loss."},
           {.name = "row_fraction",
            .default_value = "auto",
            .help = "The share of the rows that each tree is grown on. auto is 1, or with early "
                    "stopping and under 5,000 rows 0.6.",
            .min = 0.001,
            .max = 1},
           {.name = "column_fraction",
            .default_value = "auto",
            .help = "The share of the features tried at each split. auto is 1, or with early "
                    "stopping 0.4.",
            .max = 1},
           {.name = "split_noise",
            .default_value = "auto",
            .help = "Varies the trees, by adding to each feature's gain a random amount up to this "
                    "many times what a split of pure noise gains. auto is 0, or with early "
                    "stopping and under 5,000 rows 10.",
            .max = 1e6}},
      .grow = Grow,
      .estimate_memory = EstimateMemory};
}

}  // namespace
}  // namespace trees

CatalogEntry BoostedTreesEntry() { return trees::TreeMethodEntry<trees::Method>(); }

}  // namespace learnd
