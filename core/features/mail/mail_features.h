#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/features/mail/mail_text.h"

namespace learnd {

// Stored with every model that reads mail. Raise it when a message's features or identity change.
inline constexpr uint32_t kMailFeaturesVersion = 1;

// A message is seen four ways: the words and the byte 4-grams, of its headers and of the rest.
// Each view has a quarter of the indices.
inline constexpr size_t kViews = 4;

// The hashed features that a message has.
struct MailFeatures {
  std::vector<uint32_t> indices;  // Ascending, which keeps nothing of the order of the text.
  std::array<size_t, kViews + 1> starts{};

  // About two bytes for each index: the gaps between them.
  std::string Pack() const;
  // Nothing unless `bytes` are what Pack gives for indices below 2^bits.
  static std::optional<MailFeatures> Unpack(absl::string_view bytes, int bits);

  std::span<const uint32_t> view(size_t number) const {
    return std::span(indices).subspan(starts[number], starts[number + 1] - starts[number]);
  }
};

// The mail transform: passages to indices below 2^bits. Holds scratch space, so it is for one
// thread at a time and worth keeping for a batch.
class MailHasher {
 public:
  static constexpr int kFewestBits = 14;

  explicit MailHasher(int bits);

  MailFeatures Hash(std::span<const Passage> passages);
  // Calls visit(offset, index) for each feature of `passage`, repeats included.
  void Trace(const Passage& passage, absl::FunctionRef<void(size_t, uint32_t)> visit);

 private:
  template <class Visit>
  void ForEachFeature(const Passage& passage, bool words, const Visit& visit);

  int bits_;
  std::string folded_;
  // A bit for each index of one view, and a bit for each word of those that is not 0.
  std::vector<uint64_t> present_;
  std::vector<uint64_t> occupied_;
};

}  // namespace learnd
