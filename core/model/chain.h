#pragma once

#include "core/model/catalog.h"

// Models that were fitted apart and run in turn. Later ones read an earlier one's prediction as a
// column.

namespace learnd {

inline constexpr char kChainKind[] = "chain";

absl::Status CheckStageCount(size_t count);
// `columns` has a name for each stage but the last.
absl::StatusOr<std::unique_ptr<Model>> MakeChain(std::vector<std::shared_ptr<const Model>> stages,
                                                 std::vector<std::string> columns);
// Users cannot name it as a learner.
CatalogEntry ChainEntry();

// These two take a model of kChainKind.
std::vector<std::string> StageColumns(const Model& chain);
// The chain without its first `count` stages, whose columns become inputs.
std::unique_ptr<Model> SkipStages(const Model& chain, size_t count);

}  // namespace learnd
