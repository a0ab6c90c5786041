#include "core/features/column_choice.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/data/convert.h"
#include "core/data/dates.h"
#include "core/data/spelling.h"
#include "core/features/levels.h"

namespace learnd {
namespace {

// Enough rows to tell a category with many levels from an identifier.
constexpr size_t kSurveyRows = 20000;
// With fewer values than this, all of them may differ by chance.
constexpr size_t kFewestToJudge = 20;

// Runs of letters. A character of the scripts that use no spaces counts as half a word.
double CountWords(absl::string_view text) {
  double words = 0;
  bool counted = false;
  for (const unsigned char byte : text) {
    if (byte >= 0xE0) {
      words += 0.5;
    } else if (absl::ascii_isspace(byte)) {
      counted = false;
    } else if (!counted && (absl::ascii_isalpha(byte) || byte >= 0xC0)) {
      words += 1;
      counted = true;
    }
  }
  return words;
}

bool NamesIdentifier(absl::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower.empty() || lower == "id" || lower == "unnamed: 0") return true;
  if (!absl::EndsWith(lower, "id")) return false;
  const char before = name[name.size() - 3];
  return !absl::ascii_isalnum(before) ||
         (absl::ascii_islower(before) && name[name.size() - 2] == 'I');
}

bool HardlyRepeats(size_t distinct, size_t count) { return distinct * 100 > count * 95; }

// These give the type to read a column as, or nothing for an identifier.

std::optional<ColumnType> JudgeNumbers(absl::string_view name, const Column& column) {
  if (!NamesIdentifier(name)) return ColumnType::kNumber;
  absl::flat_hash_set<double> distinct;
  size_t count = 0;
  for (size_t row = 0; row < column.rows(); ++row) {
    const double value = column.number(row);
    if (std::isnan(value)) continue;
    if (value != std::trunc(value)) return ColumnType::kNumber;
    distinct.insert(value);
    ++count;
  }
  if (HardlyRepeats(distinct.size(), count)) return std::nullopt;
  return ColumnType::kCategory;
}

std::optional<ColumnType> JudgeStrings(absl::string_view name, const Column& column) {
  absl::flat_hash_set<absl::string_view> distinct;
  size_t count = 0;
  double words = 0;
  for (size_t row = 0; row < column.rows(); ++row) {
    const absl::string_view text = column.text(row);
    if (text.empty()) continue;
    ++count;
    if (distinct.insert(text).second) words += CountWords(text.substr(0, 1000));
  }
  if (count == 0) return column.type();
  const double mean_words = words / distinct.size();
  const bool varied = distinct.size() * 2 > count || distinct.size() > 100;
  if (mean_words >= (varied ? 2 : 4)) return ColumnType::kText;
  if (HardlyRepeats(distinct.size(), count) && (count >= kFewestToJudge || NamesIdentifier(name))) {
    return std::nullopt;
  }
  return ColumnType::kCategory;
}

std::optional<ColumnType> Judge(const NamedColumn& named) {
  const Column surveyed = named.column.Slice(0, std::min(named.column.rows(), kSurveyRows));
  switch (surveyed.type()) {
    case ColumnType::kNumber:
      return JudgeNumbers(named.name, surveyed);
    case ColumnType::kCategory:
    case ColumnType::kText:
      return HasDates(surveyed) ? ColumnType::kText : JudgeStrings(named.name, surveyed);
    default:
      return surveyed.type();
  }
}

Field FieldOf(const std::string& name, const Column& column, ColumnType type) {
  return {name, type, type == ColumnType::kVector ? column.width() : 1};
}

absl::StatusOr<std::map<std::string, Field>> BindRoles(const Dataset& data, const Task& task) {
  std::vector<absl::string_view> known;
  for (const Task::Role& role : task.roles) {
    known.push_back(role.name);
    if (role.required && !data.use.roles.contains(role.name)) {
      return Invalid(task.name, " needs a column with the role ", Quoted(role.name),
                     "; name it with --role ", role.name, "=COLUMN");
    }
  }
  std::map<std::string, Field> fields;
  absl::flat_hash_set<absl::string_view> taken;
  for (const auto& [role, name] : data.use.roles) {
    if (!std::ranges::contains(known, role)) {
      return Invalid(task.name, " has no role ", Quoted(role), "; its roles are ",
                     QuotedList(known));
    }
    const Column* column = data.table.Find(name);
    if (column == nullptr) return AbsentColumnError(data.table, name);
    if (!taken.insert(name).second) return Invalid("column ", Quoted(name), " has two roles");
    const auto declared = data.use.types.find(name);
    fields[role] = FieldOf(name, *column,
                           declared == data.use.types.end() ? column->type() : declared->second);
  }
  return fields;
}

// A name that matches no column is most likely misspelt, and the column meant would be misused.
absl::Status CheckNamed(const Dataset& data) {
  absl::flat_hash_set<absl::string_view> present;
  for (const NamedColumn& named : data.table.columns()) present.insert(named.name);
  for (const std::string& name : data.use.ignored) {
    if (!present.contains(name))
      return WithContext("--ignore", AbsentColumnError(data.table, name));
  }
  for (const auto& [name, type] : data.use.types) {
    if (!present.contains(name)) return WithContext("--type", AbsentColumnError(data.table, name));
  }
  return absl::OkStatus();
}

// "Male" beside "male" is usually a slip, but "a" beside "A" may be meant.
void NoteNearDuplicates(const Table& table, std::vector<std::string>& notes,
                        const absl::flat_hash_set<absl::string_view>& names) {
  std::vector<std::string> pairs;
  for (const auto& [name, column] : table.columns()) {
    if (column.type() != ColumnType::kCategory || !names.contains(name) ||
        column.dictionary().size() > Levels::kMostToSpellLoosely) {
      continue;
    }
    absl::flat_hash_map<std::string, absl::string_view> first_spelling;
    for (const std::string& value : column.dictionary()) {
      const auto [known, first] = first_spelling.emplace(LooseSpelling(value), value);
      if (first) continue;
      pairs.push_back(
          absl::StrCat(Quoted(known->second), " and ", Quoted(value), " in ", Quoted(name)));
      break;
    }
  }
  if (pairs.empty()) return;
  pairs.resize(std::min<size_t>(pairs.size(), 5));
  notes.push_back(absl::StrCat("Kept apart, though spelled nearly alike: ",
                               absl::StrJoin(pairs, "; "), ". If they are one, correct the data."));
}

}  // namespace

