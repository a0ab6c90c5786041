#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/storage/sql.h"

// Predicted rows that wait for their labels, in pieces of a few rows under random numbers.

namespace learnd {

inline constexpr size_t kMostRowsInPiece = 63;

struct KeptPiece {
  int64_t labelled = 0;  // A bit for each row that has had its label.
  std::string content;
};

// How many to keep, over the whole store. The oldest go first.
struct PredictionRetention {
  double days = 7;
  uint64_t bytes = 1'000'000'000;
};

// By number. Needs only the scope of `server`'s own rows.
void KeepPieces(Sql& sql, int64_t server, int64_t model,
                const std::map<int64_t, std::string>& pieces);
// Those of `numbers` that are kept for `model`.
std::map<int64_t, KeptPiece> FindPieces(Sql& sql, int64_t model,
                                        const std::vector<int64_t>& numbers);
// Sets the given bits of the given pieces. ABORTED, with no change, if any is set already.
absl::Status MarkLabelled(Sql& sql, const std::map<int64_t, int64_t>& bits);

// Deletes a few that `retention` no longer covers. False if there was nothing to do.
bool SweepPredictions(Sql& sql, const PredictionRetention& retention);

}  // namespace learnd
