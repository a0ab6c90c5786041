#pragma once

#include "absl/strings/string_view.h"

namespace learnd {

absl::string_view BuildVersion();

}  // namespace learnd
