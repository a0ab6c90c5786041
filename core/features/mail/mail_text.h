#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/features/mail/entity.h"

namespace learnd {

// A piece of a message, decoded to UTF-8 where its charset is known, with single spaces.
struct Passage {
  enum class Kind : uint8_t { kHeader, kBody, kMarkup };

  Kind kind = Kind::kBody;
  std::string name;  // Of a header, in lower case.
  std::string text;
};

// What a spam filter reads of `message`: its headers, the text that a reader sees, and the markup
// around that text with the types of attachments. Each of the three has its own budget of bytes.
// Nothing that a filter or final delivery adds is read, nor how the text was encoded.
std::vector<Passage> ReadMail(const Entity& message);

}  // namespace learnd
