#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/data/status.h"

namespace learnd {

// The products of up to `degree` inputs, lowest degree first: x, z, x^2, x*z, z^2, x^3 and so on.
class Polynomial {
 public:
  static constexpr size_t kMaxTerms = 20000;

  // `factor` times a term. The term size() is the constant 1.
  struct Multiple {
    size_t term;
    long double factor;
  };

  Polynomial() = default;
  // Fails if the products would take the terms beyond kMaxTerms.
  static absl::StatusOr<Polynomial> Of(size_t inputs, uint32_t degree);

  size_t inputs() const { return inputs_; }
  size_t size() const { return inputs_ + products_.size(); }
  bool has_products() const { return !products_.empty(); }

  // Appends the products to the inputs at the start of `row`.
  void Expand(double* row) const {
    double* next = row + inputs_;
    for (const Product& product : products_) *next++ = row[product.term] * row[product.input];
  }

  // The names of the terms, from those of the inputs.
  std::vector<std::string> Names(std::vector<std::string> names) const;

  // Each term of the inputs (x - shift) * scale, multiplied out into terms of x.
  std::vector<std::vector<Multiple>> MultiplyOut(std::span<const double> shift,
                                                 std::span<const double> scale) const;

 private:
  // An earlier term times an input that is no earlier than any of that term's own.
  struct Product {
    uint32_t term;
    uint32_t input;
  };

  size_t LastInput(size_t term) const {
    return term < inputs_ ? term : products_[term - inputs_].input;
  }

  size_t inputs_ = 0;
  std::vector<Product> products_;
};

}  // namespace learnd
