#include "client/cli/tree_text.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/text.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

using Json = nlohmann::ordered_json;

// Null if absent.
const Json& Member(const Json& object, const char* key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

std::string Text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }
double Number(const Json& value) { return value.is_number() ? value.get<double>() : 0; }

bool HasTree(const Json& description) {
  return Member(description, "nodes").is_array() && Member(description, "rules").is_array();
}

std::string Outcome(const Json& node) {
  const Json& prediction = Member(node, "prediction");
  return prediction.is_string() ? Quoted(Text(prediction)) : Rounded(Number(prediction));
}

std::vector<std::string> Details(const Json& node) {
  std::vector<std::string> details;
  if (node.contains("probability")) {
    details.push_back(absl::StrFormat("probability %.3g", Number(node["probability"])));
  }
  details.push_back(absl::StrFormat("%.3g%% of rows", 100 * Number(Member(node, "share_of_rows"))));
  if (node.contains("omitted_nodes")) {
    details.push_back(Rounded(Number(node["omitted_nodes"])) + " more nodes not shown");
  }
  return details;
}

// Graphviz reads backslashes and HTML entities in a quoted label.
std::string DotText(absl::string_view text) {
  constexpr size_t kLineBytes = 60;
  std::string label;
  size_t line_start = 0;
  for (const char letter :
       absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}})) {
    if (letter == ' ' && label.size() > line_start + kLineBytes && label.back() == ',') {
      // A new string too, because Graphviz limits the length of each.
      label += "\\n\" + \"";
      line_start = label.size();
    } else {
      label += letter;
    }
  }
  return label;
}

}  // namespace

std::string TakeTreeAsRules(Json& description) {
  if (!HasTree(description)) return "";
  const Json& nodes = description["nodes"];
  std::string text;
  for (const Json& rule : description["rules"]) {
    const Json& index = Member(rule, "node");
    if (!index.is_number_unsigned() || index.get<size_t>() >= nodes.size()) continue;
    const Json& node = nodes[index.get<size_t>()];
    std::vector<std::string> conditions;
    for (const Json& condition : Member(rule, "conditions")) conditions.push_back(Text(condition));
    const std::string premise =
        conditions.empty() ? "always" : "if " + absl::StrJoin(conditions, " and ") + " then";
    text += Printable(
        absl::StrCat(premise, " ", Outcome(node), " (", absl::StrJoin(Details(node), ", "), ")"));
    text += '\n';
  }
  description.erase("nodes");
  description.erase("rules");
  return text;
}

absl::StatusOr<std::string> ToGraphviz(const Description& description) {
  const Json json = Json::parse(description.json, nullptr, /*allow_exceptions=*/false);
  if (!HasTree(json)) {
    return Invalid("model ", Quoted(description.state.name),
                   " cannot be drawn; --graphviz needs a model of the learner \"tree\"");
  }
  std::string text = "digraph tree {\n  node [shape=box];\n";
  size_t index = 0;
  for (const Json& node : json["nodes"]) {
    absl::StrAppend(&text, "  ", index, " [label=\"", DotText(Outcome(node)), "\\n",
                    absl::StrJoin(Details(node), "\\n"), "\"];\n");
    if (node.contains("parent")) {
      absl::StrAppend(&text, "  ", Rounded(Number(node["parent"])), " -> ", index, " [label=\"",
                      DotText(Text(Member(node, "condition"))), "\"];\n");
    }
    ++index;
  }
  return text + "}\n";
}

}  // namespace learnd::client
