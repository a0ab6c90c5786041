// Lays out any JSON object for reading, knowing nothing of learners.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cli/tree_text.h"
#include "core/data/builders.h"

namespace learnd::client {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kIndent = 2;
constexpr size_t kMostColumns = 12;

// Whether `value` fits in one cell.
bool IsFlat(const Json& value) {
  if (value.is_object()) return value.empty();
  return !value.is_array() || std::all_of(value.begin(), value.end(),
                                          [](const Json& item) { return item.is_primitive(); });
}

bool IsRecord(const Json& value) {
  return value.is_object() && std::all_of(value.begin(), value.end(), IsFlat);
}

std::string Cell(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return Rounded(value.get<double>());
  if (value.is_null() || value.empty()) return "-";
  if (!value.is_array()) return value.dump();
  return absl::StrJoin(value, ", ", [](std::string* out, const Json& item) { *out += Cell(item); });
}

// Records that may share keys, as a table of cells.
class Records {
 public:
  void Add(std::string name, const Json& record) {
    names_.push_back(std::move(name));
    std::vector<std::string>& cells = cells_.emplace_back();
    for (const auto& [key, value] : record.items()) {
      const size_t index = keys_.Add(key);
      cells.resize(std::max(cells.size(), index + 1));
      cells[index] = Cell(value);
      ++filled_;
    }
  }

  // Whether a table would be at least half full, and narrow enough one way round or the other.
  bool SuitsTable() const {
    return 2 * filled_ >= names_.size() * keys_.size() &&
           std::min(names_.size(), keys_.size()) <= kMostColumns;
  }
  // The longer way goes down the page.
  std::string Render(size_t indent, bool may_turn) const {
    return Lay(may_turn && keys_.size() > names_.size()).Render(indent);
  }

  // With `turned`, each record is a column.
  Grid Lay(bool turned, const std::string& corner = "") const {
    const std::vector<std::string>& across = turned ? names_ : keys_.entries();
    const std::vector<std::string>& down = turned ? keys_.entries() : names_;
    std::vector<std::string> header = {corner};
    header.insert(header.end(), across.begin(), across.end());
    Grid grid(header);
    for (size_t row = 0; row < down.size(); ++row) {
      std::vector<std::string> line = {down[row]};
      for (size_t column = 0; column < across.size(); ++column) {
        const std::vector<std::string>& record = cells_[turned ? column : row];
        const size_t key = turned ? row : column;
        line.push_back(key < record.size() ? record[key] : "");
      }
      grid.Add(std::move(line));
    }
    return grid;
  }

 private:
  std::vector<std::string> names_;
  Dictionary keys_;
  std::vector<std::vector<std::string>> cells_;
  size_t filled_ = 0;
};

// Empty unless `value` is a list or object of like records.
std::string RenderAsTable(const Json& value, size_t indent) {
  if (!std::all_of(value.begin(), value.end(), IsRecord)) return "";
  Records records;
  size_t number = 0;
  for (const auto& [key, record] : value.items()) {
    records.Add(value.is_object() ? key : absl::StrCat(++number), record);
  }
  return records.SuitsTable() ? records.Render(indent, value.is_object()) : "";
}

std::string RenderMembers(const Json& value, size_t indent) {
  const auto record = [&](const char* key) { return value.contains(key) && IsRecord(value[key]); };
  const bool has_errors = record("coefficients") && record("standard_errors");
  std::string text;
  Grid flat;
  size_t number = 0;
  for (const auto& [key, member] : value.items()) {
    const std::string name = value.is_object() ? key : absl::StrCat(++number);
    if (has_errors && name == "standard_errors") continue;
    if (IsFlat(member)) {
      flat.Add({name, Cell(member)});
      continue;
    }
    text += std::exchange(flat, {}).Render(indent);
    if (indent == 0 && !text.empty() && !text.ends_with("\n\n")) text += "\n";
    absl::StrAppend(&text, std::string(indent, ' '), Printable(name), "\n");
    std::string body;
    if (has_errors && name == "coefficients") {
      Records columns;
      columns.Add("estimate", member);
      columns.Add("standard error", value["standard_errors"]);
      body = columns.Lay(/*turned=*/true, "term").Render(indent + kIndent);
    } else {
      body = RenderAsTable(member, indent + kIndent);
    }
    text += body.empty() ? RenderMembers(member, indent + kIndent) : body;
    if (indent == 0) text += "\n";
  }
  text += flat.Render(indent);
  if (text.ends_with("\n\n")) text.pop_back();
  return text;
}

// Puts each metric beside its interval, and drops what is only for drawing.
void ArrangeFindings(Json& findings) {
  if (!findings.is_object()) return;
  findings.erase("distributions");
  findings.erase("curves");
  if (findings.contains("advice")) {
    findings["advice"] = absl::StrJoin(findings["advice"].get<std::vector<std::string>>(), " ");
  }
  if (findings.contains("intervals")) {
    for (const auto& [name, value] : findings["metrics"].items()) {
      value = {{"value", value}};
      if (!findings["intervals"].contains(name)) continue;
      value["95% from"] = findings["intervals"][name][0];
      value["to"] = findings["intervals"][name][1];
    }
    findings.erase("intervals");
  }
  for (const char* part : {"test", "profile"}) {
    if (findings.contains(part)) ArrangeFindings(findings[part]);
  }
}

}  // namespace

std::string FindingsText(const std::string& findings) {
  Json json = Json::parse(findings, nullptr, /*allow_exceptions=*/false);
  ArrangeFindings(json);
  return json.is_object() ? RenderMembers(json, 0) : "";
}

std::string ToText(const Description& description) {
  Json json = Json::parse(description.json, nullptr, /*allow_exceptions=*/false);
  ArrangeFindings(json);
  const std::string rules = TakeTreeAsRules(json);
  const std::string body =
      json.is_object() ? RenderMembers(json, 0) : Printable(description.json) + "\n";
  return absl::StrCat(Printable(Reference(description.state)), "\n\n", body,
                      rules.empty() ? "" : "\n", rules);
}

}  // namespace learnd::client
