#pragma once

#include "core/learners/online/supervised_model.h"

namespace learnd {

absl::StatusOr<std::unique_ptr<Learner>> MakeOnlineLearner(const OnlineAlgorithm& algorithm,
                                                           const Parameters& parameters);

// The catalogue entry of the algorithm that `Algorithm` returns.
template <const OnlineAlgorithm& (*Algorithm)()>
CatalogEntry OnlineEntry() {
  return {
      .name = Algorithm().name,
      .summary = Algorithm().summary,
      .tasks = Algorithm().tasks,
      .online = true,
      .parameters = Algorithm().parameters,
      .create = [](const Parameters& parameters,
                   Learners /*children*/) { return MakeOnlineLearner(Algorithm(), parameters); },
      .load =
          [](const StateReader& state, const Catalog& catalog) {
            return SupervisedOnlineModel::Load(Algorithm(), state, catalog);
          }};
}

}  // namespace learnd
