#include "core/catalog.h"

#include <algorithm>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/supervised.h"
#include "core/learners/anomaly/gaussian_anomaly.h"
#include "core/learners/association/association_rules.h"
#include "core/learners/bayes/bayes_net.h"
#include "core/learners/bayes/naive_bayes.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/ensemble/learners.h"
#include "core/learners/linear/linear.h"
#include "core/learners/linear/logistic.h"
#include "core/learners/linear/online_linear.h"
#include "core/learners/neighbors/knn.h"
#include "core/learners/neural/mlp.h"
#include "core/learners/projection/pca.h"
#include "core/learners/recommender/recommender.h"
#include "core/learners/reinforcement/learners.h"
#include "core/learners/sequence/hmm.h"
#include "core/learners/spam/spam.h"
#include "core/learners/svm/svm.h"
#include "core/learners/trees/learners.h"
#include "core/model/pipeline.h"

namespace learnd {
namespace {

// Whether least squares would have features that only a few rows inform.
bool HasRareFeatures(const Dataset& data) {
  constexpr size_t kRowsPerLevel = 100;
  constexpr size_t kFewLevels = 20;
  std::vector<std::string> notes;
  const Signature signature = ChooseColumns(data, RegressionTask(), notes).value_or(Signature());
  return std::ranges::any_of(signature.inputs, [&](const Field& input) {
    if (input.type != ColumnType::kCategory)
      return input.type == ColumnType::kText || input.type == ColumnType::kSparse;
    const size_t levels =
        Convert(*data.table.Find(input.name), input).value_or(Column()).dictionary().size();
    return levels > std::max(kFewLevels, data.table.rows() / kRowsPerLevel);
  });
}

}  // namespace

const Catalog& StandardCatalog() {
  static const Catalog catalog({
      LinearEntry(),
      LogisticEntry(),
      NaiveBayesEntry(),
      OnlineLinearEntry(),
      TreeEntry(),
      ForestEntry(),
      BoostedTreesEntry(),
      IsolationForestEntry(),
      KnnEntry(),
      SvmEntry(),
      MlpEntry(),
      BaggingEntry(),
      AdaBoostEntry(),
      VotingEntry(),
      StackingEntry(),
      SelfTrainingEntry(),
      SpamEntry(),
      KMeansEntry(),
      GaussianMixtureEntry(),
      DbscanEntry(),
      HierarchicalEntry(),
      PcaEntry(),
      PipelineEntry({&ClassificationTask(), &RegressionTask(), &AnomalyTask(), &ClusteringTask()}),
      GaussianAnomalyEntry(),
      AssociationRulesEntry(),
      RecommenderEntry(),
      HmmEntry(),
      BayesNetEntry(),
      BanditEntry(),
      QLearningEntry(),
  });
  return catalog;
}

absl::StatusOr<Recipe> ChooseLearner(Recipe recipe, const Dataset& data,
                                     std::vector<std::string>& notes) {
  Settings& settings = recipe.parameters;
  // Any other value is refused when the recipe is resolved.
  const std::string asked = settings.contains("task") ? settings["task"] : "auto";
  const Task* task = asked == RegressionTask().name ? &RegressionTask() : &ClassificationTask();
  if (asked == "auto") {
    ASSIGN_OR_RETURN(task, InferTask(data, Extent::kWhole));
  }
  recipe.learner = task == &RegressionTask() ? "linear" : "logistic";
  if (task == &RegressionTask() && !settings.contains("l1") && !settings.contains("l2") &&
      HasRareFeatures(data)) {
    settings["l2"] = FormatNumber(1.0 / static_cast<double>(data.table.rows()));
    notes.emplace_back(
        "Set l2 to 1 / rows, because words or rare categories would otherwise be memorised.");
  }
  return recipe;
}

}  // namespace learnd
