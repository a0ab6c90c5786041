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
      converter_(legend.encoder) {
  constexpr size_t kMostValues = 20'000;
  constexpr size_t kMostBytes = 2'000'000;
  std::vector<double> sizes(shape_.columns());
  for (size_t j = 0; j < shape_.columns(); ++j) {
    if (j >= shape_.dense && j < shape_.stride()) continue;
    columns_.push_back(j);
    for (size_t k = 0; k < outputs_; ++k) {
      sizes[j] = std::max(sizes[j], std::abs(coefficients[shape_.Coefficient(j, k, outputs_)]));
    }
  }
  std::ranges::stable_sort(columns_, std::greater(), [&](size_t j) { return sizes[j]; });
  columns_.resize(std::min(columns_.size(), kMostValues / objects));
  size_t bytes = 0;
  size_t kept = 0;
  for (const std::string& name : legend.encoder.Names(legend.inputs, columns_)) {
    bytes +=
        objects * (Json(name).dump(-1, ' ', false, Json::error_handler_t::replace).size() + 32);
    kept += bytes <= kMostBytes;
  }
  columns_.resize(kept);
  omitted_ = shape_.features() - kept;
  std::ranges::sort(columns_);
  if (legend.encoder.dense().has_intercept()) columns_.insert(columns_.begin(), shape_.constant());
  names_ = legend.encoder.Names(legend.inputs, columns_);
}

Json CoefficientTable::Coefficients(size_t output) const {
  return Keyed(converter_([&](size_t column) {
    const size_t index = shape_.Coefficient(column, output, outputs_);
    return static_cast<long double>(coefficients_[index]) +
           (corrections_.empty() ? 0 : corrections_[index]);
  }));
}

Json CoefficientTable::Keyed(std::span<const double> values) const {
  // Inserting by key would search all the earlier keys each time.
  std::vector<std::pair<std::string, Json>> entries;
  entries.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) entries.emplace_back(names_[i], values[columns_[i]]);
  return Json::object_t(entries.begin(), entries.end());
}

void CoefficientTable::NoteOmissions(Json& description) const {
  if (omitted_ > 0) description["omitted_terms"] = omitted_;
}

}  // namespace learnd
