#pragma once

#include <string>
#include <vector>

#include "core/data/table.h"
#include "core/features/polynomial.h"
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
// Number and vector columns together make the model's numbers, the narrow before the wide, and
// then their products up to a degree, which are computed when a row is read and never logged.
// Category, text and sparse columns are its keyed inputs.
class FeatureLayout {
 public:
  // `sample` decides which columns are wide. With `centres_factors`, products are of each number
  // less its median there, which keeps them far from collinear.
  static absl::StatusOr<FeatureLayout> Choose(const Schema& inputs, const Table& sample,
                                              uint32_t degree, bool centres_factors);
  static absl::StatusOr<FeatureLayout> Load(const Schema& inputs, uint32_t degree,
                                            const StateReader& state);
  void Save(StateWriter state) const;

  // Binds `rows` and transforms them. Text leaves only hashes, as does a long category.
  absl::StatusOr<Features> Extract(const Table& rows) const;
  // The two directions between features and the leading columns of a table. FromTable checks.
  std::vector<NamedColumn> ToColumns(Features features) const;
  absl::StatusOr<Features> FromTable(const Table& table) const;
  size_t column_count() const;

  bool has_products() const { return polynomial_.has_products(); }
  // Turns the narrow and wide numbers at the start of `row` into all of the model's numbers.
  void AddProducts(double* row) const;
  // An intercept and a coefficient for each of the model's numbers, as those of the same function
  // of the inputs' own products.
  std::vector<double> InInputUnits(std::span<const double> coefficients) const;

  const std::vector<std::string>& number_names() const { return number_names_; }
  // How many of those are not products.
  size_t input_numbers() const { return polynomial_.inputs(); }
  const Schema& keyed_inputs() const { return keyed_fields_; }

 private:
  struct Block {
    std::vector<size_t> inputs;
    size_t width = 0;
  };

  static absl::StatusOr<FeatureLayout> Arrange(const Schema& inputs, std::vector<uint8_t> is_wide);
  absl::Status SetDegree(uint32_t degree);
  template <class T>
  static NumberBlock Pack(const Block& block, const Table& bound);

  Schema inputs_;
  std::vector<uint8_t> is_wide_;
  Block narrow_;
  Block wide_;
  Polynomial polynomial_;
  std::vector<double> factor_centres_;  // Empty without products.
  std::vector<std::string> number_names_;
  std::vector<size_t> keyed_;
  Schema keyed_fields_;
};

// The error for a table that should have come from OnlineModel::Extract.
absl::Status NotExtractedError();

}  // namespace learnd
