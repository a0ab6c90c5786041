#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"

namespace learnd {

// Stored with every model that hashes. Raise it when a hash or the tokens of a text change.
inline constexpr uint32_t kHashingVersion = 1;

// A hash that is the same in every build and on every machine.
uint64_t StableHash(absl::string_view bytes, uint64_t seed = 0);

// Appends a hash of each word of `text`, in order, repeats included, letter case ignored. Scripts
// written without spaces give tokens too. `seed` keeps the words of different columns apart.
void HashWords(absl::string_view text, uint64_t seed, std::vector<uint32_t>& hashes);

}  // namespace learnd
