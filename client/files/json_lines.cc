// JSON Lines: one object a line, whose keys are the columns.

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/files/formats.h"
#include "client/files/plain_number.h"
#include "core/data/status.h"

#define RETURN_IF_BAD_JSON(expression)                                          \
  do {                                                                          \
    if (const simdjson::error_code error = (expression)) return BadJson(error); \
  } while (false)

namespace learnd::client {
namespace {

namespace json = simdjson::ondemand;

static_assert(kPadding >= simdjson::SIMDJSON_PADDING);

absl::Status BadJson(simdjson::error_code error) {
  if (error == simdjson::UTF8_ERROR) return ReadText("\xFF").status();
  return Invalid("this is not valid JSON; each line must be one whole object");
}

absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

// Calls `visit` with each line of `text`, less its line feed, until one fails.
template <class Visit>
absl::Status ForEachLine(absl::string_view text, Visit visit) {
  while (!text.empty()) {
    const absl::string_view line = text.substr(0, text.find('\n'));
    RETURN_IF_ERROR(visit(line));
    text.remove_prefix(line.size() + 1);
  }
  return absl::OkStatus();
}

// Calls `visit` with each key and value of the object on `line`, which has kPadding after it.
template <class Visit>
absl::Status ForEachField(json::parser& parser, absl::string_view line, Visit visit) {
  json::document document;
  json::object object;
  RETURN_IF_BAD_JSON(
      parser.iterate(line.data(), line.size(), line.size() + kPadding).get(document));
  RETURN_IF_BAD_JSON(document.get_object().get(object));
  for (auto field : object) {
    std::string_view key;
    json::value value;
    RETURN_IF_BAD_JSON(field.unescaped_key().get(key));
    RETURN_IF_BAD_JSON(field.value().get(value));
    RETURN_IF_ERROR(visit(View(key), value));
  }
  if (document.current_location().error() == simdjson::SUCCESS)
    return BadJson(simdjson::TAPE_ERROR);
  return absl::OkStatus();
}

char FirstByte(json::value& value) { return *value.raw_json_token().data(); }
bool IsContainer(json::value& value) { return FirstByte(value) == '[' || FirstByte(value) == '{'; }

// A string, number, boolean or null as the text of a cell. Python's NaN and Infinity pass too.
absl::StatusOr<absl::string_view> ReadScalar(json::value& value) {
  if (FirstByte(value) == '"') {
    std::string_view text;
    RETURN_IF_BAD_JSON(value.get_string().get(text));
    return View(text);
  }
  const absl::string_view token = Trim(View(value.raw_json_token()));
  if (token == "null") return "";
  if (token == "true" || token == "false" || ReadNumber(token, {})) return token;
  return BadJson(simdjson::TAPE_ERROR);
}

// False unless `value` is a number.
bool ReadPlainNumber(json::value& value, double& number) {
  const std::string_view token = value.raw_json_token();
  const char* stop = ScanNumber(token.begin(), token.end(), '.', number);
  return stop == token.end() || (stop != nullptr && absl::ascii_isspace(*stop));
}

// Reads the values of one block, reusing its memory.
class ValueReader {
 public:
  absl::Status Read(json::value& value, size_t row, ColumnReader& column) {
    if (column.plan().skipped) return absl::OkStatus();
    double* numbers = column.plain_numbers();
    if (double number = 0; numbers != nullptr && ReadPlainNumber(value, number)) {
      numbers[row] = number;
      return absl::OkStatus();
    }
    if (FirstByte(value) == '[') return ReadArray(value, row, column);
    if (FirstByte(value) == '{') return ReadSparse(value, row, column);
    ASSIGN_OR_RETURN(const absl::string_view cell, ReadScalar(value));
    return column.SetCell(row, cell);
  }

 private:
  static absl::Status Nested() {
    return Invalid(
        "a value must be a number, a string, a boolean, null, a list of numbers, a list "
        "of strings, or an object from index to number; flatten it, or use --ignore");
  }

  absl::Status ReadArray(json::value& value, size_t row, ColumnReader& column) {
    numbers_.clear();
    items_.clear();
    const bool wants_items = column.plan().type == ColumnType::kList;
    json::array array;
    RETURN_IF_BAD_JSON(value.get_array().get(array));
    for (auto result : array) {
      json::value element;
      RETURN_IF_BAD_JSON(result.get(element));
      if (double number = 0; !wants_items && ReadPlainNumber(element, number)) {
        numbers_.push_back(number);
        continue;
      }
      if (IsContainer(element)) return Nested();
      const bool is_null = FirstByte(element) == 'n';
      ASSIGN_OR_RETURN(const absl::string_view item, ReadScalar(element));
      if (is_null && !wants_items && items_.empty()) {
        numbers_.push_back(std::numeric_limits<double>::quiet_NaN());
      } else {
        items_.push_back(item);
      }
    }
    if (items_.empty()) return column.SetVector(row, numbers_);
    return numbers_.empty() ? column.SetList(row, items_) : Nested();
  }

