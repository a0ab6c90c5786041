#include "core/catalog.h"

#include "core/evaluate/tasks.h"
#include "core/features/selection.h"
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
#include "core/learners/search/learners.h"
#include "core/learners/sequence/hmm.h"
#include "core/learners/spam/spam.h"
#include "core/learners/svm/svm.h"
#include "core/learners/trees/learners.h"
#include "core/model/chain.h"
#include "core/model/dated.h"
#include "core/model/pipeline.h"

namespace learnd {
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
      AutoEntry(),
      TuneEntry(),
      SelectEntry(),
      ChainEntry(),
      DatedEntry(),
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

}  // namespace learnd
