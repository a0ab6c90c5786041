#pragma once

#include "core/features/mail/bounded_text.h"

namespace learnd {

// Appends what a reader of `html` sees to `text`, and its tags, links included, to `markup`.
// Comments and inline tags do not split a word, since spam puts them there to do just that.
void ReadHtml(absl::string_view html, BoundedText& text, BoundedText& markup);

}  // namespace learnd
