#include "core/learners/trees/rules.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "core/data/convert.h"

namespace learnd::trees {
namespace {

// Escaping may double this, and the feature importances take up to a megabyte more.
constexpr size_t kMostTextBytes = 800'000;
constexpr size_t kBytesBesideText = 120;

}  // namespace

struct RuleWriter::Node {
  uint32_t place = 0;
  size_t parent = 0;
  const Test* test = nullptr;  // The parent's; null at the root.
  bool right = false;
  double cover = 0;
  size_t rule_bytes = 0;
  bool has_children = false;
};

RuleWriter::RuleWriter(const Ensemble& ensemble, const Features& features, const Schema& inputs,
                       std::span<const std::string> labels)
    : ensemble_(ensemble), features_(features), names_(features.Names(inputs)), labels_(labels) {
  for (std::string& name : names_) name = Quoted(name);
}

std::string RuleWriter::LevelList(const Test& test) const {
  const bool named = features_[test.feature].kind == Feature::Kind::kCategory;
  return absl::StrJoin(test.levels, ", ", [&](std::string* out, uint32_t level) {
    *out += named ? Quoted(features_.levels(test.feature).names()[level]) : absl::StrCat(level);
  });
}

std::string RuleWriter::Condition(const Test& test, bool right, bool or_missing) const {
  const std::string& name = names_[test.feature];
  const bool by_level = features_[test.feature].has_levels();
  if (test.missing_right && (by_level ? test.levels.empty() : test.threshold == INFINITY)) {
    return name + (right ? " is missing" : " is not missing");
  }
  const std::string text =
      by_level ? absl::StrCat(name, right ? " in {" : " not in {", LevelList(test), "}")
               : absl::StrCat(name, right ? " > " : " <= ", FormatNumber(test.threshold));
  return or_missing ? absl::StrCat("(", text, " or missing)") : text;
}

std::string RuleWriter::Path(std::span<const double> row) const {
  std::vector<std::string> steps;
  for (uint32_t place = ensemble_.roots[0]; place < kLeaf;) {
    const Split& split = ensemble_.splits[place];
    const Test& test = ensemble_.tests[split.test];
    const bool right = test.GoesRight(features_[test.feature], row[test.feature]);
    steps.push_back(Condition(test, right, std::isnan(row[test.feature])));
    place = split.next[right ? 1 : 0];
  }
  return absl::StrJoin(steps, " and ");
}

// Leaves out a bound on a number that a later one makes tighter.
std::vector<std::string> RuleWriter::Conditions(std::span<const Node> nodes, size_t index) const {
  std::vector<const Node*> path;
  for (; index != 0; index = nodes[index].parent) path.push_back(&nodes[index]);
  std::vector<std::string> conditions;
  for (const Node* step : path) {
    const Feature& feature = features_[step->test->feature];
    bool or_missing = feature.had_missing;
    bool implied = false;
    for (const Node* other : path) {
      if (other->test->feature != step->test->feature) continue;
      or_missing &= other->test->missing_right == other->right;
      implied |= other > step && other->right == step->right && !feature.has_levels() &&
                 step->test->threshold < INFINITY && other->test->threshold < INFINITY;
    }
    if (!implied) conditions.push_back(Condition(*step->test, step->right, or_missing));
  }
  std::ranges::reverse(conditions);
  return conditions;
}

size_t RuleWriter::AddMean(uint32_t place, double share, std::vector<double>& mean) const {
  if (place >= kLeaf) {
    for (const auto& [output, value] : ensemble_.leaf(place)) mean[output] += share * value;
    return 1;
  }
  const auto& [test, next, cover] = ensemble_.splits[place];
  const double left = cover[0] > 0 ? cover[0] / (double{cover[0]} + cover[1]) : 0;
  return 1 + AddMean(next[0], share * left, mean) + AddMean(next[1], share * (1 - left), mean);
}

size_t RuleWriter::DescribeOutcome(const Node& node, Json& record) const {
  std::vector<double> mean(ensemble_.outputs());
  const size_t nodes = AddMean(node.place, 1, mean);
  const size_t best = std::ranges::max_element(mean) - mean.begin();
  if (labels_.empty()) {
    record["prediction"] = mean[0];
  } else {
    record["prediction"] = labels_[best];
    record["probability"] = mean[best];
  }
  record["share_of_rows"] = node.cover;
  return nodes;
}

void RuleWriter::Describe(Json& description) const {
  std::vector<Node> nodes = {{.place = ensemble_.roots[0], .cover = 1}};
  std::vector<std::string> conditions = {""};
  size_t beside = kBytesBesideText;
  for (const std::string& label : labels_) {
    beside = std::max(beside, kBytesBesideText + 3 * label.size());
  }
  for (size_t index = 0, bytes = 0; index < nodes.size(); ++index) {
    const Node node = nodes[index];
    if (node.place >= kLeaf) continue;
    const Split& split = ensemble_.splits[node.place];
    const Test& test = ensemble_.tests[split.test];
    const size_t length = Condition(test, false, true).size();
    const size_t more = node.rule_bytes + 4 * length + 3 * beside;
    if (bytes + more > kMostTextBytes) continue;
    bytes += more;
    nodes[index].has_children = true;
    for (const bool right : {false, true}) {
      const double share = split.cover[right ? 1 : 0] / (double{split.cover[0]} + split.cover[1]);
      nodes.push_back({split.next[right ? 1 : 0], index, &test, right, node.cover * share,
                       node.rule_bytes + length});
      conditions.push_back(Condition(
          test, right, features_[test.feature].had_missing && test.missing_right == right));
    }
  }

  Json records = Json::array();
  std::vector<std::array<size_t, 2>> children(nodes.size());
  size_t omitted = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    Json& record = records.emplace_back(Json::object());
    if (index > 0) {
      children[node.parent][node.right ? 1 : 0] = index;
      record["parent"] = node.parent;
      record["condition"] = conditions[index];
    }
    const size_t below = DescribeOutcome(node, record) - 1;
    if (node.has_children || below == 0) continue;
    record["omitted_nodes"] = below;
    omitted += below;
  }
  Json& rules = description["rules"] = Json::array();
  for (std::vector<size_t> pending = {0}; !pending.empty();) {
    const size_t index = pending.back();
    pending.pop_back();
    if (nodes[index].has_children) {
      pending.insert(pending.end(), children[index].rbegin(), children[index].rend());
    } else {
      rules.push_back({{"conditions", Conditions(nodes, index)}, {"node", index}});
    }
  }
  description["nodes"] = std::move(records);
  if (omitted > 0) description["omitted_nodes"] = omitted;
}

}  // namespace learnd::trees
