#include "core/learners/bayes/variables.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/math/quick_random.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

constexpr size_t kSurveyRows = 2048;

Levels CommonestFirst(const Column& column) {
  std::vector<size_t> counts(column.dictionary().size());
  std::vector<int32_t> order;
  for (size_t row = 0; row < column.rows(); ++row) {
    if (const int32_t code = column.code(row); code >= 0 && counts[code]++ == 0)
      order.push_back(code);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int32_t code) { return counts[code]; });
  std::vector<std::string> names;
  for (const int32_t code : order) names.push_back(column.dictionary()[code]);
  return Levels(names);
}

}  // namespace

Variable Variable::Of(const Table& table, size_t column, size_t element, size_t exact,
                      size_t bins) {
  Variable variable;
  variable.column_ = column;
  variable.element_ = element;
  const Column& cells = table.column(column);
  if (cells.type() == ColumnType::kCategory) {
    variable.names_ = CommonestFirst(cells);
    return variable;
  }
  std::vector<double> values;
  QuickRandom random(0);
  for (size_t i = 0; i < std::min(cells.rows(), kSurveyRows); ++i) {
    const double value =
        cells.number(cells.rows() > kSurveyRows ? random.Below(cells.rows()) : i, element);
    if (std::isfinite(value)) values.push_back(value);
  }
  std::ranges::sort(values);
  size_t distinct = 0;
  for (size_t i = 0; i < values.size(); ++i)
    distinct += i == 0 || values[i] != values[i - 1] ? 1 : 0;
  for (auto begin = values.begin(); begin != values.end();) {
    const auto left = static_cast<size_t>(values.end() - begin);
    const size_t share =
        distinct <= exact ? 1 : std::max<size_t>(1, left / (bins - variable.lows_.size()));
    variable.lows_.push_back(*begin);
    variable.highs_.push_back(begin[static_cast<ptrdiff_t>(share) - 1]);
    begin = std::upper_bound(begin, values.end(), variable.highs_.back());
  }
  return variable;
}

std::string Variable::Name(const Schema& inputs) const {
  const Field& field = inputs[column_];
  return field.type == ColumnType::kVector ? absl::StrCat(field.name, "[", element_, "]")
                                           : field.name;
}

size_t Variable::Read(const Table& table, size_t begin, size_t end, uint8_t* out) const {
  const Column& cells = table.column(column_);
  if (cells.type() == ColumnType::kCategory) {
    std::vector<int32_t> found;
    names_.Find(cells, begin, end, found);
    for (const int32_t level : found)
      *out++ = level < 0 ? kMissing : std::min<size_t>(level, kMostLevels - 1);
    return std::ranges::count(found, Levels::kUnseen);
  }
  // The borders between bins, padded for a search without branches.
  std::vector<double> borders(std::bit_ceil(levels()), NAN);
  for (size_t i = 1; i < lows_.size(); ++i) borders[i] = highs_[i - 1] / 2 + lows_[i] / 2;
  for (size_t row = begin; row < end; ++row) {
    const double value = cells.number(row, element_);
    size_t level = 0;
    for (size_t step = borders.size() / 2; step > 0; step /= 2)
      level += step * static_cast<size_t>(value > borders[level + step]);
    *out++ = std::isnan(value) ? kMissing : level;
  }
  return 0;
}

Column Variable::Sample(std::span<const uint8_t> levels, Random& random) const {
  if (names_.size() == 0 && lows_.empty())
    return Column::Missing(ColumnType::kNumber, levels.size());
  std::vector<double> numbers;
  CategoryBuilder names;
  for (const size_t level : levels) {
    if (!lows_.empty()) {
      numbers.push_back(std::lerp(lows_[level], highs_[level], random.Uniform()));
    } else {
      names.Add(
          names_.names()[level +
                         (level + 1 == kMostLevels ? random.Below(names_.size() - level) : 0)]);
    }
  }
  return lows_.empty() ? std::move(names).Finish() : DoubleColumn(std::move(numbers));
}

void Variable::Save(StateWriter state) const {
  state.Array("place", std::array{column_, element_});
  state.Texts("names", names_.names());
  state.Array("lows", lows_);
  state.Array("highs", highs_);
}

absl::StatusOr<Variable> Variable::Load(const StateReader& state, const Schema& inputs) {
  Variable variable;
  ASSIGN_OR_RETURN(const auto place, state.Array<uint32_t>("place", 2));
  variable.column_ = place[0];
  variable.element_ = place[1];
  ASSIGN_OR_RETURN(variable.names_, Levels::Load(state, "names"));
  ASSIGN_OR_RETURN(variable.lows_, state.Array<double>("lows"));
  ASSIGN_OR_RETURN(variable.highs_, state.Array<double>("highs", variable.lows_.size()));
  if (place[0] < inputs.size() && place[1] < inputs[place[0]].width &&
      variable.levels() <= kMostLevels) {
    const ColumnType type = inputs[place[0]].type;
    if (type == ColumnType::kCategory && variable.lows_.empty()) return variable;
    if ((type == ColumnType::kNumber || type == ColumnType::kVector) && variable.names_.size() == 0)
      return variable;
  }
  return state.Damaged("a variable does not suit its column");
}

}  // namespace learnd
