#include "client/files/column_plan.h"

#include <algorithm>
#include <set>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/files/written_dates.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

// A double holds any whole number of this many digits.
constexpr size_t kExactDigits = 15;
constexpr size_t kFewNumbers = 20;
constexpr size_t kFewWords = 3;
constexpr size_t kRowsToJudgeRepeats = 200;

// Finds columns by the names that users and models give them.
class Header {
 public:
  Header(const std::string& file, ColumnPlans& plans) : file_(file), plans_(plans) {
    for (size_t index = 0; index < plans.size(); ++index) {
      exact_[plans[index].name] = index;
      folded_[absl::AsciiStrToLower(plans[index].name)].push_back(index);
    }
  }

  // The column called `name`, or else the only one that differs from it just in letter case,
  // which is renamed. Null if there is neither.
  ColumnPlan* Find(const std::string& name) {
    auto found = exact_.find(name);
    if (found == exact_.end()) {
      const std::vector<size_t>& alike = folded_[absl::AsciiStrToLower(name)];
      if (alike.size() != 1 || claimed_.contains(alike[0])) return nullptr;
      plans_[alike[0]].name = name;
      found = exact_.emplace(name, alike[0]).first;
    }
    claimed_.insert(found->second);
    return &plans_[found->second];
  }

  absl::StatusOr<ColumnPlan*> Require(const std::string& name, absl::string_view needer) {
    if (ColumnPlan* plan = Find(name)) return plan;
    std::vector<absl::string_view> names;
    for (size_t index = 0; index < plans_.size(); ++index) names.push_back(plans_[index].name);
    // The likeliest to be meant come first, in case the list is cut.
    const std::string start = absl::AsciiStrToLower(name.substr(0, 3));
    std::ranges::stable_partition(
        names, [&](absl::string_view other) { return absl::StartsWithIgnoreCase(other, start); });
    return Invalid(needer, " needs column ", Quoted(name), "; ", file_, " has ", QuotedList(names));
  }

 private:
  const std::string& file_;
  ColumnPlans& plans_;
  absl::flat_hash_map<std::string, size_t> exact_;
  absl::flat_hash_map<std::string, std::vector<size_t>> folded_;
  absl::flat_hash_set<size_t> claimed_;
};

void Adopt(const Field& field, ColumnPlan& plan) {
  plan.skipped = false;
  plan.type = field.type;
  plan.width = field.width;
  plan.from_model = true;
}

absl::Status PlanForModel(const ModelColumns& model, Header& header) {
  const std::string needer = absl::StrCat("model ", Quoted(model.model));
  for (const Field& field : model.required) {
    ASSIGN_OR_RETURN(ColumnPlan* const plan, header.Require(field.name, needer));
    Adopt(field, *plan);
    plan->is_target = field.name == model.target;
  }
  for (const Field& field : model.optional) {
    if (ColumnPlan* plan = header.Find(field.name)) Adopt(field, *plan);
  }
  return absl::OkStatus();
}

bool IsDigits(absl::string_view cell) { return absl::c_all_of(cell, absl::ascii_isdigit); }

// The cells of a sample that have a value, by kind.
struct Census {
  Census(const Sample& sample, const CellRules& rules) {
    for (const absl::string_view cell : sample) {
      if (IsMissingNumber(cell, rules)) {
        only_among_words += IsMissingWord(cell, rules) ? 0 : 1;
      } else if (ReadNumber(cell, rules) || IsFormattedNumber(cell)) {
        numbers.push_back(cell);
      } else {
        words.push_back(cell);
      }
    }
  }

  Sample numbers;
  Sample words;
  size_t only_among_words = 0;  // Such as "none", which among numbers is missing.
};

size_t CountDistinct(const Sample& cells) {
  return absl::flat_hash_set<absl::string_view>(cells.begin(), cells.end()).size();
}

// Whole numbers that would lose a leading zero or their last digits.
bool AreCodes(const Sample& numbers) {
  return absl::c_all_of(numbers, IsDigits) && absl::c_any_of(numbers, [](absl::string_view cell) {
           return cell.size() > kExactDigits || (cell.size() > 1 && cell[0] == '0');
         });
}

bool AreStray(const Sample& words, const Sample& numbers) {
  if (words.size() * 10 <= numbers.size()) return true;
  // Two numbers outvote a word, but it takes three to outvote a phrase.
  if (words.size() == 1) return CountDistinct(numbers) > (absl::StrContains(words[0], ' ') ? 2 : 1);
  return CountDistinct(words) <= kFewWords && CountDistinct(numbers) > kFewNumbers;
}

// Tokens of running text, among which "?" is punctuation like any other.
bool AreTokens(const Sample& sample) {
  return absl::c_linear_search(sample, ",") && absl::c_linear_search(sample, ".");
}