  absl::Status ReadSparse(json::value& value, size_t row, ColumnReader& column) {
    indices_.clear();
    values_.clear();
    json::object object;
    RETURN_IF_BAD_JSON(value.get_object().get(object));
    for (auto field : object) {
      std::string_view key;
      json::value entry;
      RETURN_IF_BAD_JSON(field.unescaped_key().get(key));
      RETURN_IF_BAD_JSON(field.value().get(entry));
      double number = 0;
      if (!absl::SimpleAtoi(View(key), &indices_.emplace_back()) ||
          !ReadPlainNumber(entry, number)) {
        return Nested();
      }
      values_.push_back(static_cast<float>(number));
    }
    return column.SetSparse(row, indices_, values_);
  }

  std::vector<double> numbers_;
  std::vector<absl::string_view> items_;
  std::vector<uint32_t> indices_;
  std::vector<float> values_;
};

// The keys of a file, as written and in order of first appearance.
struct Keys {
  // The index of `key`, or the number of keys if it is new. `guess` is tried first.
  size_t Find(absl::string_view key, size_t guess) const {
    if (guess < names.size() && names[guess] == key) return guess;
    const auto found = indices.find(key);
    return found == indices.end() ? names.size() : found->second;
  }
  size_t Add(absl::string_view key) {
    const auto [entry, added] = indices.try_emplace(key, names.size());
    if (added) names.emplace_back(key);
    return entry->second;
  }

  std::vector<std::string> names;
  absl::flat_hash_map<std::string, size_t> indices;
};

class JsonLinesFormat : public TextFormat {
 public:
  JsonLinesFormat(Keys keys, bool skip_new_keys)
      : keys_(std::move(keys)), skip_new_keys_(skip_new_keys) {}

  absl::Status Parse(absl::string_view text, BlockBuilder& block) const override {
    json::parser parser;
    ValueReader values;
    std::vector<size_t> next_row(keys_.names.size());
    size_t guess = 0;
    const auto read_field = [&](absl::string_view key, json::value& value) {
      const size_t index = keys_.Find(key, guess);
      if (index == keys_.names.size()) return skip_new_keys_ ? absl::OkStatus() : NewKey(key);
      guess = index + 1;
      ColumnReader& column = block.columns()[index];
      if (std::exchange(next_row[index], block.row() + 1) > block.row()) {
        return block.Blame(column, Invalid("the object has this key twice"));
      }
      absl::Status status = values.Read(value, block.row(), column);
      return status.ok() ? status : block.Blame(column, status);
    };
    return ForEachLine(text, [&](absl::string_view line) {
      if (Trim(line).empty()) {
        block.SkipLine();
        return absl::OkStatus();
      }
      guess = 0;
      RETURN_IF_ERROR(ForEachField(parser, line, read_field));
      block.EndRow(line);
      return absl::OkStatus();
    });
  }

 private:
  static absl::Status NewKey(absl::string_view key) {
    return Invalid("the key ", Quoted(key),
                   " is in none of the first 1,000 lines; declare it with ",
                   "--type, or leave it out with --ignore");
  }

  Keys keys_;
  bool skip_new_keys_;
};

}  // namespace

absl::StatusOr<TextLayout> InspectJsonLines(const Prefix& prefix, const ReadOptions& options) {
  if (absl::StartsWith(Trim(prefix.text), "[")) {
    return Invalid(prefix.file, " is a JSON array, but JSON Lines has one object a line; ",
                   "jq -c '.[]' converts it");
  }
  Keys keys;
  std::vector<Sample> samples;
  std::deque<std::string> cells;
  const auto sample_field = [&](absl::string_view key, json::value& value) {
    const size_t index = keys.Add(key);
    samples.resize(keys.names.size());
    if (IsContainer(value)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const absl::string_view cell, ReadScalar(value));
    samples[index].push_back(cells.emplace_back(Trim(cell)));
    return absl::OkStatus();
  };
  const simdjson::padded_string padded(prefix.text.data(), prefix.text.size());
  json::parser parser;
  size_t line_number = 0;
  const absl::Status read =
      ForEachLine({padded.data(), padded.size()}, [&](absl::string_view line) {
        ++line_number;
        return Trim(line).empty() ? absl::OkStatus() : ForEachField(parser, line, sample_field);
      });
  RETURN_IF_ERROR(WithContext(absl::StrCat(prefix.file, " line ", line_number), read));

  // A key that the user names may be one that first appears further on.
  const auto expect = [&](const std::string& name) {
    const auto same = [&](const std::string& key) { return absl::EqualsIgnoreCase(key, name); };
    if (!prefix.whole_file && std::ranges::none_of(keys.names, same)) keys.Add(name);
  };
  for (const auto& [name, type] : options.use.types) expect(name);
  for (const std::string& name : options.use.ignored) expect(name);
  samples.resize(keys.names.size());

  TextLayout layout = {.rules = {.missing = options.missing,
                                 .literal = options.literal,
                                 .date_order = options.date_order}};
  std::vector<std::string> names;
  for (const std::string& key : keys.names) {
    ASSIGN_OR_RETURN(names.emplace_back(), ReadText(Trim(key)));
  }
  ASSIGN_OR_RETURN(layout.plans, PlanColumns(prefix.file, std::move(names), options));
  GuessTypes(samples, layout.rules, layout.plans, layout.notes);
  layout.format = std::make_unique<JsonLinesFormat>(std::move(keys), options.model.has_value());
  return layout;
}

}  // namespace learnd::client
