#include "core/features/mail/mail_features.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/features/text.h"

namespace learnd {
namespace {

constexpr int kViewBits = 2;
constexpr size_t kGramBytes = 4;
constexpr uint16_t kLongGap = 0xFFFF;  // In packed form, so far with no index.
static_assert(kViews == 1 << kViewBits);

// Multiply-shift hashing: the high bits of the product are the good ones.
uint64_t Spread(uint64_t key) { return key * 0x9E3779B97F4A7C15; }

// A byte as part of a word, or 0 between words. All digits are alike there, so that a price or a
// telephone number is known by its shape; the 4-grams keep the digits themselves.
constexpr std::array<uint8_t, 256> kWordBytes = [] {
  std::array<uint8_t, 256> bytes{};
  for (int byte = 0; byte < 256; ++byte) {
    if ((byte >= 'a' && byte <= 'z') || byte >= 0x80) bytes[byte] = byte;
    if (byte >= '0' && byte <= '9') bytes[byte] = '0';
  }
  return bytes;
}();

size_t ViewOf(const Passage& passage, bool words) {
  return (passage.kind == Passage::Kind::kHeader ? 0 : 2) + (words ? 0 : 1);
}

}  // namespace

std::string MailFeatures::Pack() const {
  std::vector<uint16_t> gaps(indices.size() + (indices.empty() ? 0 : indices.back() / kLongGap));
  uint16_t* out = gaps.data();
  for (uint32_t next = 0; const uint32_t index : indices) {
    for (; index - next >= kLongGap; next += kLongGap) *out++ = kLongGap;
    *out++ = index - next;
    next = index + 1;
  }
  return {reinterpret_cast<const char*>(gaps.data()), reinterpret_cast<const char*>(out)};
}

std::optional<MailFeatures> MailFeatures::Unpack(absl::string_view bytes, int bits) {
  MailFeatures features{std::vector<uint32_t>(bytes.size() / sizeof(uint16_t))};
  uint32_t* out = features.indices.data();
  uint64_t next = 0;
  for (; bytes.size() >= sizeof(uint16_t); bytes.remove_prefix(sizeof(uint16_t))) {
    uint16_t gap = 0;
    std::memcpy(&gap, bytes.data(), sizeof(gap));
    next += gap;
    if (gap != kLongGap) *out++ = next++;
  }
  if (!bytes.empty() || next > uint64_t{1} << bits) return std::nullopt;
  features.indices.resize(out - features.indices.data());
  for (size_t view = 1; view <= kViews; ++view) {
    features.starts[view] = std::ranges::lower_bound(features.indices, view << (bits - kViewBits)) -
                            features.indices.begin();
  }
  return features;
}

MailHasher::MailHasher(int bits)
    : bits_(bits - kViewBits),
      present_(size_t{1} << (bits_ - 6)),
      occupied_(present_.size() / 64) {}

// Gives indices within a view.
template <class Visit>
void MailHasher::ForEachFeature(const Passage& passage, bool words, const Visit& visit) {
  const size_t size = passage.text.size();
  if (size == 0) return;
  const int shift = 64 - bits_;
  // In lower case, between two spaces.
  folded_.assign(size + 2, ' ');
  char* const text = folded_.data();
  std::ranges::transform(passage.text, text + 1, [](char byte) {
    return static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte);
  });
  if (!words) {
    const uint64_t seed = static_cast<uint64_t>(passage.kind) << 32;
    for (size_t at = 0; at + kGramBytes <= size + 2; ++at) {
      uint32_t gram = 0;
      std::memcpy(&gram, text + at, kGramBytes);
      const uint64_t product = Spread(seed | gram);
      visit(at, Spread(product ^ (product >> 32)) >> shift);
    }
    return;
  }
  const uint64_t seed = StableHash(passage.name, static_cast<uint64_t>(passage.kind));
  for (size_t at = 1; at <= size; ++at) {
    const size_t begin = at;
    uint64_t hash = seed;
    for (uint8_t byte = 0; (byte = kWordBytes[static_cast<uint8_t>(text[at])]) != 0; ++at)
      hash = Spread(std::rotl(hash, 29) ^ byte);
    if (at > begin) visit(begin - 1, hash >> shift);
  }
}

MailFeatures MailHasher::Hash(std::span<const Passage> passages) {
  MailFeatures features;
  uint64_t* const present = present_.data();
  uint64_t* const occupied = occupied_.data();
  for (size_t view = 0; view < kViews; ++view) {
    const bool words = view % 2 == 0;
    size_t most = 0;
    for (const Passage& passage : passages) {
      if (ViewOf(passage, words) != view) continue;
      most += passage.text.size();
      ForEachFeature(passage, words, [=](size_t /*offset*/, uint32_t index) {
        present[index / 64] |= uint64_t{1} << (index % 64);
        occupied[index / 4096] |= uint64_t{1} << (index / 64 % 64);
      });
    }
    features.indices.resize(features.starts[view] + most);
    uint32_t* out = features.indices.data() + features.starts[view];
    for (size_t block = 0; block < occupied_.size(); ++block) {
      for (uint64_t filled = std::exchange(occupied[block], 0); filled != 0; filled &= filled - 1) {
        const size_t word = 64 * block + std::countr_zero(filled);
        for (uint64_t set = std::exchange(present[word], 0); set != 0; set &= set - 1)
          *out++ = (view << bits_) + 64 * word + std::countr_zero(set);
      }
    }
    features.starts[view + 1] = out - features.indices.data();
  }
  features.indices.resize(features.starts[kViews]);
  return features;
}

void MailHasher::Trace(const Passage& passage, absl::FunctionRef<void(size_t, uint32_t)> visit) {
  for (const bool words : {true, false}) {
    ForEachFeature(passage, words, [&](size_t offset, uint32_t index) {
      visit(offset, (ViewOf(passage, words) << bits_) + index);
    });
  }
}

}  // namespace learnd