// Labels such as "EU", "NA" and "AS".
bool AreInitials(const Sample& sample) {
  const auto initials = [](absl::string_view cell) {
    return cell.empty() || (cell.size() == 2 && absl::c_all_of(cell, absl::ascii_isupper));
  };
  return absl::c_all_of(sample, initials) && CountDistinct(sample) > 1;
}

}  // namespace

absl::StatusOr<ColumnPlans> PlanColumns(const std::string& file, std::vector<std::string> names,
                                        const ReadOptions& options) {
  ColumnPlans plans;
  for (std::string& name : names) {
    plans.push_back({.name = std::move(name), .skipped = options.model.has_value()});
  }
  Header header(file, plans);
  if (options.model) RETURN_IF_ERROR(PlanForModel(*options.model, header));
  for (const auto& [name, type] : options.use.types) {
    ASSIGN_OR_RETURN(ColumnPlan* const plan, header.Require(name, "--type"));
    if (!plan->from_model) plan->type = type;
  }
  for (const std::string& name : options.use.ignored) {
    ASSIGN_OR_RETURN(ColumnPlan* const plan, header.Require(name, "--ignore"));
    if (plan->from_model) {
      return Invalid("model ", Quoted(options.model->model), " reads column ", Quoted(name),
                     ", so it cannot be ignored");
    }
    plan->skipped = true;
  }
  for (const auto& [role, name] : options.use.roles) {
    ASSIGN_OR_RETURN(ColumnPlan* const plan, header.Require(name, absl::StrCat("the ", role)));
    if (absl::c_linear_search(options.use.ignored, name)) {
      return Invalid("column ", Quoted(name), " is the ", role, ", so it cannot be ignored");
    }
    plan->skipped = false;
    plan->is_target = plan->is_target || role == kTargetRole;
  }
  absl::flat_hash_set<absl::string_view> seen;
  const auto read = [&](const ColumnPlan& plan) { return !plan.skipped; };
  for (const ColumnPlan& plan : plans) {
    const auto twin = [&](const ColumnPlan& other) {
      return read(other) && other.name == plan.name;
    };
    if (!seen.insert(plan.name).second && absl::c_any_of(plans, twin)) {
      return Invalid(file, " has two columns called ", Quoted(plan.name), "; rename one");
    }
  }
  // Rows must be counted even for a model that has no inputs.
  if (absl::c_none_of(plans, read)) {
    if (!options.model || plans.empty()) return Invalid("no column of ", file, " is left to read");
    plans[0] = {.name = plans[0].name, .type = ColumnType::kText};
  }
  return plans;
}

std::optional<ColumnType> GuessType(const Sample& sample, const CellRules& rules) {
  const Census census(sample, rules);
  const auto& [numbers, words, only_among_words] = census;
  if (numbers.empty() && words.empty() && only_among_words == 0) return std::nullopt;
  if (!numbers.empty() && !AreCodes(numbers) && AreStray(words, numbers)) {
    return ColumnType::kNumber;
  }
  // Text is cheaper than a dictionary when values seldom repeat.
  const bool varied =
      sample.size() >= kRowsToJudgeRepeats && CountDistinct(sample) * 4 > sample.size() * 3;
  return varied ? ColumnType::kText : ColumnType::kCategory;
}

void GuessTypes(std::span<const Sample> samples, const CellRules& rules, ColumnPlans& plans,
                std::vector<std::string>& notes) {
  std::set<absl::string_view> missing_words;
  std::vector<absl::string_view> mixed;
  for (size_t index = 0; index < plans.size(); ++index) {
    ColumnPlan& plan = plans[index];
    const Sample& sample = samples[index];
    if (plan.skipped) continue;
    const bool guessed = !plan.type;
    if (guessed) plan.type = GuessType(sample, rules);
    if (plan.type != ColumnType::kCategory && plan.type != ColumnType::kText) continue;

    plan.verbatim = AreTokens(sample) || (plan.is_target && AreInitials(sample));
    if (!plan.is_target && (guessed || plan.type == ColumnType::kText)) {
      Sample values = sample;
      std::erase_if(values, [&](absl::string_view cell) { return IsMissingWord(cell, rules); });
      plan.date_orders = PossibleDateOrders(values, rules.date_order);
    }
    if (!guessed || plan.verbatim) continue;
    const Census census(sample, rules);
    if (!census.words.empty() && census.numbers.size() > census.words.size()) {
      mixed.push_back(plan.name);
    }
    for (const absl::string_view cell : sample) {
      if (!cell.empty() && IsMissingWord(cell, rules) &&
          !absl::c_linear_search(rules.missing, cell)) {
        missing_words.insert(cell);
      }
    }
  }
  if (!mixed.empty()) {
    notes.push_back(absl::StrCat("Read as words, because words are mixed with their numbers: ",
                                 QuotedList(mixed), ". --type and --missing change this."));
  }
  if (!missing_words.empty()) {
    notes.push_back(
        absl::StrCat("Read as missing: ", QuotedList(missing_words), ". --literal changes this."));
  }
}

}  // namespace learnd::client
