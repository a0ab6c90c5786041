#pragma once

#include "core/features/matrix_learner.h"
#include "core/model/named_values.h"

namespace learnd {

// Reads `outputs` finite coefficients for each column.
absl::StatusOr<Doubles> LoadCoefficients(const StateReader& state, absl::string_view name,
                                         MatrixShape shape, size_t outputs);

// Presents a linear model's numbers under the names of its terms.
class CoefficientTable {
 public:
  // `corrections` is empty, or as LeastSquaresFit's. If `objects` objects for each output would be
  // too long to show, those with the largest coefficients on the scaled features are kept.
  CoefficientTable(const MatrixLegend& legend, std::span<const double> coefficients,
                   std::span<const double> corrections, size_t objects);

  // The coefficients of one output, in the input's units.
  Json Coefficients(size_t output) const;
  // The same keys, with a value for each column of the matrix.
  Json Keyed(std::span<const double> values) const;
  // Says how many terms were left out, if any were.
  void NoteOmissions(Json& description) const { lists_.NoteLeftOut(description); }

  const Encoder::UnitConverter& converter() const { return converter_; }

 private:
  MatrixShape shape_;
  std::span<const double> coefficients_;
  std::span<const double> corrections_;
  size_t outputs_;
  Encoder::UnitConverter converter_;
  NamedValueLists lists_;
  std::vector<size_t> columns_;  // Of each term, the intercept first.
  std::vector<std::string> names_;
  std::vector<size_t> shown_;  // Indices of terms.
};

}  // namespace learnd
