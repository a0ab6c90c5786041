#pragma once

#include "server/app/app.h"

// The guard of a live head. When the head's loss rises by a factor, it rebuilds the state from just
// before, stores that as a version, and has it answer Predict until somebody has looked.

namespace learnd {

// Sets the factor, 0 meaning no guard, or with none keeps it. Either way the head answers again.
absl::StatusOr<GuardRecord> SetGuard(App& app, const std::string& name,
                                     std::optional<double> factor, const std::string& actor);

// A thread that acts for the guards of the loaded heads, until it is destroyed.
std::jthread StartGuard(App& app);

}  // namespace learnd
