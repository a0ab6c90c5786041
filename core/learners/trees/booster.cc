#include "core/learners/trees/booster.h"

#include <cmath>
#include <numeric>

#include "core/learners/trees/scoring.h"
#include "core/math/kernels/losses.h"

namespace learnd::trees {
namespace {

using kernels::BoostingLoss;
using kernels::kSweepRows;

constexpr size_t kBlockRows = 8 * kSweepRows;
// In log-odds. Newton's step for a rare label can be far too long.
constexpr double kLongestStep = 10;

struct Weighted {
  double value;
  double weight;
};

// The smallest value with at least `quantile` of the weight at or below it, by quickselect.
double Quantile(std::span<Weighted> values, double quantile) {
  const auto weight_of = [](std::span<const Weighted> part) {
    double sum = 0;
    for (const Weighted& own : part) sum += own.weight;
    return sum;
  };
  double wanted = quantile * weight_of(values);
  while (values.size() > 1) {
    const size_t half = values.size() / 2;
    std::ranges::nth_element(values, values.begin() + half, {}, &Weighted::value);
    const double lower = weight_of(values.first(half));
    values = lower >= wanted ? values.first(half) : values.subspan(half);
    wanted -= lower >= wanted ? 0 : lower;
  }
  return values.empty() ? 0 : values[0].value;
}

// Adds a tree to the scores of training rows.
class TreeAdder {
 public:
  explicit TreeAdder(const BoostedTree& boosted) : boosted_(boosted) {
    std::vector<uint32_t> leaves;
    if (!PlanSweep(boosted.tree.splits, boosted.tree.root, steps_, leaves)) return;
    for (const kernels::SweepStep& step : steps_) columns_.push_back(step.column);
    std::ranges::sort(columns_);
    columns_.erase(std::ranges::unique(columns_).begin(), columns_.end());
    for (const uint32_t leaf : leaves) by_mark_.push_back(boosted.values[leaf - kLeaf]);
  }

  // To kSweepRows rows.
  void Add(kernels::BinColumns bins, float* scores) const {
    const GrownTree& tree = boosted_.tree;
    if (!by_mark_.empty()) {
      // A sweep hops among more columns than the processor would follow by itself.
      for (const uint32_t column : columns_) {
        for (size_t row = 0; row < kSweepRows; row += 64) {
          __builtin_prefetch(bins.column(column) + row);
        }
      }
      alignas(64) std::array<uint8_t, kSweepRows> marks;
      kernels::Sweep(steps_, tree.sets.data(), bins, marks.data());
      return kernels::AddByMark<float>(marks.data(), by_mark_, scores);
    }
    std::array<uint16_t, kSweepRows> rows;
    std::array<uint32_t, kSweepRows> places;
    std::iota(rows.begin(), rows.end(), 0);
    places.fill(tree.root);
    kernels::Walk(tree.splits.data(), tree.sets, bins, rows.data(), places);
    for (const uint32_t row : rows) scores[row] += boosted_.values[places[row] - kLeaf];
  }

