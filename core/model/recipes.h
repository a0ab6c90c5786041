#pragma once

#include "core/model/catalog.h"

// Questions about resolved recipes, and changes to them.

namespace learnd {

// Those that its learner, its parameter `task` and its children allow.
std::vector<const Task*> PossibleTasks(const Recipe& recipe, const Catalog& catalog);

// Sets a parameter that `recipe` leaves at `unset`. If it has no such parameter and its last child
// does its task, that child's is set.
void HandDown(const std::string& name, const std::string& unset, const std::string& value,
              const Catalog& catalog, Recipe& recipe);

}  // namespace learnd
