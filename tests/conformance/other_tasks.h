#pragma once

#include "core/model/catalog.h"
#include "tests/conformance/problems.h"

// Tiny tasks and learners for clustering, recommendation, sequence labelling and a bandit. Running
// them through the suite shows that the core's interfaces fit more than supervised learning.

namespace learnd {

const Catalog& OtherTasksCatalog();
const std::vector<Problem>& OtherTasksProblems();

}  // namespace learnd
