#pragma once

#include <array>
#include <cstdint>

#include "core/features/mail/entity.h"

namespace learnd {

using MailIdentity = std::array<uint64_t, 2>;

// A digest of what the author wrote: the whole body, and the headers that delivery leaves alone.
// Line ends, the folding of headers and a mailbox's quoting of "From " lines do not count. It is
// cryptographic, so that a sender cannot make one message pass for another.
MailIdentity Identify(const Entity& message);

}  // namespace learnd
