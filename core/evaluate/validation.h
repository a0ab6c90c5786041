#pragma once

#include "core/model/parameters.h"
#include "core/model/task.h"

// Ways to divide a data set's rows into those that a model learns from and those that test it.

namespace learnd {

inline constexpr char kGroupRole[] = "group";
inline constexpr char kTimeRole[] = "time";

// Indices into a data set, in rising order.
using RowSet = Buffer<uint32_t>;

struct Split {
  RowSet pool;  // A row that is repeated counts as often.
  RowSet held_out;

  // The pool without the held-out rows.
  RowSet Training() const;
};

// `split`, which is for Splitter::For.
ParameterSpec SplitParameter();

// `data` as a learner takes it: the group and the time are ignored columns.
Dataset WithoutSplitRoles(Dataset data);

// Puts a data set's rows in an order of which any run is a fair share, and cuts that. A group, or
// the rows of one time, are never parted. It depends only on the data and the seed.
class Splitter {
 public:
  // Every other RowSet that it is given must lie within `rows`.
  static absl::StatusOr<Splitter> For(const Dataset& data, const RowSet& rows, const Task& task,
                                      const std::string& split, uint64_t seed);

  // "random", "stratified", "group" or "time".
  const std::string& kind() const { return kind_; }
  bool by_time() const { return kind_ == "time"; }

  // Each part of `rows` is held out in turn. By time there is a further first part, and each of
  // the others is predicted from those before it.
  absl::StatusOr<std::vector<Split>> Folds(const RowSet& rows, size_t count) const;
  // The same with a part for each row, or each group.
  absl::StatusOr<std::vector<Split>> LeaveOneOut(const RowSet& rows) const;
  // Holds out about `share` of `rows`: by time, the latest.
  absl::StatusOr<Split> HoldOut(const RowSet& rows, double share) const;
  // About `count` of `rows`, likewise. A smaller sample lies within a larger one.
  RowSet Sample(const RowSet& rows, size_t count) const;
  // `rows` in `count` parts of about equal size, or in as many as they allow.
  std::vector<RowSet> Parts(const RowSet& rows, size_t count) const;

 private:
  struct Line;
  Line LineUp(const RowSet& rows) const;
  absl::Status TooFew(size_t needed, size_t units) const;

  std::string kind_;
  size_t data_rows_ = 0;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> units_;  // Of each row. Empty if each row is its own.
};

}  // namespace learnd
