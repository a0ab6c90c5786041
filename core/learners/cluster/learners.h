#pragma once

#include "core/model/catalog.h"

namespace learnd {

inline constexpr char kNoiseCluster[] = "-1";

// The optional role target holds labels that serve only to evaluate. Output: "prediction", the
// cluster, a category numbered from 0. A model may add "distance" from the cluster's centre, or
// "log_likelihood". For scoring: the columns of PointColumns.
const Task& ClusteringTask();

CatalogEntry KMeansEntry();
CatalogEntry GaussianMixtureEntry();
CatalogEntry DbscanEntry();
CatalogEntry HierarchicalEntry();

}  // namespace learnd
