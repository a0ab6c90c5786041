#include "core/learners/trees/scoring.h"

#include <algorithm>
#include <numeric>

#include "core/math/aligned_vector.h"

namespace learnd::trees {
namespace {

using kernels::BinSplit;
using kernels::kMostCuts;
using kernels::kSweepRows;

// A sweep takes as long for one row as for kSweepRows.
constexpr size_t kFewestRowsToSweep = 16;
// The walks of one call. So many rows find the upper nodes of a large tree still in the cache.
constexpr size_t kWalks = 4096;
constexpr size_t kCachedBytes = 512 << 10;

// The columns of one feature.
struct FeatureCuts {
  std::vector<double> cuts;
  size_t first_column = 0;

  // The column and the bin that end at `cut`, or that hold it if it is a level.
  std::pair<uint32_t, uint8_t> Find(double cut, bool level) const {
    const size_t index = std::ranges::lower_bound(cuts, cut) - cuts.begin();
    return {first_column + index / kMostCuts, index % kMostCuts + (level ? 2 : 1)};
  }
};

std::vector<FeatureCuts> CollectCuts(std::span<const Test> tests, const Features& features) {
  std::vector<FeatureCuts> all(features.size());
  const auto tidy = [](std::vector<double>& cuts) {
    std::ranges::sort(cuts);
    cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
  };
  std::vector<std::vector<bool>> named(features.size());
  for (const Test& test : tests) {
    std::vector<double>& cuts = all[test.feature].cuts;
    if (!features[test.feature].has_levels()) {
      cuts.push_back(test.threshold);
      continue;
    }
    // A test that lists no level still needs a column in which to find missing values.
    if (test.levels.empty()) cuts.push_back(0);
    std::vector<bool>& listed = named[test.feature];
    listed.resize(features.levels(test.feature).size());
    for (const uint32_t level : test.levels) {
      if (level < listed.size() && listed[level]) continue;
      if (level < listed.size()) listed[level] = true;
      cuts.push_back(level);
    }
  }
  for (FeatureCuts& own : all) tidy(own.cuts);
  return all;
}

}  // namespace

bool PlanSweep(std::span<const BinSplit> splits, uint32_t root,
               std::vector<kernels::SweepStep>& steps, std::vector<uint32_t>& leaves) {
  const size_t steps_before = steps.size();
  leaves = {root};
  for (size_t mark = 0; mark < leaves.size(); ++mark) {
    // Rows that go left keep their mark.
    for (; leaves[mark] < kLeaf; leaves[mark] = splits[leaves[mark]].next[0]) {
      const BinSplit& split = splits[leaves[mark]];
      if (leaves.back() != split.next[1]) leaves.push_back(split.next[1]);
      if (leaves.size() > 256) {
        steps.resize(steps_before);
        return false;
      }
      steps.push_back({split.column, split.rule, static_cast<uint8_t>(mark),
                       static_cast<uint8_t>(leaves.size() - 1)});
    }
  }
  return true;
}

ScoringEngine::ScoringEngine(const Ensemble& ensemble, const Features& features)
    : ensemble_(ensemble) {
  BinTests(features);
  PlanTrees();
}

void ScoringEngine::BinTests(const Features& features) {
  std::vector<FeatureCuts> all = CollectCuts(ensemble_.tests, features);
  for (size_t feature = 0; feature < all.size(); ++feature) {
    all[feature].first_column = columns_.size();
    AddColumns(feature, features[feature].has_levels(), all[feature].cuts, columns_);
  }
  // A test whose levels lie in several columns has a part for each, and any may send a row right.
  std::vector<BinSplit> parts;
  std::vector<uint32_t> first_parts = {0};
  for (const Test& test : ensemble_.tests) {
    const FeatureCuts& own = all[test.feature];
    if (features[test.feature].has_levels()) {
      const auto add_part = [&](uint32_t column) {
        parts.push_back({column, static_cast<uint32_t>(kernels::kSetRule + sets_.size())});
        sets_.emplace_back();
      };
      add_part(own.Find(test.levels.empty() ? 0 : test.levels[0], true).first);
      if (test.missing_right) sets_.back().Add(kernels::kMissingBin);
      for (const uint32_t level : test.levels) {
        const auto [column, bin] = own.Find(level, true);
        if (column != parts.back().column) add_part(column);
        sets_.back().Add(bin);
      }
    } else {
      const auto [column, bin] = own.Find(test.threshold, false);
      parts.push_back({column, kernels::AboveRule(bin, test.missing_right)});
    }
    first_parts.push_back(parts.size());
  }
  splits_.resize(ensemble_.splits.size());
  for (size_t index = 0; index < ensemble_.splits.size(); ++index) {
    const Split& split = ensemble_.splits[index];
    std::array<uint32_t, 2> next = split.next;
    const uint32_t first = first_parts[split.test];
    for (uint32_t part = first + 1; part < first_parts[split.test + 1]; ++part) {
      splits_.push_back({parts[part].column, parts[part].rule, next});
      next[0] = splits_.size() - 1;
    }
    splits_[index] = {parts[first].column, parts[first].rule, next};
  }
}

void ScoringEngine::PlanTrees() {
  auto& [floats, doubles] = mark_values_;
  std::vector<uint32_t> leaves;
  for (const uint32_t root : ensemble_.roots) {
    Plan& plan = plans_.emplace_back(steps_.size(), 0, floats.size() + doubles.size());
    const auto has_the_one_output = [&](uint32_t leaf) {
      return ensemble_.leaf(leaf).size() == 1 &&
             ensemble_.leaf(leaf)[0].output == ensemble_.leaf(leaves[0])[0].output;
    };
    if (!PlanSweep(splits_, root, steps_, leaves) ||
        !std::ranges::all_of(leaves, has_the_one_output)) {
      steps_.resize(plan.first_step);
      walks_ = true;
      continue;
    }
    plan.steps = steps_.size() - plan.first_step;
    plan.marks = leaves.size();
    plan.output = ensemble_.leaf(leaves[0])[0].output;
    for (const uint32_t leaf : leaves) {
      const double value = ensemble_.leaf(leaf)[0].value;
      ensemble_.float_sums ? floats.push_back(static_cast<float>(value)) : doubles.push_back(value);
    }
  }
}

void ScoringEngine::Score(const FeatureValues& values, double* scores) const {
  ensemble_.float_sums ? ScoreAs<float>(values, scores) : ScoreAs<double>(values, scores);
}

// The sums of an output are one stride after those of the one before, like the bins.
template <class Sum>
void ScoringEngine::ScoreAs(const FeatureValues& values, double* scores) const {
  const size_t fitting = kCachedBytes / (columns_.size() + sizeof(Sum) * ensemble_.outputs());
  const size_t block_rows =
      std::min(values.rows(), walks_ ? std::clamp(fitting, kWalks / 4, kWalks) : kSweepRows);
  const size_t stride = block_rows < kFewestRowsToSweep ? block_rows : BinStride(block_rows);
  const size_t outputs = ensemble_.outputs();
  AlignedVector<uint8_t> bins(columns_.size() * stride);
  AlignedVector<Sum> sums(outputs * stride);
  for (size_t begin = 0; begin < values.rows(); begin += block_rows) {
    const size_t rows = std::min(block_rows, values.rows() - begin);
    FillBins(columns_, values, begin, begin + rows, bins.data(), stride);
    for (size_t k = 0; k < outputs; ++k) {
      std::fill_n(&sums[k * stride], stride, static_cast<Sum>(ensemble_.starts[k]));
    }
    AddTrees({bins.data(), stride}, rows, sums.data());
    for (size_t row = 0; row < rows; ++row) {
      for (size_t k = 0; k < outputs; ++k) {
        *scores++ = ensemble_.offset + ensemble_.scale * sums[k * stride + row];
      }
    }
  }
}

template <class Sum>
void ScoringEngine::AddTrees(kernels::BinColumns bins, size_t rows, Sum* sums) const {
  const auto is_swept = [&](size_t tree) {
    return rows >= kFewestRowsToSweep && plans_[tree].marks > 0;
  };
  const std::span<const Sum> mark_values = std::get<std::vector<Sum>>(mark_values_);
  alignas(64) std::array<uint8_t, kSweepRows> marks;
  for (size_t tree = 0, count = 1; tree < plans_.size(); tree += std::exchange(count, 1)) {
    if (!is_swept(tree)) {
      const size_t most = std::min(kWalks / rows, plans_.size() - tree);
      while (count < most && !is_swept(tree + count)) ++count;
      AddWalked(tree, count, bins, rows, sums);
      continue;
    }
    const Plan& plan = plans_[tree];
    for (size_t row = 0; row < rows; row += kSweepRows) {
      kernels::Sweep(std::span(steps_).subspan(plan.first_step, plan.steps), sets_.data(),
                     bins.From(row), marks.data());
      kernels::AddByMark(marks.data(), mark_values.subspan(plan.first_mark, plan.marks),
                         sums + plan.output * bins.stride + row);
    }
  }
}

template <class Sum>
void ScoringEngine::AddWalked(size_t first_tree, size_t trees, kernels::BinColumns bins,
                              size_t rows, Sum* sums) const {
  std::array<uint16_t, kWalks> walkers;
  std::array<uint32_t, kWalks> places;
  const size_t count = trees * rows;
  if (count == 0) return;
  if (rows == 1) {
    std::fill_n(walkers.begin(), count, 0);
    std::copy_n(&ensemble_.roots[first_tree], count, places.begin());
  }
  for (size_t tree = 0; rows > 1 && tree < trees; ++tree) {
    std::iota(walkers.data() + tree * rows, walkers.data() + (tree + 1) * rows, 0);
    std::fill_n(&places[tree * rows], rows, ensemble_.roots[first_tree + tree]);
  }
  kernels::Walk(splits_.data(), sets_, bins, walkers.data(), {places.data(), count});
  for (size_t i = 0; i < count; ++i) {
    for (const auto& [output, value] : ensemble_.leaf(places[i])) {
      sums[output * bins.stride + walkers[i]] += static_cast<Sum>(value);
    }
  }
}

size_t ScoringEngine::MemoryBytes() const {
  size_t bytes = std::span(splits_).size_bytes() + std::span(sets_).size_bytes() +
                 std::span(steps_).size_bytes() + std::span(plans_).size_bytes() +
                 std::span(std::get<0>(mark_values_)).size_bytes() +
                 std::span(std::get<1>(mark_values_)).size_bytes();
  for (const BinColumn& column : columns_) bytes += sizeof(column) + column.bins() * sizeof(double);
  return bytes;
}

}  // namespace learnd::trees
