#pragma once

#include <nlohmann/json.hpp>

#include "core/model/model.h"

namespace learnd {

struct ColumnSummary {
  size_t missing = 0;
  size_t distinct = 0;
  uint64_t digest = 0;  // The same for columns with the same cells, within one process.
  Json statistics = Json::object();
  // Of numbers, `edges` and `counts`. Of strings, the commonest `values` and their `counts`.
  Json distribution;
};

// Adds a hash of each cell and `salt` to its row's in `row_hashes`, unless that is empty. Several
// threads may do so at once.
ColumnSummary Summarise(const Column& column, uint64_t salt, std::span<uint64_t> row_hashes);

}  // namespace learnd
