#pragma once

#include <vector>

#include "core/data/builders.h"
#include "core/model/state.h"

namespace learnd {

// The categories that a model knows for one column, numbered from 0.
class Levels {
 public:
  static constexpr int32_t kUnseen = -2;
  // Among more levels than this, which are codes rather than typed words, spelling is exact.
  static constexpr size_t kMostToSpellLoosely = 1000;

  Levels() = default;
  explicit Levels(std::span<const std::string> names);
  // Those that occur in `column`, in the order of labels, after "" if any cell is missing.
  static Levels Of(const Column& column);
  static absl::StatusOr<Levels> Load(const StateReader& state, absl::string_view name);

  // Sets `levels` to the level of each row in [begin, end) of a category column: kUnseen for a new
  // category, and for a missing cell the level "" or else kMissingCode. A new spelling of just one
  // level, such as "MALE" of "Male", is that level.
  void Find(const Column& column, size_t begin, size_t end, std::vector<int32_t>& levels) const;

  size_t size() const { return dictionary_.size(); }
  const std::vector<std::string>& names() const { return dictionary_.entries(); }
  size_t MemoryBytes() const;

 private:
  Dictionary dictionary_;
  absl::flat_hash_map<std::string, int32_t> by_loose_spelling_;
};

}  // namespace learnd
