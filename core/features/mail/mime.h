#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/features/mail/entity.h"

// MIME, in time that is bounded whatever the bytes. GMime reads the header values, transfer
// encodings and charsets. Its whole-message parser is not used, because it has no bound on its
// work and overflows the stack on a long address header.

namespace learnd {

// A part that holds no other parts.
struct MimeLeaf {
  std::string type;  // Such as "text/html", in lower case.
  std::string charset;
  std::string file_name;
  absl::string_view transfer_encoding;
  absl::string_view body;

  // About the first `most` bytes of the body as UTF-8. Bytes that are wrong for the charset are
  // kept as they are.
  std::string Text(size_t most) const;
};

// Visits the first 200 parts that begin within 8 MiB, to a depth of 16; a deeper one counts as
// plain text. Of alternatives, the one that mail readers prefer comes first.
void ForEachLeaf(const Entity& message, absl::FunctionRef<void(const MimeLeaf&)> visit);

// A header's value with its encoded words (RFC 2047) as UTF-8.
std::string DecodeHeader(absl::string_view value);

}  // namespace learnd
