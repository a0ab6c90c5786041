#include "core/learners/linear/coefficients.h"

#include <nlohmann/json.hpp>

namespace learnd {

absl::StatusOr<Doubles> LoadCoefficients(const StateReader& state, absl::string_view name,
                                         MatrixShape shape, size_t outputs) {
  ASSIGN_OR_RETURN(const auto values, state.Array<double>(name, shape.columns() * outputs));
  if (!AllFinite(values)) return state.Damaged("a coefficient is not finite");
  return Doubles(values.begin(), values.end());
}

CoefficientTable::CoefficientTable(const MatrixLegend& legend, std::span<const double> coefficients,
                                   std::span<const double> corrections, size_t objects)
    : shape_(legend.encoder.shape()),
      coefficients_(coefficients),
      corrections_(corrections),
      outputs_(coefficients.size() / shape_.columns()),
      converter_(legend.encoder),
      lists_(outputs_ * objects) {
  if (legend.encoder.dense().has_intercept()) columns_.push_back(shape_.constant());
  std::vector<double> sizes(columns_.size(), std::numeric_limits<double>::max());
  for (size_t j = 0; j < shape_.columns(); ++j) {
    if (j >= shape_.dense && j < shape_.stride()) continue;
    columns_.push_back(j);
    double& size = sizes.emplace_back();
    for (size_t k = 0; k < outputs_; ++k) {
      size = std::max(size, std::abs(coefficients[shape_.Coefficient(j, k, outputs_)]));
    }
  }
  names_ = legend.encoder.Names(legend.inputs, columns_);
  shown_ = lists_.Choose(names_, sizes);
}

Json CoefficientTable::Coefficients(size_t output) const {
  return Keyed(converter_([&](size_t column) {
    const size_t index = shape_.Coefficient(column, output, outputs_);
    return static_cast<long double>(coefficients_[index]) +
           (corrections_.empty() ? 0 : corrections_[index]);
  }));
}

Json CoefficientTable::Keyed(std::span<const double> values) const {
  std::vector<double> of_terms;
  for (const size_t column : columns_) of_terms.push_back(values[column]);
  return NamedValueLists::Object(names_, of_terms, shown_);
}

}  // namespace learnd
