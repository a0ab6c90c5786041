// Reads the text that LightGBM's save_model writes, from version 2 on: lines of key=value for the
// model and then for each tree. LightGBM works in doubles, and sends a value left if it is at most
// the threshold, or in the set of categories.

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/data/convert.h"
#include "core/learners/trees/foreign_model.h"

namespace learnd::trees {
namespace {

constexpr std::array<Objective, 15> kObjectives = {{
    {"regression"},
    {"regression_l1"},
    {"huber"},
    {"fair"},
    {"quantile"},
    {"mape"},
    {"lambdarank"},
    {"rank_xendcg"},
    {"custom"},
    {"cross_entropy", Link::kLogistic},
    {"poisson", Link::kExponential},
    {"gamma", Link::kExponential},
    {"tweedie", Link::kExponential},
    {"binary", Link::kLogistic, true},
    {"multiclass", Link::kSoftmax, true},
}};

// The bits of a split's decision_type.
constexpr int64_t kByCategory = 1;
constexpr int64_t kDefaultLeft = 2;
constexpr int64_t kZeroIsMissing = 4;
constexpr int64_t kNanIsMissing = 8;

auto Words(absl::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

absl::string_view TakeLine(absl::string_view& text) {
  const absl::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return absl::StripAsciiWhitespace(line);
}

class Section {
 public:
  // Takes the lines of `text` up to the next tree or the end of the trees, which sets `last`.
  static absl::StatusOr<Section> Take(absl::string_view& text, bool& last) {
    Section section;
    while (!text.empty()) {
      const absl::string_view line = TakeLine(text);
      last = line == "end of trees";
      if (last || absl::StartsWith(line, "Tree=")) return section;
      if (line.empty()) continue;
      const std::pair<absl::string_view, absl::string_view> entry =
          absl::StrSplit(line, absl::MaxSplits('=', 1));
      if (!section.values_.insert(entry).second)
        return Invalid(Quoted(entry.first), " is repeated");
    }
    return Invalid("it is cut short: the line \"end of trees\" is absent");
  }

  bool Has(const char* key) const { return values_.contains(key); }
  absl::string_view Text(const char* key) const { return Has(key) ? values_.at(key) : ""; }

  // T is int64_t or double.
  template <class T>
  absl::StatusOr<std::vector<T>> List(const char* key, std::optional<size_t> size) const {
    std::vector<T> values;
    for (const absl::string_view word : Words(Text(key))) {
      const double value = ParseNumber(word).value_or(NAN);
      if (std::isnan(value) ||
          (std::integral<T> && (std::abs(value) > 1e15 || value != std::trunc(value)))) {
        return Invalid(Quoted(key), " has the value ", Quoted(word));
      }
      values.push_back(static_cast<T>(value));
    }
    if (size && values.size() != *size) {
      return Invalid(Quoted(key), " has ", values.size(), " values instead of ", *size);
    }
    return values;
  }
  absl::StatusOr<int64_t> Integer(const char* key) const {
    ASSIGN_OR_RETURN(const std::vector<int64_t> one, List<int64_t>(key, 1));
    return one[0];
  }

 private:
  absl::flat_hash_map<absl::string_view, absl::string_view> values_;
};

// The sets of a tree's splits by category, each of which may be taken once.
class CategorySets {
 public:
  static absl::StatusOr<CategorySets> Read(const Section& tree) {
    CategorySets sets;
    ASSIGN_OR_RETURN(sets.starts_, tree.List<int64_t>("cat_boundaries", std::nullopt));
    ASSIGN_OR_RETURN(sets.words_, tree.List<int64_t>("cat_threshold", std::nullopt));
    if (!sets.starts_.empty() && (sets.starts_[0] != 0 || !std::ranges::is_sorted(sets.starts_) ||
                                  sets.starts_.back() != std::ssize(sets.words_))) {
      return Invalid("\"cat_boundaries\" does not match \"cat_threshold\"");
    }
    sets.taken_.resize(std::max<size_t>(sets.starts_.size(), 1) - 1);
    return sets;
  }

  absl::StatusOr<std::vector<uint32_t>> Take(double number) {
    const auto index = static_cast<size_t>(number >= 0 && number < 1e15 ? number : 1e15);
    if (index >= taken_.size() || taken_[index])
      return Invalid("a split has no categories of its own");
    taken_[index] = true;
    std::vector<uint32_t> codes;
    for (int64_t word = starts_[index]; word < starts_[index + 1]; ++word) {
      for (auto bits = static_cast<uint32_t>(words_[word]); bits != 0; bits &= bits - 1) {
        codes.push_back(32 * (word - starts_[index]) + std::countr_zero(bits));
      }
    }
    return codes;
  }

 private:
  std::vector<int64_t> starts_;
  std::vector<int64_t> words_;
  std::vector<bool> taken_;
};

// LightGBM reads every value within kZeroWidth of 0 as 0.
double LastLeft(double threshold) {
  constexpr double kWidth = Feature::kZeroWidth;
  if (threshold < -kWidth || threshold > kWidth) return threshold;
  return threshold < 0 ? std::nextafter(-kWidth, -1) : kWidth;
}

absl::Status ReadTree(const Section& tree, int64_t output, ForeignModel& model) {
  if (tree.Has("is_linear") && tree.Text("is_linear") != "0") {
    return Invalid("linear_tree is not supported");
  }
  ASSIGN_OR_RETURN(const int64_t leaves, tree.Integer("num_leaves"));
  if (leaves < 1) return Invalid("it has no leaves");
  const int64_t splits = leaves - 1;
  ASSIGN_OR_RETURN(const auto values, tree.List<double>("leaf_value", leaves));
  ASSIGN_OR_RETURN(const auto columns, tree.List<int64_t>("split_feature", splits));
  ASSIGN_OR_RETURN(const auto thresholds, tree.List<double>("threshold", splits));
  ASSIGN_OR_RETURN(const auto types, tree.List<int64_t>("decision_type", splits));
  ASSIGN_OR_RETURN(const auto lefts, tree.List<int64_t>("left_child", splits));
  ASSIGN_OR_RETURN(const auto rights, tree.List<int64_t>("right_child", splits));
  ASSIGN_OR_RETURN(auto covers, tree.List<double>("internal_count", splits));
  ASSIGN_OR_RETURN(
      const auto leaf_covers,
      tree.List<double>("leaf_count", splits > 0 ? std::optional(leaves) : std::nullopt));
  covers.insert(covers.end(), leaf_covers.begin(), leaf_covers.end());
  covers.resize(splits + leaves);
  ASSIGN_OR_RETURN(CategorySets sets, CategorySets::Read(tree));
  // Leaf n is written as -n - 1. Here the leaves are numbered after the splits.
  const auto node_of = [&](int64_t child) {
    return child < 0 ? splits + ~child : child < splits ? child : -1;
  };
  return model.AddTree(
      splits + leaves, output, [&](int64_t i) -> absl::StatusOr<ForeignModel::Node> {
        if (i >= splits) return ForeignModel::Node{true, values[i - splits], covers[i]};
        ForeignModel::Node node = {.cover = covers[i],
                                   .children = {node_of(lefts[i]), node_of(rights[i])}};
        const int64_t type = types[i];
        if (type < 0 || type >= kZeroIsMissing + kNanIsMissing) {
          return Invalid("decision_type ", type, " is not supported");
        }
        Feature::Kind kind =
            (type & kZeroIsMissing) != 0 ? Feature::Kind::kNonZero : Feature::Kind::kNumber;
        if ((type & kByCategory) != 0) {
          kind = Feature::Kind::kCode;
          ASSIGN_OR_RETURN(node.test.levels, sets.Take(thresholds[i]));
          std::swap(node.children[0], node.children[1]);
        } else {
          node.test.threshold = LastLeft(thresholds[i]);
          // Where nothing counts as missing, NaN is read as 0.
          node.test.missing_right =
              type < kZeroIsMissing ? thresholds[i] < 0 : (type & kDefaultLeft) == 0;
        }
        ASSIGN_OR_RETURN(node.test.feature, model.FeatureOf(columns[i], kind));
        return node;
      });
}

// The rest of the line that begins with `start`, if any.
absl::string_view LineAfter(absl::string_view text, absl::string_view start) {
  while (!text.empty()) {
    if (absl::string_view line = TakeLine(text); absl::ConsumePrefix(&line, start)) return line;
  }
  return "";
}

// The features that the parameters declare as categories; or failing that, those that look it.
std::vector<size_t> CategoryColumns(const Section& heading, absl::string_view ending) {
  std::vector<size_t> columns;
  for (const absl::string_view word :
       absl::StrSplit(LineAfter(ending, "[categorical_feature:"), absl::ByAnyChar(",]"))) {
    if (size_t column = 0; absl::SimpleAtoi(word, &column)) columns.push_back(column);
  }
  std::ranges::sort(columns);
  if (!columns.empty()) return columns;
  size_t column = 0;
  for (const absl::string_view range : Words(heading.Text("feature_infos"))) {
    if (range != "none" && range[0] != '[') columns.push_back(column);
    ++column;
  }
  return columns;
}

// A model trained on a pandas frame ends with the categories of its category columns, in order.
absl::Status ReadCategoryNames(const Section& heading, absl::string_view ending,
                               ForeignModel& model) {
  const std::string json(LineAfter(ending, "pandas_categorical:"));
  if (json.empty() || json == "null" || json == "[]") return absl::OkStatus();
  absl::Status malformed = Invalid("\"pandas_categorical\" is cut short or malformed");
  simdjson::dom::parser parser;
  simdjson::dom::array lists;
  if (parser.parse(json).get(lists) != simdjson::SUCCESS) return malformed;
  const std::vector<size_t> columns = CategoryColumns(heading, ending);
  if (columns.size() != lists.size()) {
    return Invalid(
        "ordered pandas categories, and any categorical_feature other than the frame's "
        "category columns, are not supported, because the file does not say which "
        "column has which categories");
  }
  auto column = columns.begin();
  for (const simdjson::dom::element list : lists) {
    simdjson::dom::array items;
    if (list.get(items) != simdjson::SUCCESS) return malformed;
    std::vector<std::string> names;
    for (const simdjson::dom::element item : items) {
      if (std::string_view text; item.get(text) == simdjson::SUCCESS) {
        names.emplace_back(text);
      } else if (int64_t whole = 0; item.get(whole) == simdjson::SUCCESS) {
        names.push_back(absl::StrCat(whole));
      } else {
        return Invalid("pandas categories other than text and whole numbers are not supported");
      }
    }
    RETURN_IF_ERROR(model.NameCategories(*column++, names));
  }
  return absl::OkStatus();
}

absl::StatusOr<ForeignModel> ReadHeading(const Section& heading) {
  const absl::string_view version = heading.Text("version");
  if (version != "v2" && version != "v3" && version != "v4") {
    return Invalid("the version ", Quoted(version), " is not supported; v2 to v4 are");
  }
  std::vector<absl::string_view> words = Words(heading.Text("objective").substr(0, 1000));
  if (words.empty()) words = {"custom"};
  ASSIGN_OR_RETURN(const Objective objective, FindObjective(kObjectives, words[0]));
  ASSIGN_OR_RETURN(const int64_t outputs, heading.Integer("num_tree_per_iteration"));
  ASSIGN_OR_RETURN(const int64_t last_feature, heading.Integer("max_feature_idx"));
  if (last_feature < 0 || last_feature >= kMostForeignFeatures) {
    return Invalid("it has ", last_feature + 1, " features; 1 to ", kMostForeignFeatures,
                   " are supported");
  }
  const std::vector<std::string> names = absl::StrSplit(
      heading.Text("feature_names"), absl::MaxSplits(' ', kMostForeignFeatures), absl::SkipEmpty());
  if (std::ssize(names) != last_feature + 1) {
    return Invalid("it names ", names.size(), " features instead of ", last_feature + 1);
  }
  ASSIGN_OR_RETURN(ForeignModel model, ForeignModel::Start(names, objective, outputs));
  for (absl::string_view option : std::span(words).subspan(1)) {
    if (absl::ConsumePrefix(&option, "sigmoid:")) {
      model.ensemble().scale = ParseNumber(option).value_or(NAN);
    } else if (!absl::StartsWith(option, "num_class:")) {
      return Invalid("the objective's option ", Quoted(option), " is not supported");
    }
  }
  return model;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> ReadLightGbm(absl::string_view text) {
  bool last = false;
  ASSIGN_OR_RETURN(const Section heading, Section::Take(text, last));
  ASSIGN_OR_RETURN(ForeignModel model, ReadHeading(heading));
  const absl::string_view ending = text.substr(std::min(text.find("end of trees"), text.size()));
  RETURN_IF_ERROR(ReadCategoryNames(heading, ending, model));
  const size_t outputs = model.ensemble().outputs();
  size_t trees = 0;
  for (; !last; ++trees) {
    ASSIGN_OR_RETURN(const Section tree, Section::Take(text, last));
    RETURN_IF_ERROR(WithContext(absl::StrCat("tree ", trees),
                                ReadTree(tree, static_cast<int64_t>(trees % outputs), model)));
  }
  if (heading.Has("tree_sizes"))
    RETURN_IF_ERROR(heading.List<int64_t>("tree_sizes", trees).status());
  if (trees % outputs != 0) return Invalid("its last round lacks the trees of some classes");
  if (absl::StrContains(ending, "parameters:") && !absl::StrContains(ending, "end of parameters")) {
    return Invalid("it is cut short: the line \"end of parameters\" is absent");
  }
  const size_t rounds = trees / outputs;
  if (heading.Has("average_output") && rounds > 0) {
    model.ensemble().scale /= static_cast<double>(rounds);
  }
  return std::move(model).Finish();
}

}  // namespace learnd::trees
