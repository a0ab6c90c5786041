#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// Standard output and standard error. Everything here is thread-safe.

namespace learnd::client {

// Writes all of `bytes`. `name` is the file's, for errors.
absl::Status WriteAll(int descriptor, absl::string_view bytes, absl::string_view name);
absl::Status WriteOutput(absl::string_view text);

// Writes one line to standard error, made Printable.
void Note(absl::string_view line);

// Redraws the progress bar, if standard error is a terminal and it has not just been drawn. With
// no `fraction` there is only the label.
void ShowProgress(absl::string_view label, std::optional<double> fraction);
// Notes and output hide it themselves.
void HideProgress();

// From now on Ctrl-C prints `message`, removes `temporary_file` if one is named, and ends the
// program.
void OnInterrupt(absl::string_view message, const std::string& temporary_file = "");

}  // namespace learnd::client
