#pragma once

#include <span>
#include <vector>

#include "core/features/levels.h"
#include "core/math/random.h"
#include "core/model/model.h"

namespace learnd {

// A category column, or one number of a row, as a few levels. Tables given to it are bound.
class Variable {
 public:
  static constexpr size_t kMostLevels = 64;
  static constexpr uint8_t kMissing = kMostLevels;

  // Numbers with more than `exact` distinct values fall into `bins` bins of about equal counts.
  // Rare categories share the last level. A variable always has a level.
  static Variable Of(const Table& table, size_t column, size_t element, size_t exact, size_t bins);
  static absl::StatusOr<Variable> Load(const StateReader& state, const Schema& inputs);
  void Save(StateWriter state) const;

  size_t levels() const {
    return std::max<size_t>(1, lows_.size() + std::min(names_.size(), kMostLevels));
  }
  std::string Name(const Schema& inputs) const;
  // Writes the level of rows [begin, end), and returns how many had an unseen category. Those count
  // as missing.
  size_t Read(const Table& table, size_t begin, size_t end, uint8_t* out) const;
  // A cell for each of `levels`, spread evenly within it.
  Column Sample(std::span<const uint8_t> levels, Random& random) const;
  size_t MemoryBytes() const { return sizeof(*this) + names_.MemoryBytes() + 16 * lows_.size(); }

 private:
  uint32_t column_ = 0;
  uint32_t element_ = 0;
  Levels names_;  // Commonest first.
  std::vector<double> lows_;
  std::vector<double> highs_;
};

}  // namespace learnd
