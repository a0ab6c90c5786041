#include "core/learners/online/feature_layout.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/features/text.h"

namespace learnd {
namespace {

constexpr uint32_t kExtractionVersion = 1;
constexpr size_t kLongestCategory = 48;

bool HoldsNumbers(const Field& field) {
  return field.type == ColumnType::kNumber || field.type == ColumnType::kVector;
}

// Between the rows that are looked at, so that there are at most 1,024.
size_t SurveyStep(const Column& column) { return 1 + column.rows() / 1024; }

double Median(const Column& column, size_t element) {
  std::vector<double> values;
  for (size_t row = 0; row < column.rows(); row += SurveyStep(column)) {
    const double value = column.number(row, element);
    if (std::isfinite(value)) values.push_back(value);
  }
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

// Whether, in some rows spread over `column`, a float would lose whole units, underflow, or
// spend half of its digits on an offset.
bool NeedsDoubles(const Column& column) {
  if (std::holds_alternative<Buffer<uint8_t>>(column.Slice(0, 0).numbers())) return false;
  std::vector<double> low(column.width(), INFINITY);
  std::vector<double> high(column.width(), -INFINITY);
  std::vector<double> values(column.width());
  for (size_t row = 0; row < column.rows(); row += SurveyStep(column)) {
    column.CopyNumbers(row, row + 1, values.data(), values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      low[i] = std::min(low[i], values[i]);
      high[i] = std::max(high[i], values[i]);
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double size = std::max(high[i], -low[i]);
    const double range = high[i] - low[i];
    if (size >= 0x1p24 || (size > 0 && size < 1e-30)) return true;
    if (size > 4096 * range && (range > 0 || size > 1e5)) return true;
  }
  return false;
}

// `column` with a dictionary no longer than itself, in which a hash stands for a long name.
Column CompactCategories(const Column& column) {
  const auto is_long = [](absl::string_view name) { return name.size() > kLongestCategory; };
  const Strings& dictionary = column.dictionary();
  if (dictionary.size() <= column.rows() && std::ranges::none_of(dictionary, is_long)) {
    return column;
  }
  CategoryBuilder builder;
  for (size_t row = 0; row < column.rows(); ++row) {
    const absl::string_view name = column.text(row);
    if (is_long(name)) {
      builder.Add(absl::StrCat("#", absl::Hex(StableHash(name), absl::kZeroPad16)));
    } else {
      builder.Add(name);
    }
  }
  return std::move(builder).Finish();
}

// Adds `entries` as one row, in which each index appears once with the sum of its values.
void AddMergedRow(std::vector<std::pair<uint32_t, float>>& entries, SparseBuilder& builder) {
  std::ranges::stable_sort(entries, {}, [](const auto& entry) { return entry.first; });
  float sum = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    sum += entries[i].second;
    if (i + 1 == entries.size() || entries[i + 1].first != entries[i].first) {
      builder.Add(entries[i].first, std::exchange(sum, 0));
    }
  }
  builder.EndRow();
  entries.clear();
}

Column CountWords(const Column& text) {
  SparseBuilder builder;
  std::vector<uint32_t> hashes;
  for (size_t row = 0; row < text.rows(); ++row) {
    hashes.clear();
    HashWords(text.text(row), 0, hashes);
    std::ranges::sort(hashes);
    for (size_t begin = 0, end = 0; begin < hashes.size(); begin = end) {
      while (end < hashes.size() && hashes[end] == hashes[begin]) ++end;
      builder.Add(hashes[begin], static_cast<float>(end - begin));
    }
    builder.EndRow();
  }
  return std::move(builder).Finish();
}

Column MergeRepeats(const Column& sparse) {
  bool rising = true;
  for (size_t row = 0; rising && row < sparse.rows(); ++row) {
    const std::span<const uint32_t> indices = sparse.sparse(row).indices;
    rising = std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end();
  }
  if (rising) return sparse;
  SparseBuilder builder;
  std::vector<std::pair<uint32_t, float>> entries;
  for (size_t row = 0; row < sparse.rows(); ++row) {
    const auto [indices, values] = sparse.sparse(row);
    for (size_t i = 0; i < indices.size(); ++i) entries.emplace_back(indices[i], values[i]);
    AddMergedRow(entries, builder);
  }
  return std::move(builder).Finish();
}

Column ExtractKeyed(const Column& column) {
  if (column.type() == ColumnType::kCategory) return CompactCategories(column);
  return column.type() == ColumnType::kText ? CountWords(column) : MergeRepeats(column);
}

void AppendNames(const std::string& name, const Column& column, std::vector<std::string>& names) {
  if (column.type() == ColumnType::kNumber) {
    names.push_back(name);
    return;
  }
  const Strings& given = column.element_names();
  for (size_t i = 0; i < column.width(); ++i) {
    names.push_back(absl::StrCat(name, "[", given.empty() ? absl::StrCat(i) : given[i], "]"));
  }
}

}  // namespace

absl::Status NotExtractedError() { return Invalid("these rows were not extracted by this model"); }

absl::StatusOr<FeatureLayout> FeatureLayout::Arrange(const Schema& inputs,
                                                     std::vector<uint8_t> is_wide) {
  FeatureLayout layout;
  layout.inputs_ = inputs;
  layout.is_wide_ = std::move(is_wide);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Field& field = inputs[i];
    if (field.type == ColumnType::kBytes || field.type == ColumnType::kList) {
      return Invalid("this learner cannot read column ", Quoted(field.name), " of type ",
                     TypeName(field.type), "; leave it out with --ignore");
    }
    if (HoldsNumbers(field)) {
      Block& block = layout.is_wide_[i] != 0 ? layout.wide_ : layout.narrow_;
      block.inputs.push_back(i);
      block.width += field.width;
    } else {
      layout.keyed_.push_back(i);
      layout.keyed_fields_.push_back(field);
    }
  }
  return layout;
}

absl::Status FeatureLayout::SetDegree(uint32_t degree) {
  ASSIGN_OR_RETURN(polynomial_, Polynomial::Of(number_names_.size(), degree));
  number_names_ = polynomial_.Names(std::move(number_names_));
  return absl::OkStatus();
}

absl::StatusOr<FeatureLayout> FeatureLayout::Choose(const Schema& inputs, const Table& sample,
                                                    uint32_t degree, bool centres_factors) {
  ASSIGN_OR_RETURN(const Table bound, Bind(sample, inputs));
  std::vector<uint8_t> is_wide(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    is_wide[i] = HoldsNumbers(inputs[i]) && NeedsDoubles(bound.column(i)) ? 1 : 0;
  }
  ASSIGN_OR_RETURN(FeatureLayout layout, Arrange(inputs, std::move(is_wide)));
  for (const Block* block : {&layout.narrow_, &layout.wide_}) {
    for (const size_t i : block->inputs) {
      AppendNames(inputs[i].name, bound.column(i), layout.number_names_);
      for (size_t element = 0; degree > 1 && element < inputs[i].width; ++element) {
        layout.factor_centres_.push_back(centres_factors ? Median(bound.column(i), element) : 0);
      }
    }
  }
  RETURN_IF_ERROR(layout.SetDegree(degree));
  return layout;
}

absl::StatusOr<FeatureLayout> FeatureLayout::Load(const Schema& inputs, uint32_t degree,
                                                  const StateReader& state) {
  RETURN_IF_ERROR(state.RequireVersion("extraction", kExtractionVersion));
  RETURN_IF_ERROR(state.RequireVersion("hashing", kHashingVersion));
  ASSIGN_OR_RETURN(auto is_wide, state.Array<uint8_t>("is_wide", inputs.size()));
  absl::StatusOr<FeatureLayout> layout = Arrange(inputs, std::move(is_wide));
  if (!layout.ok()) return state.Damaged("an input has an impossible type");
  const size_t numbers = layout->narrow_.width + layout->wide_.width;
  ASSIGN_OR_RETURN(layout->number_names_, state.Texts("number_names", numbers));
  ASSIGN_OR_RETURN(layout->factor_centres_,
                   state.Array<double>("factor_centres", degree > 1 ? numbers : 0));
  if (!layout->SetDegree(degree).ok()) return state.Damaged("it has too many terms");
  return layout;
}

void FeatureLayout::Save(StateWriter state) const {
  state.Scalar("extraction", kExtractionVersion);
  state.Scalar("hashing", kHashingVersion);
  state.Array("is_wide", is_wide_);
  state.Texts("number_names", std::span(number_names_).first(polynomial_.inputs()));
  state.Array("factor_centres", factor_centres_);
}

void FeatureLayout::AddProducts(double* row) const {
  for (size_t i = 0; i < factor_centres_.size(); ++i) row[i] -= factor_centres_[i];
  polynomial_.Expand(row);
}

std::vector<double> FeatureLayout::InInputUnits(std::span<const double> coefficients) const {
  if (!has_products()) return {coefficients.begin(), coefficients.end()};
  const auto sums =
      polynomial_.MultiplyOut(factor_centres_, std::vector<double>(factor_centres_.size(), 1));
  std::vector<double> converted(coefficients.size());
  converted[0] = coefficients[0];
  for (size_t i = 0; i < sums.size(); ++i) {
    for (const auto& [term, factor] : sums[i]) {
      converted[term == sums.size() ? 0 : 1 + term] +=
          static_cast<double>(factor * coefficients[1 + i]);
    }
  }
  return converted;
}

template <class T>
NumberBlock FeatureLayout::Pack(const Block& block, const Table& bound) {
  if (block.inputs.empty()) return {};
  if (block.inputs.size() == 1) {
    // Already one block, and perhaps of bytes, which are smaller than floats.
    const Column& only = bound.column(block.inputs[0]);
    if (!std::holds_alternative<Buffer<double>>(only.Slice(0, 0).numbers())) {
      return {only.numbers(), block.width};
    }
  }
  const size_t rows = bound.rows();
  BufferWriter<T> packed(rows * block.width);
  const size_t rows_in_cache = std::max<size_t>(16, 4096 / block.width);
  for (size_t begin = 0; begin < rows; begin += rows_in_cache) {
    T* out = packed.data() + begin * block.width;
    for (const size_t input : block.inputs) {
      const Column& column = bound.column(input);
      column.CopyNumbers(begin, std::min(rows, begin + rows_in_cache), out, block.width);
      out += column.width();
    }
  }
  return {std::move(packed).Finish(), block.width};
}

absl::StatusOr<Features> FeatureLayout::Extract(const Table& rows) const {
  ASSIGN_OR_RETURN(const Table bound, Bind(rows, inputs_));
  Features features{rows.rows(), Pack<float>(narrow_, bound), Pack<double>(wide_, bound)};
  features.keyed.reserve(keyed_.size());
  for (const size_t input : keyed_) features.keyed.push_back(ExtractKeyed(bound.column(input)));
  return features;
}

size_t FeatureLayout::column_count() const {
  return (narrow_.width > 0 ? 1 : 0) + (wide_.width > 0 ? 1 : 0) + keyed_.size();
}

std::vector<NamedColumn> FeatureLayout::ToColumns(Features features) const {
  std::vector<NamedColumn> columns;
  columns.reserve(column_count() + 2);
  const auto add = [&](const char* name, NumberBlock block) {
    if (block.width > 0)
      columns.emplace_back(name, Column::Vectors(std::move(block.values), block.width));
  };
  add("narrow", std::move(features.narrow));
  add("wide", std::move(features.wide));
  for (size_t i = 0; i < keyed_.size(); ++i) {
    columns.emplace_back(absl::StrCat(i), std::move(features.keyed[i]));
  }
  return columns;
}

absl::StatusOr<Features> FeatureLayout::FromTable(const Table& table) const {
  if (table.columns().size() < column_count()) return NotExtractedError();
  size_t next = 0;
  Features features{table.rows(), {.width = narrow_.width}, {.width = wide_.width}};
  for (NumberBlock* block : {&features.narrow, &features.wide}) {
    if (block->width == 0) continue;
    const Column& column = table.column(next++);
    if (column.type() != ColumnType::kVector || column.width() != block->width)
      return NotExtractedError();
    block->values = column.numbers();
  }
  for (const Field& field : keyed_fields_) {
    const Column& column = features.keyed.emplace_back(table.column(next++));
    const ColumnType type = field.type == ColumnType::kText ? ColumnType::kSparse : field.type;
    if (column.type() != type) return NotExtractedError();
  }
  return features;
}

}  // namespace learnd
