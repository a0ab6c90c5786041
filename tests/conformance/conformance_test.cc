#include <gtest/gtest.h>

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "core/catalog.h"
#include "core/evaluate/tasks.h"
#include "tests/conformance/subject.h"

// Crosses every learner with each problem of its tasks, and with the checks that apply.

namespace learnd {
namespace {

struct Case {
  std::string name;
  Subject subject;
  const Check* check;
};

void PrintTo(const Case& value, std::ostream* out) { *out << value.name; }

bool Does(const CatalogEntry& entry, const Task* task) {
  return std::ranges::contains(entry.tasks, task);
}

// The defaults, with every plain learner of the task as a child if children are needed.
Recipe DefaultRecipe(const Catalog& catalog, const CatalogEntry& entry, const Task* task) {
  Recipe recipe{entry.name};
  if (entry.name == "pipeline") {
    const auto learners = catalog.learners();
    const auto last =
        std::ranges::find_if(learners, [&](auto* other) { return Does(*other, task); });
    recipe.children = {{"pca"}, {(*last)->name}};
    return recipe;
  }
  if (entry.name == "tune") return {"tune", {{"space", "max_depth=2,5"}}, {{"tree"}}};
  if (entry.default_children.size() > 1) {
    // Quicker than the defaults, which have checks of their own.
    recipe.children = {{"tree"}, {task == &RegressionTask() ? "linear" : "logistic"}};
  }
  if (!entry.default_children.empty()) return recipe;
  for (const CatalogEntry* child : catalog.learners()) {
    if (entry.has_children && !child->has_children && Does(*child, task)) {
      recipe.children.push_back({child->name});
    }
  }
  return recipe;
}

// Each setting that selects other code than the defaults do.
std::vector<std::pair<std::string, std::string>> Choices(const CatalogEntry& entry,
                                                         const Task* task) {
  std::vector<std::pair<std::string, std::string>> choices;
  for (const ParameterSpec& spec : entry.parameters) {
    std::vector<std::string> values = spec.choices;
    if (spec.type == ParameterSpec::Type::kFlag) values = {"true", "false"};
    if (spec.name == "degree") values = {"2"};
    if (entry.has_children && spec.name == "scale") continue;   // It is only handed down.
    if (spec.name == "path" || spec.name == "split") continue;  // They need more than a value.
    if (entry.name == "boosted_trees" && spec.name == "loss" && task->name != "regression")
      continue;
    for (const std::string& value : values) {
      if (value != spec.default_value && spec.name != "task")
        choices.emplace_back(spec.name, value);
    }
  }
  return choices;
}

void AddCases(const Subject& subject, const std::string& name, bool defaults,
              std::vector<Case>& cases) {
  for (const Check& check : AllChecks()) {
    if (check.applies != nullptr && !check.applies(subject)) continue;
    if (!defaults && !check.for_every_choice) continue;
    cases.push_back({absl::StrReplaceAll(name + "_" + check.name, {{"-", "_"}}), subject, &check});
  }
}

std::vector<Case> Cases(const Catalog& catalog, const std::vector<Problem>& problems) {
  std::vector<Case> cases;
  for (const CatalogEntry* entry : catalog.learners()) {
    for (const Problem& problem : problems) {
      if (!Does(*entry, problem.task)) continue;
      Subject subject{&catalog, entry, DefaultRecipe(catalog, *entry, problem.task), problem};
      for (const auto& setting : problem.settings) {
        if (std::ranges::contains(entry->parameters, setting.first, &ParameterSpec::name)) {
          subject.recipe.parameters.insert(setting);
        }
      }
      const std::string name = entry->name + "_on_" + problem.name;
      AddCases(subject, name, true, cases);
      if (&*std::ranges::find(problems, problem.task, &Problem::task) != &problem) continue;
      for (const auto& [parameter, value] : Choices(*entry, problem.task)) {
        Subject changed = subject;
        changed.recipe.parameters[parameter] = value;
        AddCases(changed, absl::StrCat(name, "_with_", parameter, "_", value), false, cases);
      }
    }
  }
  return cases;
}

class Conformance : public testing::TestWithParam<Case> {};

TEST_P(Conformance, Holds) {
  EXPECT_EQ(RunCheck(*GetParam().check, GetParam().subject), absl::OkStatus());
}

std::string NameOf(const testing::TestParamInfo<Case>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(Catalogue, Conformance,
                         testing::ValuesIn(Cases(StandardCatalog(), StandardProblems())), NameOf);

TEST(Catalogue, EveryTaskHasAProblemToTryItsLearnersOn) {
  for (const CatalogEntry* entry : StandardCatalog().learners()) {
    EXPECT_FALSE(entry->tasks.empty()) << entry->name;
    for (const Task* task : entry->tasks) {
      EXPECT_GT(std::ranges::count(StandardProblems(), task, &Problem::task), 0) << task->name;
    }
  }
}

}  // namespace
}  // namespace learnd
