#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace learnd {

// A random division of rows into folds whose sizes differ by at most one. It depends only on its
// arguments.
class Folds {
 public:
  // With `classes`, which numbers each row's class from 0, the folds are stratified: their counts
  // of any one class also differ by at most one. `count` is 2 or more.
  Folds(size_t rows, std::span<const int32_t> classes, size_t count, uint64_t seed);

  size_t count() const { return count_; }
  size_t FoldOf(size_t row) const { return folds_[row]; }
  // The rows of `fold`, and all other rows, in rising order.
  std::vector<uint32_t> HeldOut(size_t fold) const { return Rows(fold, true); }
  std::vector<uint32_t> Training(size_t fold) const { return Rows(fold, false); }

 private:
  std::vector<uint32_t> Rows(size_t fold, bool inside) const;

  size_t count_;
  std::vector<uint32_t> folds_;
};

// The rows of each of `count` classes, in rising order.
std::vector<std::vector<uint32_t>> RowsByClass(std::span<const int32_t> classes, size_t count);

}  // namespace learnd
