// Reads what XGBoost's save_model writes as JSON, from version 1.0 on. XGBoost rounds each input to
// a float, sends it left if it is below the threshold, and adds the leaves as floats.

#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/data/convert.h"
#include "core/features/supervised.h"
#include "core/learners/trees/foreign_model.h"

namespace learnd::trees {
namespace {

using Element = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::array<Objective, 18> kObjectives = {{
    {"reg:squarederror"},
    {"reg:linear"},
    {"reg:squaredlogerror"},
    {"reg:pseudohubererror"},
    {"reg:absoluteerror"},
    {"reg:quantileerror"},
    {"rank:pairwise"},
    {"rank:ndcg"},
    {"rank:map"},
    {"reg:logistic", Link::kLogistic},
    {"count:poisson", Link::kExponential},
    {"reg:gamma", Link::kExponential},
    {"reg:tweedie", Link::kExponential},
    {"survival:cox", Link::kExponential},
    {"survival:aft", Link::kExponential},
    {"binary:logistic", Link::kLogistic, true},
    {"multi:softprob", Link::kSoftmax, true},
    {"multi:softmax", Link::kSoftmax, true},
}};

// XGBoost writes NaN and Infinity bare, which JSON does not allow.
std::string QuoteSpecialNumbers(absl::string_view json) {
  std::string quoted;
  quoted.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  for (size_t at = 0; at < json.size();) {
    size_t end = std::min(json.find('"', at), json.size());
    quoted += absl::StrReplaceAll(
        json.substr(at, end - at),
        {{"NaN", "\"NaN\""}, {"-Infinity", "\"-Infinity\""}, {"Infinity", "\"Infinity\""}});
    at = end++;
    while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    absl::StrAppend(&quoted, json.substr(at, end + 1 - at));
    at = end + 1;
  }
  return quoted;
}

absl::Status Absent(const char* key) { return Invalid(Quoted(key), " is absent or malformed"); }

bool Has(const Element& object, const char* key) {
  return object[key].error() == simdjson::SUCCESS;
}

std::optional<std::string> AsText(const Element& element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? std::optional(std::string(text)) : std::nullopt;
}

// Parameters are numbers written as strings, and old versions write flags as booleans.
std::optional<double> AsNumber(const Element& element) {
  if (double number = 0; element.get(number) == simdjson::SUCCESS) return number;
  if (bool flag = false; element.get(flag) == simdjson::SUCCESS) return flag ? 1 : 0;
  return ParseNumber(AsText(element).value_or(""));
}

std::optional<int64_t> AsInteger(const Element& element) {
  if (int64_t whole = 0; element.get(whole) == simdjson::SUCCESS) return whole;
  const std::optional<double> number = AsNumber(element);
  if (!number || !(std::abs(*number) < 1e15) || *number != std::trunc(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

template <class T>
using Reading = std::optional<T> (*)(const Element&);

template <class T>
absl::StatusOr<T> Member(const Element& object, const char* key, Reading<T> read) {
  std::optional<T> value = read(object[key]);
  if (!value) return Absent(key);
  return *std::move(value);
}

// An absent list counts as empty.
template <class T>
absl::StatusOr<std::vector<T>> List(const Element& object, const char* key, Reading<T> read,
                                    std::optional<size_t> size = std::nullopt) {
  std::vector<T> values;
  if (Has(object, key)) {
    simdjson::dom::array array;
    if (object[key].get(array) != simdjson::SUCCESS) return Absent(key);
    for (simdjson::dom::element item : array) {
      std::optional<T> value = read(Element(simdjson::dom::element(item)));
      if (!value) return Absent(key);
      values.push_back(*std::move(value));
    }
  }
  if (size && values.size() != *size) {
    return Invalid(Quoted(key), " has ", values.size(), " values instead of ", *size);
  }
  return values;
}

std::optional<Element> AsElement(const Element& element) { return element; }

// The largest double that is below `threshold` once it is rounded to a float.
double LastLeft(float threshold) {
  if (threshold == INFINITY) return std::numeric_limits<double>::max();
  const double middle = (double{std::nextafter(threshold, -INFINITY)} + threshold) / 2;
  return static_cast<float>(middle) < threshold ? middle : std::nextafter(middle, -INFINITY);
}

// The categories that go right, by node.
using CategorySets = absl::flat_hash_map<int64_t, std::vector<uint32_t>>;

absl::StatusOr<CategorySets> ReadCategorySets(const Element& tree) {
  ASSIGN_OR_RETURN(const auto nodes, List(tree, "categories_nodes", AsInteger));
  ASSIGN_OR_RETURN(const auto sizes, List(tree, "categories_sizes", AsInteger, nodes.size()));
  ASSIGN_OR_RETURN(const auto starts, List(tree, "categories_segments", AsInteger, nodes.size()));
  ASSIGN_OR_RETURN(const auto codes, List(tree, "categories", AsInteger));
  if (std::ranges::any_of(codes, [](int64_t code) { return code < 0 || code >= 1 << 24; })) {
    return Absent("categories");
  }
  CategorySets sets;
  auto next = codes.begin();
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (starts[i] != next - codes.begin() || sizes[i] < 0 || sizes[i] > codes.end() - next) {
      return Absent("categories_segments");
    }
    sets[nodes[i]].assign(next, next + sizes[i]);
    next += sizes[i];
  }
  return sets;
}

absl::Status ReadTree(const Element& tree, int64_t output, float weight, ForeignModel& model) {
  if (AsInteger(tree["tree_param"]["size_leaf_vector"]).value_or(1) > 1) {
    return Invalid("multi_strategy=multi_output_tree is not supported");
  }
  ASSIGN_OR_RETURN(const auto lefts, List(tree, "left_children", AsInteger));
  const size_t nodes = lefts.size();
  ASSIGN_OR_RETURN(const auto rights, List(tree, "right_children", AsInteger, nodes));
  ASSIGN_OR_RETURN(const auto columns, List(tree, "split_indices", AsInteger, nodes));
  ASSIGN_OR_RETURN(const auto conditions, List(tree, "split_conditions", AsNumber, nodes));
  ASSIGN_OR_RETURN(const auto default_lefts, List(tree, "default_left", AsInteger, nodes));
  ASSIGN_OR_RETURN(const auto covers, List(tree, "sum_hessian", AsNumber, nodes));
  ASSIGN_OR_RETURN(const auto types,
                   List(tree, "split_type", AsInteger, Has(tree, "split_type") ? nodes : 0));
  ASSIGN_OR_RETURN(CategorySets sets, ReadCategorySets(tree));
  return model.AddTree(nodes, output, [&](size_t i) -> absl::StatusOr<ForeignModel::Node> {
    const auto condition = static_cast<float>(conditions[i]);
    ForeignModel::Node node = {lefts[i] == -1, condition * weight, covers[i]};
    if (node.is_leaf) return node;
    node.children = {lefts[i], rights[i]};
    node.test.missing_right = default_lefts[i] == 0;
    const bool by_category = !types.empty() && types[i] != 0;
    ASSIGN_OR_RETURN(node.test.feature,
                     model.FeatureOf(columns[i], by_category ? Feature::Kind::kFloatCode
                                                             : Feature::Kind::kNumber));
    if (!by_category) {
      node.test.threshold = LastLeft(condition);
    } else if (const auto set = sets.find(i); types[i] == 1 && set != sets.end()) {
      node.test.levels = std::move(set->second);
    } else {
      return Absent("categories_nodes");
    }
    return node;
  });
}

// From version 3.1, a model trained on a data frame keeps the names of its categories.
absl::Status ReadCategoryNames(const Element& trees, ForeignModel& model) {
  ASSIGN_OR_RETURN(const auto columns, List(trees["cats"], "enc", AsElement));
  for (size_t column = 0; column < columns.size(); ++column) {
    ASSIGN_OR_RETURN(const auto values, List(columns[column], "values", AsInteger));
    ASSIGN_OR_RETURN(const auto offsets, List(columns[column], "offsets", AsInteger));
    if (values.empty()) continue;
    std::vector<std::string> names;
    if (offsets.empty()) {
      for (const int64_t value : values) names.push_back(absl::StrCat(value));
    } else if (offsets[0] != 0 || offsets.back() != std::ssize(values) ||
               !std::ranges::is_sorted(offsets)) {
      return Absent("offsets");
    }
    for (size_t i = 1; i < offsets.size(); ++i) {
      names.emplace_back(values.begin() + offsets[i - 1], values.begin() + offsets[i]);
    }
    RETURN_IF_ERROR(model.NameCategories(column, names));
  }
  return absl::OkStatus();
}

// The base score is a prediction, but with several classes already a score.
absl::Status ReadBaseScores(const Element& parameters, Ensemble& ensemble) {
  const std::string text = AsText(parameters["base_score"]).value_or("");
  const std::vector<absl::string_view> parts = absl::StrSplit(
      text, absl::MaxSplits(absl::ByAnyChar("[,]"), kMaxLabels + 2), absl::SkipEmpty());
  if (parts.size() != 1 && parts.size() != ensemble.outputs()) return Absent("base_score");
  for (size_t k = 0; k < ensemble.outputs(); ++k) {
    auto base = static_cast<float>(ParseNumber(parts[k % parts.size()]).value_or(NAN));
    if (ensemble.link == Link::kLogistic) base = -std::log(1 / base - 1);
    if (ensemble.link == Link::kExponential) base = std::log(base);
    if (!std::isfinite(base)) return Absent("base_score");
    ensemble.starts[k] = base;
  }
  return absl::OkStatus();
}

absl::StatusOr<ForeignModel> ReadHeading(const Element& learner) {
  const Element parameters = learner["learner_model_param"];
  ASSIGN_OR_RETURN(const std::string name, Member(learner["objective"], "name", AsText));
  ASSIGN_OR_RETURN(const Objective objective, FindObjective(kObjectives, name));
  ASSIGN_OR_RETURN(const int64_t features, Member(parameters, "num_feature", AsInteger));
  ASSIGN_OR_RETURN(const int64_t classes, Member(parameters, "num_class", AsInteger));
  if (AsInteger(parameters["num_target"]).value_or(1) != 1) {
    return Invalid("several targets or quantiles in one model are not supported");
  }
  if (features < 1 || features > kMostForeignFeatures) {
    return Invalid("it has ", features, " features; 1 to ", kMostForeignFeatures, " are supported");
  }
  ASSIGN_OR_RETURN(auto names, List(learner, "feature_names", AsText));
  if (!names.empty() && std::ssize(names) != features) return Absent("feature_names");
  while (std::ssize(names) < features) names.push_back(absl::StrCat("f", names.size()));
  ASSIGN_OR_RETURN(ForeignModel model,
                   ForeignModel::Start(names, objective, std::max<int64_t>(classes, 1)));
  model.ensemble().float_sums = true;
  RETURN_IF_ERROR(ReadBaseScores(parameters, model.ensemble()));
  return model;
}

// XGBoost's scikit-learn classes predict with the trees up to the best round; its Booster uses all.
size_t TreesInUse(const Element& learner, const Element& trees, size_t outputs, size_t all) {
  const Element attributes = learner["attributes"];
  const std::optional<int64_t> best = AsInteger(attributes["best_iteration"]);
  if (!best || !Has(attributes, "scikit_learn")) return all;
  const int64_t parallel = AsInteger(trees["gbtree_model_param"]["num_parallel_tree"]).value_or(1);
  const double count = (static_cast<double>(*best) + 1) * static_cast<double>(parallel) * outputs;
  return count > 0 && count < static_cast<double>(all) ? static_cast<size_t>(count) : all;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> ReadXgboost(absl::string_view json) {
  simdjson::dom::parser parser;
  const Element root = parser.parse(QuoteSpecialNumbers(json));
  if (root.error() != simdjson::SUCCESS) {
    return Invalid("it is cut short or is not valid JSON: ", simdjson::error_message(root.error()));
  }
  if (!Has(root, "learner")) {
    return Invalid("it has no \"learner\"; write it with save_model, and not with dump_model");
  }
  const Element learner = root["learner"];
  const Element booster = learner["gradient_booster"];
  ASSIGN_OR_RETURN(const std::string kind, Member(booster, "name", AsText));
  if (kind != "gbtree" && kind != "dart") {
    return Invalid("the booster ", Quoted(kind), " is not supported");
  }
  ASSIGN_OR_RETURN(ForeignModel model, ReadHeading(learner));
  const Element body = kind == "dart" ? booster["gbtree"]["model"] : booster["model"];
  RETURN_IF_ERROR(ReadCategoryNames(body, model));
  ASSIGN_OR_RETURN(const int64_t count, Member(body["gbtree_model_param"], "num_trees", AsInteger));
  ASSIGN_OR_RETURN(const auto trees, List(body, "trees", AsElement, count));
  ASSIGN_OR_RETURN(const auto outputs, List(body, "tree_info", AsInteger, count));
  ASSIGN_OR_RETURN(auto weights,
                   List(Has(body, "weight_drop") ? body : booster, "weight_drop", AsNumber));
  if (weights.empty()) weights.assign(trees.size(), 1);
  if (weights.size() != trees.size()) return Absent("weight_drop");
  const size_t used = TreesInUse(learner, body, model.ensemble().outputs(), trees.size());
  for (size_t i = 0; i < used; ++i) {
    RETURN_IF_ERROR(
        WithContext(absl::StrCat("tree ", i),
                    ReadTree(trees[i], outputs[i], static_cast<float>(weights[i]), model)));
  }
  return std::move(model).Finish();
}

}  // namespace learnd::trees
