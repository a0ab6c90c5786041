#include "core/catalog.h"

#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"
#include "core/learners/bayes/naive_bayes.h"
#include "core/learners/linear/linear.h"
#include "core/learners/linear/logistic.h"
#include "core/learners/linear/online_linear.h"

namespace learnd {

const Catalog& StandardCatalog() {
  static const Catalog catalog({
      LinearEntry(),
      LogisticEntry(),
      NaiveBayesEntry(),
      OnlineLinearEntry(),
  });
  return catalog;
}

absl::StatusOr<Recipe> ChooseLearner(Recipe recipe, const Dataset& data) {
  const Task* task = &ClassificationTask();
  // Each of the two learners does one task, so neither has that parameter.
  const auto asked = recipe.parameters.extract("task");
  if (!asked.empty() && asked.mapped() == RegressionTask().name) {
    task = &RegressionTask();
  } else if (asked.empty() || asked.mapped() == "auto") {
    ASSIGN_OR_RETURN(task, InferTask(data, Extent::kWhole));
  } else if (asked.mapped() != task->name) {
    return Invalid("parameter \"task\" cannot be ", Quoted(asked.mapped()), "; it takes ",
                   AllowedValues(TaskParameter()));
  }
  recipe.learner = task == &RegressionTask() ? "linear" : "logistic";
  return recipe;
}

}  // namespace learnd
