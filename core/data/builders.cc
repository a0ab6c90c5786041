#include "core/data/builders.h"

namespace learnd {

Dictionary::Dictionary(std::span<const std::string> entries) {
  for (const std::string& entry : entries) Add(entry);
}

int32_t Dictionary::Add(absl::string_view text) {
  const auto [found, added] = codes_.try_emplace(text, static_cast<int32_t>(entries_.size()));
  if (added) entries_.emplace_back(text);
  return found->second;
}

int32_t Dictionary::Find(absl::string_view text) const {
  const auto found = codes_.find(text);
  return found == codes_.end() ? kMissingCode : found->second;
}

}  // namespace learnd
