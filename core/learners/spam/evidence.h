#pragma once

#include <string>

#include "core/learners/spam/filter.h"

namespace learnd {

// The words and headers that did most for and against `verdict`, strongest first, a line each:
// the log odds of spam that it added, a space, and the words, after their header's name if any.
// The user's own feedback has a line too. No line has a control character or invalid UTF-8.
std::string DescribeEvidence(const SpamFilter& filter, const SpamFilter::Verdict& verdict,
                             std::span<const Passage> passages, const MailFeatures& features,
                             MailHasher& hasher);

}  // namespace learnd
