#include "core/learners/online/example_reader.h"

#include <algorithm>
#include <cmath>

#include "core/math/kernels/online_scaling.h"

namespace learnd {
namespace {

constexpr size_t kNumbersInCache = 1024;

absl::Status TooLargeError(absl::string_view name) {
  return Invalid("column ", Quoted(name), " is infinite or too large; leave the cell empty if ",
                 "its value is unknown");
}

}  // namespace

ExampleReader::ExampleReader(const FeatureLayout& layout, const Vocabulary& vocabulary,
                             const Features& features)
    : layout_(layout),
      vocabulary_(vocabulary),
      features_(features),
      stride_(PaddedWidth(layout.number_names().size())),
      numbers_(stride_ * std::min(features.rows, 1 + kNumbersInCache / stride_)),
      keyed_(features.keyed.size()),
      ids_by_code_(features.keyed.size()) {
  for (size_t input = 0; input < features.keyed.size(); ++input) {
    const Column& column = features.keyed[input];
    if (column.type() == ColumnType::kCategory && column.dictionary().size() < column.rows()) {
      ids_by_code_[input].assign(column.dictionary().size(), Vocabulary::kAbsent);
    }
  }
}

void ExampleReader::Widen(size_t first_row) {
  begin_ = first_row;
  end_ = std::min(features_.rows, begin_ + numbers_.size() / stride_);
  may_be_too_large_ = false;
  double* out = numbers_.data();
  for (const NumberBlock* block : {&features_.narrow, &features_.wide}) {
    if (block->width == 0) continue;
    const auto widen = [&, width = block->width](const auto& values) {
      return kernels::WidenRows(values.span().subspan(begin_ * width, (end_ - begin_) * width),
                                width, kLargestNumber, out, stride_);
    };
    may_be_too_large_ |= std::visit(widen, block->values);
    out += block->width;
  }
  if (!layout_.has_products()) return;
  for (size_t row = 0; row < end_ - begin_; ++row) layout_.AddProducts(&numbers_[row * stride_]);
  may_be_too_large_ = true;
}

absl::Status ExampleReader::CheckNumbers() const {
  for (size_t i = 0; i < layout_.number_names().size(); ++i) {
    if (std::abs(example_.numbers[i]) > kLargestNumber) {
      return TooLargeError(layout_.number_names()[i]);
    }
  }
  return absl::OkStatus();
}

// Sets the id of `feature` and whether it is known. Returns what the vocabulary said.
uint32_t ExampleReader::LookUp(const Vocabulary::Term& term, KeyedFeature& feature) {
  const uint32_t found = vocabulary_.Find(term);
  feature.id = found;
  if (found != Vocabulary::kAbsent) return found;
  if (!term.category.empty()) ++unseen_categories_;
  if (vocabulary_.full()) {
    feature.id = vocabulary_.SharedId(term);
  } else {
    feature.known = false;
    new_.emplace_back(&feature - keyed_.data(), term);
  }
  return found;
}

absl::Status ExampleReader::ReadKeyed(size_t row) {
  new_.clear();
  size_t count = 0;
  const size_t inputs = features_.keyed.size();
  for (uint32_t input = 0; input < inputs; ++input) {
    const Column& column = features_.keyed[input];
    if (column.type() == ColumnType::kCategory) {
      const int32_t code = column.code(row);
      if (code == kMissingCode) continue;
      uint32_t uncached = Vocabulary::kAbsent;
      uint32_t& id = ids_by_code_[input].empty() ? uncached : ids_by_code_[input][code];
      KeyedFeature& feature = keyed_[count++] = {id, input, 1, true};
      if (id == Vocabulary::kAbsent) id = LookUp({input, 0, column.text(row)}, feature);
      continue;
    }
    const auto [indices, values] = column.sparse(row);
    keyed_.resize(std::max(keyed_.size(), count + indices.size() + inputs));
    const std::span<const uint32_t> direct = vocabulary_.direct_ids(input);
    KeyedFeature* next = keyed_.data() + count;
    for (size_t i = 0; i < indices.size(); ++i) {
      const float value = values[i];
      const uint32_t id = indices[i] < direct.size() ? direct[indices[i]] : Vocabulary::kAbsent;
      *next = {id, input, value, true};
      if (id == Vocabulary::kAbsent || !std::isnormal(value)) [[unlikely]] {
        if (std::isinf(value)) return TooLargeError(layout_.keyed_inputs()[input].name);
        if (value == 0 || std::isnan(value)) continue;
        LookUp({input, indices[i]}, *next);
      }
      ++next;
    }
    count = next - keyed_.data();
  }
  example_.keyed = {keyed_.data(), count};
  return absl::OkStatus();
}

}  // namespace learnd
