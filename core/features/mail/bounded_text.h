#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/string_view.h"

namespace learnd {

// Collects text up to a budget of bytes, with each run of spaces and control characters as one
// space, so that neither line ends nor padding change what fits.
class BoundedText {
 public:
  explicit BoundedText(size_t budget) : bytes_(budget, ' ') {}

  void Append(absl::string_view text) {
    char* const out = bytes_.data();
    const size_t budget = bytes_.size();
    size_t size = size_;
    bool spaced = size == 0 || out[size - 1] == ' ';
    for (size_t i = 0; i < text.size() && size < budget; ++i) {
      const auto byte = std::max<unsigned char>(text[i], ' ');
      const bool space = byte == ' ';
      out[size] = static_cast<char>(byte);
      size += static_cast<size_t>(!(space & spaced));
      spaced = space;
    }
    size_ = size;
  }

  size_t room() const { return bytes_.size() - size_; }

  std::string Finish() && {
    bytes_.resize(size_ > 0 && bytes_[size_ - 1] == ' ' ? size_ - 1 : size_);
    return std::move(bytes_);
  }

 private:
  std::string bytes_;
  size_t size_ = 0;
};

}  // namespace learnd
