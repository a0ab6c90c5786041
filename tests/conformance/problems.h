#pragma once

#include <string>
#include <vector>

#include "core/model/task.h"

namespace learnd {

// Generated data from which any learner of a task should learn something.
struct Problem {
  std::string name;
  const Task* task = nullptr;
  // Rows drawn independently from one distribution, whatever the seed.
  Dataset (*make)(size_t rows, uint64_t seed) = nullptr;
  // The role whose column, if shuffled, leaves nothing to learn. Empty if there is none.
  std::string outcome_role;
  // Parameters that size the learners which have them, where the defaults would only make the
  // checks slow.
  std::map<std::string, std::string> settings;
};

// The problems of the tasks in the standard catalogue. A new task adds at least one.
const std::vector<Problem>& StandardProblems();

}  // namespace learnd
