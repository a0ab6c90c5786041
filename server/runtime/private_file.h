#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

// Small files of credentials, which one process may edit while another reads them.

namespace learnd {

absl::StatusOr<std::string> ReadPrivateFile(const std::string& path);

// Stores what `edit` makes of the content, durably. A new file is for its owner alone; one that
// exists is changed in place, so that it keeps its owner and mode.
absl::Status EditPrivateFile(const std::string& path,
                             absl::FunctionRef<absl::Status(std::string&)> edit);
absl::Status WritePrivateFile(const std::string& path, const std::string& content);

}  // namespace learnd
