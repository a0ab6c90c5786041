#include "client/files/column_reader.h"

#include <limits>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "client/files/written_dates.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

bool IsScalar(ColumnType type) { return type <= ColumnType::kBytes; }

}  // namespace

ColumnReader::ColumnReader(ColumnPlan plan, const CellRules& rules, size_t most_rows)
    : plan_(std::move(plan)),
      rules_(rules),
      most_rows_(most_rows),
      rules_have_numbers_(absl::c_any_of(rules.missing, [&](const std::string& word) {
        return ReadNumber(word, rules).has_value();
      })) {
  if (!plan_.skipped) Allocate();
}

void ColumnReader::Allocate() {
  if (plan_.type == ColumnType::kNumber) numbers_.assign(most_rows_, kMissing);
  if (plan_.type == ColumnType::kCategory) codes_.assign(most_rows_, kMissingCode);
  if (plan_.type == ColumnType::kText || plan_.type == ColumnType::kBytes)
    texts_.resize(most_rows_);
}

absl::Status ColumnReader::Expect(ColumnType type) {
  if (!plan_.type) {
    plan_.type = type;
    settled_ = true;
    Allocate();
  }
  if (plan_.type == type) return absl::OkStatus();
  return Invalid("this is ",
                 IsScalar(type) ? "a single value" : absl::StrCat("of type ", TypeName(type)),
                 ", but the column is of type ", TypeName(*plan_.type));
}

absl::Status ColumnReader::NotANumber(absl::string_view cell) const {
  RETURN_IF_ERROR(ReadText(cell).status());
  std::string remedy = "correct it, or list it with --missing if it stands for no value";
  if (IsFormattedNumber(cell) || ReadNumber(cell, {})) {
    const bool marks_only = cell.find_first_not_of("0123456789.,-") == absl::string_view::npos;
    remedy = marks_only ? "say which mark is the decimal one with --decimal"
                        : "write it without its unit";
  }
  if (!plan_.from_model) {
    absl::StrAppend(&remedy, "; to read the column as words, add --type ",
                    Quoted(plan_.name + "=category"));
  }
  return Invalid(Quoted(cell), " is not a number; ", remedy);
}

absl::StatusOr<std::string> ColumnReader::ReadWord(absl::string_view cell) const {
  if (plan_.verbatim) return absl::c_linear_search(rules_.missing, cell) ? "" : ReadText(cell);
  if (IsMissingWord(cell, rules_)) return "";
  if (!plan_.date_orders.empty()) return ToIsoDate(cell, plan_.date_orders);
  for (const absl::string_view truth : {"true", "false"}) {
    if (absl::EqualsIgnoreCase(cell, truth)) return std::string(truth);
  }
  return ReadText(cell);
}

absl::StatusOr<int32_t> ColumnReader::Encode(absl::string_view cell) {
  if (const auto found = code_of_cell_.find(cell); found != code_of_cell_.end()) {
    return found->second;
  }
  ASSIGN_OR_RETURN(const std::string word, ReadWord(Trim(cell)));
  return code_of_cell_[cell] = word.empty() ? kMissingCode : dictionary_.Add(word);
}

absl::Status ColumnReader::SetCell(size_t row, absl::string_view cell) {
  if (plan_.skipped) return absl::OkStatus();
  if (plan_.type == ColumnType::kCategory) {
    ASSIGN_OR_RETURN(codes_[row], Encode(cell));
    return absl::OkStatus();
  }
  if (plan_.type == ColumnType::kBytes) {
    texts_[row] = std::string(cell);
    return absl::OkStatus();
  }
  cell = Trim(cell);
  if (plan_.type == ColumnType::kText) {
    ASSIGN_OR_RETURN(texts_[row], ReadWord(cell));
    return absl::OkStatus();
  }
  if (plan_.type == ColumnType::kNumber) {
    if (IsMissingNumber(cell, rules_)) return absl::OkStatus();
    const std::optional<double> value = ReadNumber(cell, rules_);
    if (!value) return NotANumber(cell);
    numbers_[row] = *value;
    return absl::OkStatus();
  }
  if (IsMissingWord(cell, rules_)) return absl::OkStatus();
  RETURN_IF_ERROR(Expect(GuessType({cell}, rules_).value_or(ColumnType::kCategory)));
  return SetCell(row, cell);
}

absl::Status ColumnReader::SetVector(size_t row, std::span<const double> values) {
  if (plan_.skipped || values.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Expect(ColumnType::kVector));
  if (plan_.width == 0) {
    plan_.width = values.size();
    settled_ = true;
  }
  if (values.size() != plan_.width) {
    return Invalid("this vector has ", values.size(), " numbers, but the column's have ",
                   plan_.width);
  }
  elements_.resize(row * plan_.width, kMissing);
  elements_.insert(elements_.end(), values.begin(), values.end());
  return absl::OkStatus();
}

absl::Status ColumnReader::SetList(size_t row, std::span<const absl::string_view> items) {
  if (plan_.skipped || items.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Expect(ColumnType::kList));
  plan_.verbatim = true;
  offsets_.resize(row + 1, codes_.size());
  for (const absl::string_view item : items) {
    ASSIGN_OR_RETURN(codes_.emplace_back(), Encode(item));
  }
  offsets_.push_back(codes_.size());
  return absl::OkStatus();
}

absl::Status ColumnReader::SetSparse(size_t row, std::span<const uint32_t> indices,
                                     std::span<const float> values) {
  if (plan_.skipped || indices.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Expect(ColumnType::kSparse));
  offsets_.resize(row + 1, indices_.size());
  indices_.insert(indices_.end(), indices.begin(), indices.end());
  values_.insert(values_.end(), values.begin(), values.end());
  offsets_.push_back(indices_.size());
  return absl::OkStatus();
}

Column ColumnReader::Finish(size_t rows) && {
  if (!plan_.type || (plan_.type == ColumnType::kVector && plan_.width == 0)) {
    return Column::Missing(ColumnType::kNumber, rows);
  }
  switch (*plan_.type) {
    case ColumnType::kNumber:
      numbers_.resize(rows);
      return Column::Numbers(Buffer<double>(std::move(numbers_)));
    case ColumnType::kCategory:
      codes_.resize(rows);
      return Column::Categories(std::move(codes_), dictionary_.entries());
    case ColumnType::kText:
      texts_.resize(rows);
      return Column::Text(std::move(texts_));
    case ColumnType::kBytes:
      texts_.resize(rows);
      return Column::Bytes(std::move(texts_));
    case ColumnType::kVector:
      elements_.resize(rows * plan_.width, kMissing);
      return Column::Vectors(Buffer<double>(std::move(elements_)), plan_.width);
    case ColumnType::kSparse:
      offsets_.resize(rows + 1, uint64_t{offsets_.back()});
      indices_.resize(offsets_.back());
      values_.resize(offsets_.back());
      return Column::Sparse(std::move(offsets_), std::move(indices_), std::move(values_));
    case ColumnType::kList:
      offsets_.resize(rows + 1, uint64_t{offsets_.back()});
      codes_.resize(offsets_.back());
      return Column::Lists(std::move(offsets_),
                           Column::Categories(std::move(codes_), dictionary_.entries()));
  }
  return {};
}

}  // namespace learnd::client
