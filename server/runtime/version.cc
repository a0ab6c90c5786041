#include "server/runtime/version.h"

namespace learnd {

absl::string_view BuildVersion() { return LEARND_VERSION; }

}  // namespace learnd
