#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/data/table.h"

// A sequence or a basket is either one row of lists, or a group: adjacent rows with the same
// identifier. A model of those predicts a group, rather than a row, the same in any batch.

namespace learnd {

inline constexpr char kSequenceRole[] = "sequence";
inline constexpr char kBasketRole[] = "basket";
inline constexpr char kItemRole[] = "item";
inline constexpr char kRulesLearner[] = "association_rules";
inline constexpr char kAssociationTask[] = "association";
inline constexpr size_t kMostRowsInGroup = 1'000'000;

// The column that identifies the groups of a model with these roles. Empty if it has no groups.
std::string GroupColumn(const std::map<std::string, Field>& roles);

// The first row of each group, and then the number of rows. Without the column, all is one group.
absl::StatusOr<std::vector<uint64_t>> GroupOffsets(const Table& table, const std::string& column);

// Cuts a series of chunks into pieces, only ever between groups.
class GroupCutter {
 public:
  // `column` is from GroupColumn.
  explicit GroupCutter(std::string column) : column_(std::move(column)) {}

  // The pieces that `chunk` completes, each of at most `rows` rows unless it is a single group.
  absl::StatusOr<std::vector<Table>> Add(const Table& chunk, size_t rows);
  // The last group, if one is held back.
  absl::StatusOr<std::vector<Table>> Finish();

 private:
  absl::Status Hold(const Table& rows);

  std::string column_;
  std::vector<Table> held_;
  size_t held_rows_ = 0;
};

}  // namespace learnd
