#include "core/learners/search/search_space.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/data/convert.h"

namespace learnd {
namespace {

using Path = std::vector<size_t>;

// The parameter that decides most how flexible the model is comes first.
constexpr std::pair<const char*, const char*> kUsualSpaces[] = {
    {"linear", "l2=1e-6..10"},
    {"logistic", "l2=1e-6..1"},
    {"naive_bayes", "smoothing=0.01..10"},
    {"tree", "max_depth=1..20; min_leaf_rows=1..50"},
    {"forest", "min_leaf_rows=1..20; column_fraction=0.15..1"},
    {"boosted_trees",
     "max_leaves=4..256; min_leaf_rows=2..100; column_fraction=0.2..1; l2=0.1..30"},
    {"knn", "k=1..64; weights=uniform,distance"},
    {"svm", "c=0.1..300; gamma=0.0003..1"},
    {"mlp", "weight_decay=0.001..1; layers=32|128|256,128; dropout=0,0.1,0.3"},
    {"select", "k=1..100"}};

std::string UsualSpace(const Recipe& recipe, const std::string& prefix) {
  std::string text;
  for (const auto& [learner, space] : kUsualSpaces) {
    if (recipe.learner != learner) continue;
    for (const absl::string_view item : absl::StrSplit(space, "; ")) {
      const bool unused =
          absl::StartsWith(item, "gamma") && recipe.parameters.at("kernel") == "linear";
      if (!unused) absl::StrAppend(&text, prefix, item, ";");
    }
  }
  for (size_t i = 0; i < recipe.children.size(); ++i) {
    text += UsualSpace(recipe.children[i], absl::StrCat(prefix, i + 1, "."));
  }
  return text;
}

template <class SomeRecipe>
SomeRecipe& Follow(SomeRecipe& recipe, const Path& path) {
  SomeRecipe* inner = &recipe;
  for (const size_t child : path) inner = &inner->children[child];
  return *inner;
}

// Adds the outermost learners at or within `path` that `fits` accepts.
void Search(const Recipe& root, Path path, absl::FunctionRef<bool(const Recipe&)> fits,
            std::vector<Path>& found) {
  const Recipe& recipe = Follow(root, path);
  if (fits(recipe)) return found.push_back(path);
  for (path.push_back(0); path.back() < recipe.children.size(); ++path.back()) {
    Search(root, path, fits, found);
  }
}

absl::StatusOr<Path> Locate(const Recipe& root, std::span<const std::string> words) {
  Path path;
  for (const std::string& word : words) {
    const bool last = &word == &words.back();
    std::vector<Path> found;
    if (size_t number = 0; !last && absl::SimpleAtoi(word, &number)) {
      if (number > 0 && number <= Follow(root, path).children.size()) {
        found.emplace_back(path).push_back(number - 1);
      }
    } else {
      const auto fits = [&](const Recipe& recipe) {
        return last ? recipe.parameters.contains(word) : recipe.learner == word;
      };
      Search(root, path, fits, found);
    }
    if (found.empty()) return Invalid("there is no ", last ? "parameter " : "child ", Quoted(word));
    if (found.size() > 1) {
      return Invalid(Quoted(word), " is ambiguous; put a learner's name or a child's number ",
                     "before it, as in ", found[0][path.size()] + 1, ".", word);
    }
    path = found[0];
  }
  return path;
}

}  // namespace

std::string SearchSpace::Dimension::Within(double fraction) const {
  const bool logarithmic = low > 0 && high >= 10 * low;
  const double value =
      logarithmic ? low * std::pow(high / low, fraction) : std::lerp(low, high, fraction);
  if (whole) return FormatNumber(std::round(value));
  const double rounded = *ParseNumber(absl::StrFormat("%.4g", value));
  return FormatNumber(std::clamp(rounded, low, high));
}

absl::StatusOr<SearchSpace> SearchSpace::Parse(absl::string_view text, Recipe recipe,
                                               const Catalog& catalog) {
  const std::string items = text.empty() ? UsualSpace(recipe, "") : std::string(text);
  SearchSpace space;
  space.recipe_ = std::move(recipe);
  for (const absl::string_view item : absl::StrSplit(items, ';', absl::SkipWhitespace())) {
    const absl::string_view trimmed = absl::StripAsciiWhitespace(item);
    RETURN_IF_ERROR(WithContext("searching " + Quoted(trimmed), space.Add(trimmed, catalog)));
  }
  return space;
}

absl::Status SearchSpace::Add(absl::string_view item, const Catalog& catalog) {
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(item, absl::MaxSplits('=', 1));
  const absl::string_view values = absl::StripAsciiWhitespace(sides.second);
  if (values.empty()) return Invalid("write it like k=1,3,9 or c=0.1..100");
  Dimension added = {std::string(absl::StripAsciiWhitespace(sides.first))};
  const std::vector<std::string> words = absl::StrSplit(added.key, '.');
  ASSIGN_OR_RETURN(added.path, Locate(recipe_, words));
  added.parameter = words.back();
  for (const Dimension& other : dimensions_) {
    if (other.path == added.path && other.parameter == added.parameter)
      return Invalid("it is searched twice");
  }
  const auto& specs = (*catalog.FindLearner(Follow(recipe_, added.path).learner))->parameters;
  const ParameterSpec& spec = *std::ranges::find(specs, added.parameter, &ParameterSpec::name);
  if (spec.names_model) return Invalid("stored models cannot be searched");
  if (absl::StrContains(values, "..")) {
    const std::pair<absl::string_view, absl::string_view> ends =
        absl::StrSplit(values, absl::MaxSplits("..", 1));
    added.low = ParseNumber(ends.first).value_or(NAN);
    added.high = ParseNumber(ends.second).value_or(NAN);
    added.whole = spec.type != ParameterSpec::Type::kReal;
    if (!(added.low < added.high && std::isfinite(added.high - added.low))) {
      return Invalid("a range is two rising numbers, as in 0.1..100");
    }
  } else {
    for (const absl::string_view value : absl::StrSplit(
             values, absl::StrContains(values, '|') ? '|' : ',', absl::SkipWhitespace())) {
      added.values.emplace_back(absl::StripAsciiWhitespace(value));
    }
    if (added.values.empty()) return Invalid("it has no values");
  }
  dimensions_.push_back(std::move(added));
  for (const std::string& value : Values(dimensions() - 1, 2)) {
    RETURN_IF_ERROR(Parameters::Resolve({&spec, 1}, {{spec.name, value}}).status());
  }
  return absl::OkStatus();
}

std::vector<std::string> SearchSpace::Values(size_t dimension, size_t points) const {
  const Dimension& own = dimensions_[dimension];
  std::vector<std::string> values = own.values;
  for (size_t i = 0; i < points && own.values.empty(); ++i) {
    std::string value = own.Within(static_cast<double>(i) / (points - 1));
    if (values.empty() || values.back() != value) values.push_back(std::move(value));
  }
  return values;
}

std::vector<SearchSpace::Point> SearchSpace::Grid(size_t points, size_t most) const {
  std::vector<Point> grid = {{}};
  for (size_t dimension = 0; dimension < dimensions(); ++dimension) {
    const std::vector<std::string> values = Values(dimension, points);
    if (grid.size() * values.size() > most) return {};
    for (const Point& start : std::exchange(grid, {})) {
      for (const std::string& value : values) grid.emplace_back(start).push_back(value);
    }
  }
  return grid;
}

std::string SearchSpace::Draw(size_t dimension, Random& random) const {
  const Dimension& own = dimensions_[dimension];
  return own.values.empty() ? own.Within(random.Uniform())
                            : own.values[random.Below(own.values.size())];
}

std::vector<SearchSpace::Point> SearchSpace::DrawPoints(size_t count, Random& random) const {
  std::vector<Point> points;
  std::set<Point> drawn;
  for (size_t attempt = 0; attempt < 20 * count && points.size() < count; ++attempt) {
    Point point;
    while (point.size() < dimensions()) point.push_back(Draw(point.size(), random));
    if (drawn.insert(point).second) points.push_back(std::move(point));
  }
  return points;
}

void SearchSpace::Set(size_t dimension, const std::string& value, Recipe& recipe) const {
  Follow(recipe, dimensions_[dimension].path).parameters[dimensions_[dimension].parameter] = value;
}

Recipe SearchSpace::At(const Point& point) const {
  Recipe recipe = recipe_;
  for (size_t dimension = 0; dimension < dimensions(); ++dimension)
    Set(dimension, point[dimension], recipe);
  return recipe;
}

}  // namespace learnd
