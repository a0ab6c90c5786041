#include "core/learners/trees/shap.h"

#include <algorithm>
#include <cmath>
#include <numbers>

// With u and k the two parts of a Passage, and f(t) = u (1 - t) + k t, a leaf of value v gives term
// i
//
//   v (k_i - u_i) * integral from 0 to 1 of the product of f_j(t) over the other terms j on its
//   path.
//
// The product is a polynomial, so Gauss-Legendre quadrature is exact, and stays accurate at any
// depth. On the way down, each node gets the product over all terms at each point t; on the way up,
// the sum of its leaves' products times their values. An edge then credits its term for all leaves
// below it, and takes back what an earlier edge of that term gave them.

namespace learnd::trees {
namespace {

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
  GaussLegendre(std::min(depth, terms.names.size()) / 2 + 1, points_, weights_);
  levels_.resize(4 * (depth + 1) * points_.size());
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

double ShapExplainer::Explain(std::span<const double> row, uint32_t output,
                              std::span<double> values) {
  row_ = row;
  output_ = output;
  values_ = values;
  std::ranges::fill(values, 0);
  std::fill_n(Level(0), points_.size(), 1);
  double expected = ensemble_.starts[output];
  for (const uint32_t root : roots_[output]) expected += Visit(root, 0);
  for (double& value : values) value = value * ensemble_.scale + 0.0;  // Never -0.
  return ensemble_.offset + ensemble_.scale * expected;
}

// A level holds the node's products, which the caller has set, then its sums, then two scratch
// arrays. Returns the mean of the leaves, weighted by cover.
double ShapExplainer::Visit(uint32_t place, size_t depth) {
  const size_t count = points_.size();
  const double* products = Level(depth);
  double* sums = Level(depth) + count;
  if (place >= kLeaf) {
    double value = 0;
    for (const LeafValue& own : ensemble_.leaf(place))
      value += own.output == output_ ? own.value : 0;
    for (size_t q = 0; q < count; ++q) sums[q] = value * products[q];
    return value;
  }
  const Split& split = ensemble_.splits[place];
  const Test& test = ensemble_.tests[split.test];
  const uint32_t term = terms_.of_feature[test.feature];
  const size_t taken = test.GoesRight(features_[test.feature], row_[test.feature]) ? 1 : 0;
  const double cover = double{split.cover[0]} + split.cover[1];
  const Passage before = passages_[term];
  const auto factor = [&](Passage passage, size_t q) {
    return passage.unknown + (passage.known - passage.unknown) * points_[q];
  };
  double* inverses = sums + count;
  double* credits = inverses + count;
  for (size_t q = 0; q < count; ++q) {
    sums[q] = 0;
    inverses[q] = 1 / factor(before, q);
  }
  double mean = 0;
  for (const size_t side : {0, 1}) {
    const double share = cover > 0 ? split.cover[side] / cover : 0.5;
    const Passage after = {before.unknown * share, side == taken ? before.known : 0};
    if (after.unknown + after.known < 1e-200) continue;
    double* below = Level(depth + 1);
    for (size_t q = 0; q < count; ++q) {
      below[q] = products[q] * inverses[q] * factor(after, q);
      credits[q] = weights_[q] * ((after.known - after.unknown) / factor(after, q) -
                                  (before.known - before.unknown) * inverses[q]);
    }
    passages_[term] = after;
    mean += share * Visit(split.next[side], depth + 1);
    double credit = 0;
    for (size_t q = 0; q < count; ++q) {
      credit += credits[q] * below[count + q];
      sums[q] += below[count + q];
    }
    values_[term] += credit;
  }
  passages_[term] = before;
  return mean;
}

}  // namespace learnd::trees