 private:
  const BoostedTree& boosted_;
  std::vector<kernels::SweepStep> steps_;
  std::vector<uint32_t> columns_;
  std::vector<float> by_mark_;
};

}  // namespace

double BoostingOptions::RateAt(size_t round) const {
  constexpr double kRoundsToDouble = 200;
  constexpr double kHighestRate = 0.25;
  if (!rate_rises) return learning_rate;
  return std::min(learning_rate * (1 + static_cast<double>(round) / kRoundsToDouble), kHighestRate);
}

BoostingProblem::BoostingProblem(const Training& fit, BoostingLoss loss, double quantile)
    : training(fit),
      panels(fit.rows),
      targets(fit.targets.classes.begin(), fit.targets.classes.end()),
      weights(fit.targets.weights.begin(), fit.targets.weights.end()) {
  if (const std::vector<double>& values = fit.targets.values; !values.empty()) {
    // A median of some rows: unlike the mean, one wild amount cannot drag it from the others.
    std::vector<Weighted> some;
    for (size_t row = 0; row < values.size(); row += values.size() / 1000 + 1) {
      some.push_back({values[row], 1});
    }
    offset = Quantile(some, 0.5);
    double spread = 0;
    for (const double value : values) spread += std::abs(value - offset) / values.size();
    if (spread > 0) scale = std::ldexp(1, std::max(std::ilogb(spread), -1000));
    targets.reserve(values.size());
    for (const double value : values)
      targets.push_back(static_cast<float>((value - offset) / scale));
  }
  rows = {.loss = loss,
          .quantile = static_cast<float>(quantile),
          .outputs = loss == BoostingLoss::kSoftmax ? fit.targets.labels.size() : 1,
          .stride = BinStride(targets.size()),
          .targets = targets.data(),
          .weights = weights.empty() ? nullptr : weights.data()};
}

Booster::Booster(const BoostingProblem& problem, BoostingOptions options,
                 std::vector<uint8_t> held_out, size_t threads, uint64_t seed)
    : problem_(problem),
      options_(options),
      held_out_(std::move(held_out)),
      threads_(threads),
      random_(seed),
      scores_(problem.rows.outputs * problem.rows.stride),
      gradients_(scores_.size()),
      hessians_(scores_.size()),
      rows_(problem.rows) {
  rows_.scores = scores_.data();
  rows_.gradients = gradients_.data();
  rows_.hessians = hessians_.data();
  for (size_t row = 0; row < held_out_.size(); ++row) {
    if (held_out_[row] != 0) held_out_rows_.push_back(row);
  }
  // With enough outputs, each thread grows whole trees.
  const size_t workers = rows_.outputs >= 2 * threads ? threads : 1;
  const Training& training = problem.training;
  splitters_.reserve(workers);
  while (splitters_.size() < workers) {
    splitters_.emplace_back(training.rows, problem.panels, options.splitting, threads / workers,
                            training.interruption);
  }
  FindStarts();
  for (size_t k = 0; k < rows_.outputs; ++k) {
    std::fill_n(scores_.data() + k * rows_.stride, rows_.stride, starts_[k]);
  }
  Advance({});
}

void Booster::FindStarts() {
  const Training& training = problem_.training;
  const std::vector<float>& targets = problem_.targets;
  const auto for_each_row = [&](const auto& visit) {
    for (size_t row = 0; row < targets.size(); ++row) {
      if (held_out_.empty() || held_out_[row] == 0) visit(targets[row], training.weight(row));
    }
  };
  if (rows_.loss == BoostingLoss::kQuantile) {
    std::vector<Weighted> values;
    for_each_row([&](double target, double weight) { values.push_back({target, weight}); });
    starts_.assign(1, static_cast<float>(Quantile(values, rows_.quantile)));
  } else if (rows_.loss == BoostingLoss::kSquared) {
    Weighted sum{};
    for_each_row([&](double target, double weight) {
      sum = {sum.value + weight * target, sum.weight + weight};
    });
    starts_.assign(1, static_cast<float>(sum.value / sum.weight));
  } else {
    // A label that no row has must keep a finite score.
    std::vector<double> totals(training.targets.labels.size(), 0.01);
    for_each_row([&](float label, double weight) { totals[static_cast<size_t>(label)] += weight; });
    const double unit =
        rows_.loss == BoostingLoss::kLogistic ? totals[0] : std::ranges::max(totals);
    for (const double total : std::span(totals).last(rows_.outputs)) {
      starts_.push_back(static_cast<float>(std::log(total / unit)));
    }
  }
}

std::vector<BoostedTree> Booster::Round() {
  std::vector<uint64_t> seeds(rows_.outputs);
  for (uint64_t& seed : seeds) seed = random_.Bits();
  std::vector<BoostedTree> trees(rows_.outputs);
  ShareOut(trees.size(), splitters_.size(), [&](size_t worker, size_t output) {
    if (problem_.training.interruption.Happened()) {
      trees[output].values = {0};
    } else {
      trees[output] = GrowOne(splitters_[worker], output, seeds[output]);
    }
  });
  Advance(trees);
  ++rounds_;
  return trees;
}

BoostedTree Booster::GrowOne(GradientSplitter& splitter, size_t output, uint64_t seed) const {
  splitter.Reset(rows_.gradients + output * rows_.stride, rows_.hessians + output * rows_.stride,
                 sizes_[output], held_out_.empty() ? nullptr : held_out_.data(), seed);
  BoostedTree boosted{GrowTree(splitter, options_.limits, problem_.training.interruption)};
  boosted.values.resize(boosted.tree.nodes());
  const std::vector<uint32_t> leaves = boosted.tree.Leaves();
  const bool by_quantile = rows_.loss == BoostingLoss::kQuantile;
  ForEach(leaves.size(), by_quantile && threads_ > 1, [&](size_t index) {
    const uint32_t leaf = leaves[index];
    // The gradient of a quantile's loss gives a direction, but no distance.
    double step = by_quantile ? ResidualQuantile(splitter.RowsOf(leaf)) : splitter.Step(leaf);
    if (!problem_.training.targets.labels.empty())
      step = std::clamp(step, -kLongestStep, kLongestStep);
    boosted.values[leaf] = static_cast<float>(options_.RateAt(rounds_) * step);
  });
  return boosted;
}

double Booster::ResidualQuantile(std::span<const uint32_t> rows) const {
  std::vector<Weighted> residuals;
  residuals.reserve(rows.size());
  for (const uint32_t row : rows) {
    residuals.push_back({rows_.targets[row] - rows_.scores[row], problem_.training.weight(row)});
  }
  return Quantile(residuals, rows_.quantile);
}

void Booster::Advance(std::span<const BoostedTree> trees) {
  const std::vector<TreeAdder> adders(trees.begin(), trees.end());
  const size_t rows = problem_.targets.size();
  const size_t blocks = (rows + kBlockRows - 1) / kBlockRows;
  std::vector<kernels::GradientSizes> parts(blocks * rows_.outputs);
  ForEach(blocks, threads_ > 1, [&](size_t block) {
    const size_t begin = block * kBlockRows;
    const size_t end = std::min(begin + kBlockRows, rows);
    for (size_t row = begin; row < end; row += kSweepRows) {
      for (size_t k = 0; k < adders.size(); ++k) {
        adders[k].Add(problem_.training.rows.bins().From(row),
                      scores_.data() + k * rows_.stride + row);
      }
    }
    kernels::FindGradients(rows_, begin, end, &parts[block * rows_.outputs]);
  });
  sizes_.assign(rows_.outputs, {});
  for (size_t i = 0; i < parts.size(); ++i) sizes_[i % rows_.outputs] += parts[i];
}

double Booster::HeldOutLoss() const {
  const Training& training = problem_.training;
  double total = 0;
  if (training.targets.labels.empty()) {
    for (const uint32_t row : held_out_rows_) {
      const double error = rows_.targets[row] - rows_.scores[row];
      const double slope = rows_.loss == BoostingLoss::kSquared ? error
                           : error > 0                          ? rows_.quantile
                                                                : rows_.quantile - 1;
      total += training.weight(row) * slope * error;
    }
    return total;
  }
  constexpr size_t kRows = 256;
  std::vector<double> scores(kRows * rows_.outputs);
  std::array<int32_t, kRows> classes;
  std::array<double, kRows> weights;
  std::array<double, kRows> curvatures;
  for (size_t first = 0; first < held_out_rows_.size(); first += kRows) {
    const size_t count = std::min(kRows, held_out_rows_.size() - first);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t row = held_out_rows_[first + i];
      classes[i] = training.targets.classes[row];
      weights[i] = training.weight(row);
      for (size_t k = 0; k < rows_.outputs; ++k) {
        scores[i * rows_.outputs + k] = rows_.scores[k * rows_.stride + row];
      }
    }
    total += kernels::ScoresToSlopes(rows_.outputs == 1 ? Loss::kLogistic : Loss::kSoftmax,
                                     {nullptr, classes.data(), weights.data()}, count,
                                     rows_.outputs, scores.data(), curvatures.data());
  }
  return total;
}

}  // namespace learnd::trees
