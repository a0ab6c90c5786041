#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

// The trials that a job offers to other servers. Each write needs the whole store.

namespace learnd {

struct OfferRecord {
  int64_t id = 0;
  uint64_t job = 0;
  std::string content;
};

// Replaces the job's earlier offer, and returns the new one's id.
int64_t OfferTrials(Sql& sql, uint64_t job, size_t count, absl::string_view content);
void WithdrawTrials(Sql& sql, uint64_t job);
void WithdrawOffer(Sql& sql, int64_t offer);

// The oldest offer after the id `after` that has a trial left.
std::optional<OfferRecord> FindOffer(Sql& sql, int64_t after);
bool IsOffered(Sql& sql, int64_t offer);
// The number of a trial that no other helper has, if one is left.
std::optional<int64_t> ClaimTrial(Sql& sql, int64_t offer);

// Does nothing if the offer has been withdrawn.
void AddTrialResult(Sql& sql, int64_t offer, int64_t number, absl::string_view content);
// Those whose numbers are not in `known`.
std::vector<std::pair<int64_t, std::string>> NewTrialResults(Sql& sql, int64_t offer,
                                                             std::span<const int64_t> known);

}  // namespace learnd
