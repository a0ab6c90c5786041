#pragma once

#include <span>

#include "core/data/builders.h"
#include "core/data/table.h"

namespace learnd {

// Joins tables end to end. Columns are matched by name and take their type from the first part in
// which they have a value; Convert's rules apply to the others. Numbers are copied as they come,
// so a part that is freed after Add is never in memory twice.
class Concatenator {
 public:
  // The parts must have `rows` rows in all.
  explicit Concatenator(size_t rows) : rows_(rows) {}

  absl::Status Add(const Table& part);
  absl::StatusOr<Table> Finish() &&;

 private:
  struct Joined {
    void Add(const Column& column, size_t rows_before, size_t rows);

    // The leading parts that are numbers of one shape and precision, as one column with room for
    // every row. The parts after them are in `rest`.
    Column numbers;
    std::shared_ptr<void> memory;
    size_t number_rows = 0;
    std::vector<Column> rest;
  };

  const size_t rows_;
  size_t rows_added_ = 0;
  Dictionary names_;
  std::vector<Joined> columns_;
};

// The rows of all `parts` in order, by the same rules.
absl::StatusOr<Table> Concatenate(std::span<const Table> parts);

// As above for one column, whose name is for errors.
absl::StatusOr<Column> ConcatenateColumns(const std::string& name, std::vector<Column> parts);

}  // namespace learnd
