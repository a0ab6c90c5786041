#pragma once

#include "core/model/catalog.h"

namespace learnd {

// A learner of `tasks` whose children are steps. Each step but the last is fitted to the columns so
// far, with the target if there is one, and the next step gets its task's outputs, or all its
// outputs if the task names none. So a step may be a projection, a choice of columns or a
// predictor.
CatalogEntry PipelineEntry(std::vector<const Task*> tasks);

// The model of fitted `steps`, of which there is at least one.
std::unique_ptr<Model> ChainModels(std::vector<std::unique_ptr<Model>> steps, Schema inputs);

}  // namespace learnd