absl::StatusOr<Signature> ChooseColumns(const Dataset& data, const Task& task,
                                        std::vector<std::string>& notes, bool needs_inputs) {
  RETURN_IF_ERROR(CheckNamed(data));
  Signature signature{.task = &task};
  ASSIGN_OR_RETURN(signature.roles, BindRoles(data, task));
  absl::flat_hash_set<absl::string_view> left_out(data.use.ignored.begin(), data.use.ignored.end());
  for (const auto& [role, name] : data.use.roles) left_out.insert(name);

  std::vector<absl::string_view> identifiers;
  std::vector<absl::string_view> texts;
  std::vector<absl::string_view> codes;
  for (const NamedColumn& named : data.table.columns()) {
    if (left_out.contains(named.name)) continue;
    const auto declared = data.use.types.find(named.name);
    const bool guessed = declared == data.use.types.end();
    const std::optional<ColumnType> type = guessed ? Judge(named) : declared->second;
    if (!type) {
      identifiers.push_back(named.name);
      continue;
    }
    if (guessed && type == ColumnType::kText && !HasDates(named.column))
      texts.push_back(named.name);
    if (guessed && type == ColumnType::kCategory && named.column.type() == ColumnType::kNumber) {
      codes.push_back(named.name);
    }
    signature.inputs.push_back(FieldOf(named.name, named.column, *type));
  }
  const std::string left_out_note =
      absl::StrCat("Left out as identifiers: ", QuotedList(identifiers),
                   ". Declare a type with --type to keep one.");
  if (!identifiers.empty()) notes.push_back(left_out_note);
  if (!texts.empty()) notes.push_back(absl::StrCat("Read as text: ", QuotedList(texts), "."));
  if (!codes.empty()) notes.push_back(absl::StrCat("Read as categories: ", QuotedList(codes), "."));
  absl::flat_hash_set<absl::string_view> categories;
  for (const Field& input : signature.inputs) {
    if (input.type == ColumnType::kCategory) categories.insert(input.name);
  }
  if (signature.roles.contains(kTargetRole)) categories.insert(signature.roles[kTargetRole].name);
  NoteNearDuplicates(data.table, notes, categories);
  if (signature.inputs.empty() && needs_inputs) {
    return Invalid("no column is left to learn from",
                   identifiers.empty() ? "" : ". " + left_out_note);
  }
  return signature;
}

Dataset WithNamedRoles(Dataset data, const Task& task) {
  for (const Task::Role& role : task.roles) {
    const auto takes_it = [&](const auto& other) { return other.second == role.name; };
    if (role.name != kTargetRole && role.name != kWeightRole &&
        data.table.Find(role.name) != nullptr && std::ranges::none_of(data.use.roles, takes_it) &&
        !std::ranges::contains(data.use.ignored, role.name)) {
      data.use.roles.emplace(role.name, role.name);
    }
  }
  return data;
}

absl::StatusOr<Signature> ChooseRoleColumns(const Dataset& data, const Task& task,
                                            std::vector<std::string>& notes) {
  std::vector<std::string> guesses;
  ASSIGN_OR_RETURN(Signature signature, ChooseColumns(WithNamedRoles(data, task), task, guesses,
                                                      /*needs_inputs=*/false));
  std::vector<std::string> unused;
  for (const Field& input : std::exchange(signature.inputs, {})) unused.push_back(input.name);
  if (!unused.empty()) notes.push_back(absl::StrCat("Not used: ", QuotedList(unused), "."));
  return signature;
}

}  // namespace learnd
