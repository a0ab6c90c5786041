#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/data/dataset.h"

// Messages as rows of the `spam` learner, for programs that take mail and not tables.

namespace learnd {

inline constexpr char kSpamLearner[] = "spam";
inline constexpr char kSpamTask[] = "spam_filtering";
inline constexpr char kDefaultSpamModel[] = "spam";
inline constexpr char kUserRole[] = "user";
inline constexpr char kThresholdColumn[] = "threshold";
inline constexpr char kEvidenceColumn[] = "evidence";
// With its row, a message must fit in one request.
inline constexpr size_t kLargestMessage = 60 << 20;

// What the target of a row asks for.
enum class SpamLabel : uint8_t { kHam, kSpam, kForget };

// "ham", "spam" and "forget", in the order of SpamLabel.
const Strings& SpamLabelNames();

// The names of a spam model's columns. The defaults are for making one.
struct MailColumns {
  std::string message = "message";
  std::string user = "user";
  std::string label = "label";

  // Fails unless the parts of a signature are those of a spam filter.
  static absl::StatusOr<MailColumns> Of(absl::string_view task, const Schema& inputs,
                                        const std::map<std::string, Field>& roles);

  ColumnUse Use() const { return {{{kTargetRole, label}, {kUserRole, user}}}; }
  // One row from which to make a model.
  Table Sample() const { return Rows({"sample"}, "", {SpamLabel::kHam}); }
  // `name` is the user's, or empty. `labels` is empty, or has one for each message.
  Table Rows(std::vector<std::string> messages, const std::string& name,
             const std::vector<SpamLabel>& labels = {}) const;
};

// One row of what a spam model predicts.
struct MailVerdict {
  bool spam = false;
  double probability = 0;
  double threshold = 1;  // 1 until the filter has learned enough to give verdicts.
  std::string evidence;  // If asked for.

  static absl::StatusOr<MailVerdict> Of(const Table& outputs, size_t row);
  bool ready() const { return threshold < 1; }
};

inline constexpr char kNotReadyNote[] =
    "all mail passes until the filter has learned 10 spam and 10 ham messages";

}  // namespace learnd
