#include "core/model/recipe_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace learnd {
namespace {

absl::Status TooDeep() { return Invalid("a recipe may have at most ", kDeepestRecipe, " levels"); }

class Parser {
 public:
  explicit Parser(absl::string_view text) : text_(text), rest_(text) {}

  absl::StatusOr<Recipe> Whole(int depth) {
    ASSIGN_OR_RETURN(const std::string name, Name());
    ASSIGN_OR_RETURN(Recipe recipe, Learner(name, depth));
    SkipBlanks();
    if (!rest_.empty()) return Expected("the end");
    return recipe;
  }

 private:
  absl::Status Expected(absl::string_view what) const {
    const size_t lines = std::count(text_.data(), rest_.data(), '\n');
    return Invalid("the recipe",
                   absl::StrContains(text_, '\n') ? absl::StrCat(", line ", lines + 1) : "",
                   ": expected ", what, " at ",
                   rest_.empty() ? "its end" : Quoted(rest_.substr(0, rest_.find('\n'))),
                   "; write it like voting(forest(trees=50), knn)");
  }

  absl::string_view Take(size_t size) {
    const absl::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void SkipBlanks() {
    while (absl::StartsWith(rest_ = absl::StripLeadingAsciiWhitespace(rest_), "#")) {
      Take(rest_.find('\n'));
    }
  }

  bool Skip(absl::string_view mark) {
    SkipBlanks();
    return absl::ConsumePrefix(&rest_, mark);
  }

  absl::StatusOr<std::string> Name() {
    SkipBlanks();
    const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
    const absl::string_view name = Take(std::ranges::find_if_not(rest_, in_name) - rest_.begin());
    if (name.empty()) return Expected("a name");
    return std::string(name);
  }

  absl::StatusOr<std::string> Value() {
    Take(rest_.find_first_not_of(" \t"));
    if (absl::StartsWith(rest_, "\"") || absl::StartsWith(rest_, "'")) {
      const size_t end = rest_.find(rest_[0], 1);
      if (end == absl::string_view::npos) return Expected("a closing quote for the value");
      return std::string(Take(end + 1).substr(1, end - 1));
    }
    std::string value;
    while (true) {
      absl::StrAppend(&value, Take(rest_.find_first_of(" \t\r\n,()#")));
      const size_t next = rest_.find_first_not_of(' ', 1);
      if (next == absl::string_view::npos || rest_[0] != ',' || !absl::ascii_isdigit(rest_[next])) {
        return value;
      }
      value += Take(next)[0];
    }
  }

  absl::StatusOr<Recipe> Learner(const std::string& name, int depth) {
    if (depth > kDeepestRecipe) return TooDeep();
    Recipe recipe{name};
    if (!Skip("(")) return recipe;
    for (; !Skip(")"); Skip(",")) {
      if (rest_.empty()) return Expected("a closing bracket");
      ASSIGN_OR_RETURN(const std::string item, Name());
      if (!Skip("=")) {
        ASSIGN_OR_RETURN(recipe.children.emplace_back(), Learner(item, depth + 1));
        continue;
      }
      ASSIGN_OR_RETURN(const std::string value, Value());
      if (!recipe.parameters.emplace(item, value).second) {
        return Invalid("the recipe gives ", Quoted(name), " the parameter ", Quoted(item),
                       " twice");
      }
    }
    return recipe;
  }

  const absl::string_view text_;
  absl::string_view rest_;
};

absl::StatusOr<Recipe> Expand(const Recipe& recipe, int depth) {
  if (depth > kDeepestRecipe) return TooDeep();
  Recipe expanded;
  if (!recipe.learner.empty()) {
    ASSIGN_OR_RETURN(expanded, Parser(recipe.learner).Whole(depth));
  }
  for (const auto& [name, value] : recipe.parameters) expanded.parameters[name] = value;
  if (!recipe.children.empty()) expanded.children.clear();
  for (const Recipe& child : recipe.children) {
    ASSIGN_OR_RETURN(expanded.children.emplace_back(), Expand(child, depth + 1));
  }
  return expanded;
}

}  // namespace

absl::StatusOr<Recipe> ExpandRecipe(const Recipe& recipe) { return Expand(recipe, 1); }

std::string RecipeText(const Recipe& recipe, const Catalog& catalog) {
  const CatalogEntry& entry = **catalog.FindLearner(recipe.learner);
  const Settings defaults = Parameters::Resolve(entry.parameters, {})->settings();
  std::vector<std::string> items;
  for (const auto& [name, value] : recipe.parameters) {
    if (defaults.contains(name) && defaults.at(name) == value) continue;
    const std::string plain = absl::StrCat("x(", name, "=", value, ")");
    const bool reads_back =
        Parser(plain).Whole(1).value_or(Recipe()) == Recipe{"x", {{name, value}}};
    const char* quote = reads_back ? "" : absl::StrContains(value, '"') ? "'" : "\"";
    items.push_back(absl::StrCat(name, "=", quote, value, quote));
  }
  if (recipe.children != catalog.Resolve({recipe.learner}).value_or(Recipe()).children) {
    for (const Recipe& child : recipe.children) items.push_back(RecipeText(child, catalog));
  }
  if (items.empty()) return recipe.learner;
  return absl::StrCat(recipe.learner, "(", absl::StrJoin(items, ", "), ")");
}

}  // namespace learnd
