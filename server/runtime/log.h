#pragma once

#include "absl/strings/string_view.h"

namespace learnd {

// One line on standard error. Never pass the content of a row.
void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

}  // namespace learnd
