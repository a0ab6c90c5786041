#pragma once

#include <string>
#include <vector>

#include "core/data/table.h"
#include "core/model/state.h"

namespace learnd {

// Row after row of `width` numbers, which may be 0.
struct NumberBlock {
  NumberBuffer values;
  size_t width = 0;
};

// Rows after the stateless transforms.
struct Features {
  size_t rows = 0;
  NumberBlock narrow;  // Numbers that 32 bits hold well enough.
  NumberBlock wide;    // The rest, such as times since 1970.
  // For each keyed input: categories, or a sparse column of distinct indices or word hashes.
  std::vector<Column> keyed;
};

// How an online model reads its inputs. Immutable.
//
// Number and vector columns together make the model's numbers, the narrow before the wide.
// Category, text and sparse columns are its keyed inputs.
class FeatureLayout {
 public:
  // `sample` decides which columns are wide.
  static absl::StatusOr<FeatureLayout> Choose(const Schema& inputs, const Table& sample);
  static absl::StatusOr<FeatureLayout> Load(const Schema& inputs, const StateReader& state);
  void Save(StateWriter state) const;

  // Binds `rows` and transforms them. Text leaves only hashes, as does a long category.
  absl::StatusOr<Features> Extract(const Table& rows) const;
  // The two directions between features and the leading columns of a table. FromTable checks.
  std::vector<NamedColumn> ToColumns(Features features) const;
  absl::StatusOr<Features> FromTable(const Table& table) const;
  size_t column_count() const;

  const std::vector<std::string>& number_names() const { return number_names_; }
  const Schema& keyed_inputs() const { return keyed_fields_; }

 private:
  struct Block {
    std::vector<size_t> inputs;
    size_t width = 0;
  };

  static absl::StatusOr<FeatureLayout> Arrange(const Schema& inputs, std::vector<uint8_t> is_wide);
  template <class T>
  static NumberBlock Pack(const Block& block, const Table& bound);

  Schema inputs_;
  std::vector<uint8_t> is_wide_;
  Block narrow_;
  Block wide_;
  std::vector<std::string> number_names_;
  std::vector<size_t> keyed_;
  Schema keyed_fields_;
};

// The error for a table that should have come from OnlineModel::Extract.
absl::Status NotExtractedError();

}  // namespace learnd
