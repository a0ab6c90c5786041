#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/data/column.h"

namespace learnd {

// Distinct texts, numbered from 0 in order of first appearance.
class Dictionary {
 public:
  Dictionary() = default;
  explicit Dictionary(std::span<const std::string> entries);

  // The code of `text`, which is added if new.
  int32_t Add(absl::string_view text);
  // kMissingCode if absent.
  int32_t Find(absl::string_view text) const;

  size_t size() const { return entries_.size(); }
  const std::vector<std::string>& entries() const { return entries_; }

 private:
  std::vector<std::string> entries_;
  absl::flat_hash_map<std::string, int32_t> codes_;
};

class CategoryBuilder {
 public:
  // Empty text adds a missing cell.
  void Add(absl::string_view text) {
    codes_.push_back(text.empty() ? kMissingCode : dictionary_.Add(text));
  }
  Column Finish() && { return Column::Categories(std::move(codes_), dictionary_.entries()); }

 private:
  Dictionary dictionary_;
  std::vector<int32_t> codes_;
};

class SparseBuilder {
 public:
  void Add(uint32_t index, float value) {
    indices_.push_back(index);
    values_.push_back(value);
  }
  void EndRow() { offsets_.push_back(indices_.size()); }
  Column Finish() && {
    return Column::Sparse(std::move(offsets_), std::move(indices_), std::move(values_));
  }

 private:
  std::vector<uint64_t> offsets_ = {0};
  std::vector<uint32_t> indices_;
  std::vector<float> values_;
};

}  // namespace learnd
