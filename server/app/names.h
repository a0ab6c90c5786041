#pragma once

#include "server/storage/model_records.h"

namespace learnd {

// A name is 1 to 128 letters, digits, dots, hyphens and underscores, and starts with a letter or
// a digit. `kind` is what it names, for the error.
absl::Status CheckName(absl::string_view kind, absl::string_view name);

// An alias is a name that starts with a letter, so that it is never a version number.
absl::Status CheckAlias(absl::string_view alias);

absl::StatusOr<ModelRef> ParseModelRef(absl::string_view text);
// For what is done to a live head.
absl::Status CheckBareName(absl::string_view text);

// `status` with the model's name before its message.
absl::Status AboutModel(absl::string_view model, const absl::Status& status);

}  // namespace learnd
