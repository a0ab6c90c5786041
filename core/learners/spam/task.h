#pragma once

#include <optional>

#include "core/data/mail_rows.h"
#include "core/model/task.h"

namespace learnd {

// "ham" and "spam".
const Strings& VerdictNames();

// Reads the SpamLabelNames in any letter case, and also 0 and 1, or false and true.
std::optional<SpamLabel> ParseSpamLabel(absl::string_view text);

// Classification of messages as ham or spam. Roles: target, and optionally user. Outputs: those of
// classification, and "threshold", the probability of spam above which the prediction is spam.
const Task& SpamTask();

}  // namespace learnd
