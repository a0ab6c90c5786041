#pragma once

#include "server/flags.h"

namespace learnd {

// Makes what --credentials is to supply and puts its paths in `flags`. Then refuses flags that
// would expose the server, or whose files cannot be used.
absl::Status SecureFlags(Flags& flags);

// `learnd token add`, which prints the token, and `learnd token revoke`.
absl::Status RunTokenCommand(const Flags& flags);

}  // namespace learnd
