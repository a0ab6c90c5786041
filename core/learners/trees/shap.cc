#include "core/learners/trees/shap.h"

#include <algorithm>
#include <cmath>
#include <numbers>

// Let u be the share of the cover that a term's splits on a path let through, k be 1 if they let
// the row through and otherwise 0, and f(t) = u (1 - t) + k t. Then a leaf of value v gives term i
//
//   v (k_i - u_i) * the integral over [0, 1] of the product of f_j(t) for the other terms j.
//
// The product is a polynomial, so Gauss-Legendre quadrature is exact, and stays accurate at any
// depth. On the way down, each node gets the product over all terms at each point t; on the way up,
// the sum of its leaves' products times their values. An edge then credits its term for all leaves
// below it, and takes back what an earlier edge of that term gave them.

namespace learnd::trees {
namespace {

// The points are a multiple of this, so that loops over them become vector instructions.
constexpr size_t kPointGroup = 4;

void Multiply(const double* a, const double* b, size_t count, double* __restrict products) {
  for (size_t q = 0; q < count; q += kPointGroup) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kPointGroup; ++i) products[q + i] = a[q + i] * b[q + i];
  }
}

// Adds `sums` times `scale` to `totals`, and returns the dot product of that with `credits`.
double PassUp(const double* sums, double scale, const double* credits, size_t count,
              double* __restrict totals) {
  std::array<double, kPointGroup> parts{};
  for (size_t q = 0; q < count; q += kPointGroup) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kPointGroup; ++i) {
      totals[q + i] += scale * sums[q + i];
      parts[i] += scale * sums[q + i] * credits[q + i];
    }
  }
  return (parts[0] + parts[2]) + (parts[1] + parts[3]);
}

// The roots of the Legendre polynomial by Newton's method, moved to [0, 1], and their weights.
void GaussLegendre(size_t count, std::vector<double>& points, std::vector<double>& weights) {
  const auto n = static_cast<double>(count);
  for (size_t i = 0; i < count; ++i) {
    double x = std::cos(std::numbers::pi * (static_cast<double>(i) + 0.75) / (n + 0.5));
    double slope = 0;
    for (int step = 0; step < 6; ++step) {
      double value = 1;
      double before = 0;
      for (size_t degree = 1; degree <= count; ++degree) {
        const auto k = static_cast<double>(degree);
        before = std::exchange(value, ((2 * k - 1) * x * value - (k - 1) * before) / k);
      }
      slope = n * (x * value - before) / (x * x - 1);
      x -= value / slope;
    }
    points.push_back((1 + x) / 2);
    weights.push_back(1 / ((1 - x * x) * slope * slope));
  }
}

// Calls visit(output) for each value of each leaf below `place`, until it returns false.
template <class Visit>
bool ForEachOutput(const Ensemble& ensemble, uint32_t place, const Visit& visit) {
  if (place >= kLeaf) return std::ranges::all_of(ensemble.leaf(place), visit, &LeafValue::output);
  return std::ranges::all_of(ensemble.splits[place].next,
                             [&](uint32_t next) { return ForEachOutput(ensemble, next, visit); });
}

}  // namespace

ShapExplainer::ShapExplainer(const Ensemble& ensemble, const Features& features,
                             const Features::Terms& terms, size_t depth)
    : ensemble_(ensemble),
      features_(features),
      terms_(terms),
      roots_(ensemble.outputs()),
      passages_(terms.names.size()) {
  const size_t needed = std::min(depth, terms.names.size()) / 2 + 1;
  GaussLegendre((needed + kPointGroup - 1) / kPointGroup * kPointGroup, points_, weights_);
  levels_.resize(depth + 1);
  for (Level& level : levels_) {
    level.ratios.resize(3 * points_.size());
    level.credits.resize(3 * points_.size());
  }
  std::vector<size_t> last_trees(roots_.size(), ensemble.roots.size());
  for (size_t tree = 0; tree < ensemble.roots.size(); ++tree) {
    size_t found = 0;
    ForEachOutput(ensemble, ensemble.roots[tree], [&](uint32_t output) {
      if (std::exchange(last_trees[output], tree) == tree) return true;
      roots_[output].push_back(ensemble.roots[tree]);
      return ++found < roots_.size();
    });
  }
}

