#pragma once

#include <span>

#include "core/math/kernels/tree_scoring.h"

namespace learnd::kernels {

// Moves the rows that `rule`, or with kSetRule `set`, sends left to the front, keeping the order
// on both sides, and counts them. Row is uint32_t, or a uint64_t whose low half is the row.
// `scratch` has room for all of them.
template <class Row>
LEARND_KERNEL size_t PartitionRows(std::span<Row> rows, Row* scratch, const uint8_t* column,
                                   uint32_t rule, const BinSet& set);

}  // namespace learnd::kernels
