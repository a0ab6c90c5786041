#pragma once

#include "core/math/random.h"
#include "core/model/catalog.h"

namespace learnd {

// Values to try for some parameters of a recipe, or of the learners within it:
//
//   c=0.1..100; kernel=rbf,poly; mlp.layers=64|256,128; 2.k=1..30
//
// A bar parts values that have commas. A range over a factor of ten or more is logarithmic. A key
// may start with a learner's name or a child's number, and must if it would be ambiguous.
class SearchSpace {
 public:
  // `recipe` is resolved. Empty `text` means the usual space of its learners, which may be empty.
  static absl::StatusOr<SearchSpace> Parse(absl::string_view text, Recipe recipe,
                                           const Catalog& catalog);

  // A value for each dimension.
  using Point = std::vector<std::string>;

  size_t dimensions() const { return dimensions_.size(); }
  const std::string& key(size_t dimension) const { return dimensions_[dimension].key; }
  // A list's values, or up to `points` that span a range.
  std::vector<std::string> Values(size_t dimension, size_t points) const;
  // Every combination of those, or nothing if there are more than `most`.
  std::vector<Point> Grid(size_t points, size_t most) const;
  std::string Draw(size_t dimension, Random& random) const;
  // `count` different points, or all if there are hardly more.
  std::vector<Point> DrawPoints(size_t count, Random& random) const;

  void Set(size_t dimension, const std::string& value, Recipe& recipe) const;
  Recipe At(const Point& point) const;

 private:
  struct Dimension {
    std::string key;
    std::vector<size_t> path;  // From child to child.
    std::string parameter;
    std::vector<std::string> values;  // Empty for a range.
    double low = 0;
    double high = 0;
    bool whole = false;

    // `fraction` of the way through the range.
    std::string Within(double fraction) const;
  };
  absl::Status Add(absl::string_view item, const Catalog& catalog);

  Recipe recipe_;
  std::vector<Dimension> dimensions_;
};

}  // namespace learnd