double ShapExplainer::Explain(std::span<const Row> rows, uint32_t output) {
  rows_ = rows;
  output_ = output;
  for (Level& level : levels_) {
    level.products.assign(rows.size() * points_.size(), 1);
    level.sums.resize(level.products.size());
  }
  double expected = ensemble_.starts[output];
  for (const uint32_t root : roots_[output]) {
    expected += root >= kLeaf ? ValueOf(root) : Visit(root, 0);
  }
  for (const Row& row : rows) {
    for (double& share : std::span(row.shares, passages_.size())) {
      share = share * ensemble_.scale + 0.0;  // Never -0.
    }
  }
  return ensemble_.offset + ensemble_.scale * expected;
}

double ShapExplainer::ValueOf(uint32_t leaf) const {
  double value = 0;
  for (const LeafValue& own : ensemble_.leaf(leaf)) value += own.output == output_ ? own.value : 0;
  return value;
}

// A row that an earlier split on the term has stopped keeps a credit of 0.
void ShapExplainer::WeighEdge(double cover_before, double share, Level& below) const {
  const size_t count = points_.size();
  const double cover = cover_before * share;
#pragma GCC ivdep
  for (size_t q = 0; q < count; ++q) {
    const double t = points_[q];
    const double before = cover_before * (1 - t) + t;
    const double after = cover * (1 - t) + t;
    const double inverse = 1 / (before * after * (1 - t));
    const double over_before = inverse * after * (1 - t);
    const double credit_before = (1 - cover_before) * over_before;
    below.ratios[q] = share;
    below.ratios[count + q] = cover * (1 - t) * over_before;
    below.ratios[2 * count + q] = after * over_before;
    below.credits[count + q] = weights_[q] * (-inverse * before * after - credit_before);
    below.credits[2 * count + q] =
        weights_[q] * ((1 - cover) * inverse * before * (1 - t) - credit_before);
  }
}

// The caller has set the products of the split's level; this sets its sums. Returns the mean of the
// leaves, weighted by cover.
double ShapExplainer::Visit(uint32_t place, size_t depth) {
  const size_t count = points_.size();
  const Split& split = ensemble_.splits[place];
  const Test& test = ensemble_.tests[split.test];
  const uint32_t term = terms_.of_feature[test.feature];
  uint32_t right = 0;
  for (size_t r = 0; r < rows_.size(); ++r) {
    right |= uint32_t{test.GoesRight(features_[test.feature], rows_[r].features[test.feature])}
             << r;
  }
  const double cover = double{split.cover[0]} + split.cover[1];
  const Passage before = passages_[term];
  Level& own = levels_[depth];
  Level& below = levels_[depth + 1];
  std::ranges::fill(own.sums, 0);
  double mean = 0;
  for (const size_t side : {0, 1}) {
    const double share = cover > 0 ? split.cover[side] / cover : 0.5;
    const Passage after = {before.cover * share, before.rows & (side == 0 ? ~right : right)};
    const auto case_of = [&](size_t r) {
      return ((before.rows >> r & 1) + (after.rows >> r & 1)) * count;
    };
    WeighEdge(before.cover, share, below);
    for (size_t r = 0; r < rows_.size(); ++r) {
      Multiply(&own.products[r * count], &below.ratios[case_of(r)], count,
               &below.products[r * count]);
    }
    passages_[term] = after;
    const uint32_t next = split.next[side];
    const double value = next >= kLeaf ? ValueOf(next) : Visit(next, depth + 1);
    mean += share * value;
    const double* sums = next >= kLeaf ? below.products.data() : below.sums.data();
    for (size_t r = 0; r < rows_.size(); ++r) {
      rows_[r].shares[term] += PassUp(sums + r * count, next >= kLeaf ? value : 1,
                                      &below.credits[case_of(r)], count, &own.sums[r * count]);
    }
  }
  passages_[term] = before;
  return mean;
}

}  // namespace learnd::trees
