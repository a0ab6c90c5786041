#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "core/model/state.h"

namespace learnd {

// The most memory for a model's table of keyed features, and for its table of numbers.
inline constexpr size_t kMaxTableBytes = size_t{1} << 28;

// A row of values for each keyed feature: `header` values, then `per_class` for each class. All
// start at 0. Rows are added as ids appear, up to kMaxTableBytes; ids beyond that share rows, and
// when more classes make the rows longer, the latest rows are dropped to make room.
template <StateElement T>
class FeatureTable {
 public:
  FeatureTable(size_t header, size_t per_class) : header_(header), per_class_(per_class) {
    SetClasses(1);
  }

  size_t rows() const { return rows_; }
  // Null if nothing has been learned for `id`.
  const T* Find(uint32_t id) const {
    const size_t row = id & (capacity_ - 1);
    return row < rows_ ? values_.data() + row * stride_ : nullptr;
  }
  // Adds the row if need be, which makes earlier pointers invalid.
  T* Row(uint32_t id) {
    const size_t row = id & (capacity_ - 1);
    if (row >= rows_) [[unlikely]] {
      rows_ = row + 1;
      values_.resize(rows_ * stride_);
    }
    return values_.data() + row * stride_;
  }

  // `classes` never falls.
  void SetClasses(size_t classes) {
    const size_t stride = header_ + per_class_ * std::bit_ceil(classes);
    if (stride == stride_) return;
    capacity_ = std::bit_floor(kMaxTableBytes / (stride * sizeof(T)));
    rows_ = std::min(rows_, capacity_);
    std::vector<T> wider(rows_ * stride);
    for (size_t row = 0; row < rows_; ++row) {
      std::copy_n(&values_[row * stride_], stride_, &wider[row * stride]);
    }
    values_ = std::move(wider);
    stride_ = stride;
  }

  std::span<const T> values() const { return values_; }
  // Reads values() from the array `name`, once the classes are set.
  absl::Status Load(const StateReader& state, absl::string_view name) {
    ASSIGN_OR_RETURN(values_, state.Array<T>(name));
    rows_ = values_.size() / stride_;
    if (values_.size() % stride_ == 0 && rows_ <= capacity_) return absl::OkStatus();
    return state.Damaged("a table of features has the wrong size");
  }
  size_t MemoryBytes() const { return values_.capacity() * sizeof(T); }

 private:
  size_t header_;
  size_t per_class_;
  size_t stride_ = 0;
  size_t capacity_ = 0;  // A power of two.
  size_t rows_ = 0;
  std::vector<T> values_;
};

}  // namespace learnd
