#include "core/learners/online/dense_rows.h"

#include <cmath>

#include "core/features/encoding_options.h"
#include "core/learners/online/row_updates.h"

namespace learnd {

std::vector<ParameterSpec> DenseRowParameters() {
  return {
      {"bits", ParameterSpec::Type::kInteger, "8",
       "Up to 2^bits categories, words and sparse indices get a feature each; later ones share.", 1,
       16},
      DegreeParameter(),
      ScaleParameter("Has no effect: this learner is the same at any scale.")};
}

DenseRows::DenseRows(FeatureLayout layout, int bits)
    : layout_(std::move(layout)),
      vocabulary_(layout_.keyed_inputs(), bits),
      most_width_(width() + (layout_.keyed_inputs().empty() ? 0 : size_t{1} << bits)) {}

absl::StatusOr<DenseRows> DenseRows::Choose(const Schema& inputs, const Table& sample,
                                            const Parameters& parameters) {
  ASSIGN_OR_RETURN(FeatureLayout layout,
                   FeatureLayout::Choose(inputs, sample, parameters.Integer("degree"), true));
  return DenseRows(std::move(layout), static_cast<int>(parameters.Integer("bits")));
}

absl::StatusOr<DenseRows> DenseRows::Load(const StateReader& state, const Schema& inputs,
                                          const Parameters& parameters) {
  ASSIGN_OR_RETURN(FeatureLayout layout, FeatureLayout::Load(inputs, parameters.Integer("degree"),
                                                             state.Child("layout")));
  DenseRows rows(std::move(layout), static_cast<int>(parameters.Integer("bits")));
  RETURN_IF_ERROR(rows.vocabulary_.Load(state.Child("vocabulary")));
  return rows;
}

void DenseRows::Save(StateWriter state) const {
  layout_.Save(state.Child("layout"));
  vocabulary_.Save(state.Child("vocabulary"));
}

std::vector<std::string> DenseRows::Names() const {
  std::vector<std::string> names = layout_.number_names();
  std::ranges::move(vocabulary_.Names(vocabulary_.size()), std::back_inserter(names));
  return names;
}

absl::StatusOr<Table> DenseRows::Extract(const Table& rows, const Signature& signature,
                                         std::span<const Field> roles) const {
  ASSIGN_OR_RETURN(Features features, layout_.Extract(rows));
  return ExtractRoles(rows, signature, roles, layout_.ToColumns(std::move(features)));
}

absl::Status DenseRows::Reader::Read(size_t row) {
  row_ = row;
  RETURN_IF_ERROR(reader_.Read(row));
  values_ = reader_.example().numbers.first(rows_.layout_.number_names().size());
  if (!features_.keyed.empty()) Fill(false);
  return absl::OkStatus();
}

void DenseRows::Reader::Admit(DenseRows& rows) {
  if (std::ranges::all_of(reader_.example().keyed, &KeyedFeature::known)) return;
  reader_.AddNewFeatures(rows.vocabulary_);
  Fill(true);
}

void DenseRows::Reader::Fill(bool with_new) {
  const std::span<const double> numbers =
      reader_.example().numbers.first(rows_.layout_.number_names().size());
  widened_.assign(numbers.begin(), numbers.end());
  widened_.resize(rows_.width());
  double* keyed = widened_.data() + numbers.size();
  for (const KeyedFeature& feature : reader_.example().keyed) {
    if (feature.known || with_new) keyed[feature.id] += feature.value;
  }
  for (uint32_t input = 0; input < features_.keyed.size(); ++input) {
    const Column& column = features_.keyed[input];
    if (column.type() != ColumnType::kCategory || column.code(row_) != kMissingCode) continue;
    for (uint32_t id = 0; id < rows_.vocabulary_.size(); ++id) {
      if (rows_.vocabulary_.term(id).input == input) keyed[id] = NAN;
    }
  }
  values_ = widened_;
}

}  // namespace learnd
