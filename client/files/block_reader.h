#pragma once

#include "client/files/input.h"
#include "client/files/table_reader.h"
#include "client/files/text_format.h"

namespace learnd::client {

// The first 1,001 lines, or as many as fit in 4 MiB, left in `input` and valid until it changes.
// Unless `patient`, a pause in a pipe after the second line ends the prefix early.
absl::StatusOr<Prefix> ReadPrefix(Input& input, bool patient);

// Cuts `input` into blocks of whole rows, which worker threads parse ahead of the caller.
std::unique_ptr<TableReader> ReadInBlocks(std::unique_ptr<Input> input, const Prefix& prefix,
                                          TextLayout layout, bool hash_rows);

}  // namespace learnd::client
