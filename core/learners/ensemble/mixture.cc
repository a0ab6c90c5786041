#include "core/learners/ensemble/mixture.h"

#include <algorithm>

#include "core/math/doubles.h"

namespace learnd {

// Each step moves weight between the two members whose slopes differ most.
Mixture BestMixture(std::span<const std::vector<double>> terms, std::span<const double> weights,
                    bool classifies) {
  const size_t rows = terms[0].size();
  std::vector<double> shares(terms.size(), 1.0 / static_cast<double>(terms.size()));
  std::vector<double> mixed(rows);
  for (const std::vector<double>& own : terms) AddScaled(shares[0], own, mixed);
  const auto slope = [&](size_t row, double value) {
    return (weights.empty() ? 1 : weights[row]) * (classifies ? -1 / value : value);
  };
  std::vector<double> row_slopes(rows);
  for (size_t iteration = 0; iteration < 20 * terms.size(); ++iteration) {
    for (size_t row = 0; row < rows; ++row) row_slopes[row] = slope(row, mixed[row]);
    std::vector<double> slopes;
    for (const std::vector<double>& own : terms) slopes.push_back(Dot(own, row_slopes));
    const size_t to = std::ranges::min_element(slopes) - slopes.begin();
    size_t from = to;
    for (size_t i = 0; i < shares.size(); ++i)
      from = shares[i] > 0 && slopes[i] > slopes[from] ? i : from;
    const auto gains_at = [&](double step) {
      double sum = 0;
      for (size_t row = 0; row < rows; ++row) {
        const double change = terms[to][row] - terms[from][row];
        sum += change * slope(row, mixed[row] + step * change);
      }
      return sum < 0;
    };
    double step = gains_at(shares[from]) ? shares[from] : 0;
    for (double high = shares[from]; high - step > 1e-4;) {
      const double middle = (step + high) / 2;
      (gains_at(middle) ? step : high) = middle;
    }
    if (step == 0) break;
    shares[from] -= step;
    shares[to] += step;
    AddScaled(step, terms[to], mixed);
    AddScaled(-step, terms[from], mixed);
  }
  return {std::move(shares), std::move(mixed)};
}

}  // namespace learnd
