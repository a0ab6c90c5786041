#include "core/features/levels.h"

#include <algorithm>

#include "core/data/spelling.h"
#include "core/features/supervised.h"

namespace learnd {

Levels::Levels(std::span<const std::string> names) : dictionary_(names) {
  if (size() > kMostToSpellLoosely) return;
  for (int32_t level = 0; const std::string& name : dictionary_.entries()) {
    const auto [entry, first] = by_loose_spelling_.emplace(LooseSpelling(name), level++);
    if (!first) entry->second = kUnseen;
  }
}

Levels Levels::Of(const Column& column) {
  const Strings& dictionary = column.dictionary();
  std::vector<uint8_t> used(dictionary.size() + 1);
  for (size_t row = 0; row < column.rows(); ++row) used[column.code(row) + 1] = 1;
  std::vector<std::string> names;
  for (size_t code = 0; code < dictionary.size(); ++code) {
    if (used[code + 1]) names.push_back(dictionary[code]);
  }
  std::ranges::sort(names, LabelLess);
  if (used[0]) names.insert(names.begin(), "");
  return Levels(names);
}

absl::StatusOr<Levels> Levels::Load(const StateReader& state, absl::string_view name) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, state.Texts(name));
  Levels levels(names);
  if (levels.size() != names.size()) return state.Damaged("a category is repeated");
  return levels;
}

void Levels::Find(const Column& column, size_t begin, size_t end,
                  std::vector<int32_t>& levels) const {
  const Strings& dictionary = column.dictionary();
  const auto look_up = [&](int32_t code) {
    if (code == kMissingCode) return dictionary_.Find("");
    const int32_t level = dictionary_.Find(dictionary[code]);
    if (level != kMissingCode) return level;
    if (by_loose_spelling_.empty()) return kUnseen;
    const auto alike = by_loose_spelling_.find(LooseSpelling(dictionary[code]));
    return alike == by_loose_spelling_.end() ? kUnseen : alike->second;
  };
  levels.resize(end - begin);
  if (dictionary.size() >= levels.size()) {
    for (size_t row = begin; row < end; ++row) levels[row - begin] = look_up(column.code(row));
    return;
  }
  std::vector<int32_t> by_code(dictionary.size() + 1);
  for (size_t i = 0; i < by_code.size(); ++i) by_code[i] = look_up(static_cast<int32_t>(i) - 1);
  for (size_t row = begin; row < end; ++row) levels[row - begin] = by_code[column.code(row) + 1];
}

size_t Levels::MemoryBytes() const {
  size_t bytes = 0;
  for (const std::string& name : names()) bytes += 2 * (sizeof(name) + name.size());
  return bytes;
}

}  // namespace learnd
