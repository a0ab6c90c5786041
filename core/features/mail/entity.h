#pragma once

#include <vector>

#include "core/features/mail/header_scanner.h"

namespace learnd {

// A message or a MIME part, as views of its bytes.
struct Entity {
  std::vector<HeaderField> headers;  // The first 1,000.
  absl::string_view body;

  // The value of the first header of this name, in any letter case. Empty if there is none.
  absl::string_view Header(absl::string_view name) const;
};

// As in a mail server, a line that is not a header begins the body.
Entity SplitEntity(absl::string_view bytes);

// Bytes that do not start like mail, such as an SMS or a comment, are all body.
Entity SplitMessage(absl::string_view bytes);

}  // namespace learnd
