#include "core/model/recipes.h"

namespace learnd {

using Doers = CatalogEntry::Doers;

std::vector<const Task*> PossibleTasks(const Recipe& recipe, const Catalog& catalog) {
  const CatalogEntry& entry = **catalog.FindLearner(recipe.learner);
  if (entry.doers == Doers::kLast) return PossibleTasks(recipe.children.back(), catalog);
  std::vector<const Task*> doable;  // Once for each child that can.
  for (const Recipe& child : recipe.children) {
    std::ranges::copy(PossibleTasks(child, catalog), std::back_inserter(doable));
  }
  const std::ptrdiff_t needed = entry.doers == Doers::kAny ? 1 : std::ssize(recipe.children);
  const auto asked = recipe.parameters.find("task");
  const bool free = asked == recipe.parameters.end() || asked->second == "auto";
  std::vector<const Task*> tasks = entry.tasks;
  std::erase_if(tasks, [&](const Task* task) {
    return std::ranges::count(doable, task) < needed || (!free && asked->second != task->name);
  });
  return tasks;
}

void HandDown(const std::string& name, const std::string& unset, const std::string& value,
              const Catalog& catalog, Recipe& recipe) {
  if (const auto own = recipe.parameters.find(name); own != recipe.parameters.end()) {
    if (own->second == unset) own->second = value;
  } else if ((*catalog.FindLearner(recipe.learner))->doers == Doers::kLast) {
    HandDown(name, unset, value, catalog, recipe.children.back());
  }
}

}  // namespace learnd
