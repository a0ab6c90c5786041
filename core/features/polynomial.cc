#include "core/features/polynomial.h"

#include <map>

namespace learnd {

absl::StatusOr<Polynomial> Polynomial::Of(size_t inputs, uint32_t degree) {
  Polynomial polynomial;
  polynomial.inputs_ = inputs;
  size_t term = 0;
  for (uint32_t reached = 1; reached < degree; ++reached) {
    for (const size_t end = polynomial.size(); term < end; ++term) {
      for (size_t input = polynomial.LastInput(term); input < inputs; ++input) {
        if (polynomial.size() >= kMaxTerms) {
          return Invalid("degree ", degree, " of ", inputs, " numbers gives more than ", kMaxTerms,
                         " terms; lower degree or ignore some columns");
        }
        polynomial.products_.emplace_back(term, input);
      }
    }
  }
  return polynomial;
}

std::vector<std::string> Polynomial::Names(std::vector<std::string> names) const {
  // Of each term: the name of what precedes its last input, and that input's power.
  std::vector<std::pair<std::string, int>> parts(inputs_, {"", 1});
  for (const auto& [term, input] : products_) {
    const auto part = LastInput(term) == input
                          ? std::pair(parts[term].first, parts[term].second + 1)
                          : std::pair(names[term] + "*", 1);
    names.push_back(part.first + names[input]);
    if (part.second > 1) absl::StrAppend(&names.back(), "^", part.second);
    parts.push_back(part);
  }
  return names;
}

std::vector<std::vector<Polynomial::Multiple>> Polynomial::MultiplyOut(
    std::span<const double> shift, std::span<const double> scale) const {
  std::vector<size_t> first_product(size());
  for (size_t i = products_.size(); i-- > 0;) first_product[products_[i].term] = inputs_ + i;
  const auto times = [&](std::span<const Multiple> sum, size_t input) {
    std::map<size_t, long double> factors;
    for (const auto& [term, factor] : sum) {
      const size_t higher = term == size() ? input : first_product[term] + input - LastInput(term);
      factors[higher] += factor * scale[input];
      factors[term] -= factor * scale[input] * shift[input];
    }
    std::vector<Multiple> product;
    product.reserve(factors.size());
    for (const auto& [term, factor] : factors) product.emplace_back(term, factor);
    return product;
  };
  const Multiple one = {size(), 1};
  std::vector<std::vector<Multiple>> sums(size());
  for (size_t input = 0; input < inputs_; ++input) sums[input] = times({&one, 1}, input);
  for (size_t i = 0; i < products_.size(); ++i) {
    sums[inputs_ + i] = times(sums[products_[i].term], products_[i].input);
  }
  return sums;
}

}  // namespace learnd
