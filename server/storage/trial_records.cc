#include "server/storage/trial_records.h"

namespace learnd {

int64_t OfferTrials(Sql& sql, uint64_t job, size_t count, absl::string_view content) {
  WithdrawTrials(sql, job);
  return sql
      .Integer(
          "INSERT INTO trial_offers (job, unclaimed, content) VALUES ($1, $2, $3) RETURNING id",
          job, count, Binary{content})
      .value_or(0);
}

void WithdrawTrials(Sql& sql, uint64_t job) {
  sql.Run("DELETE FROM trial_offers WHERE job = $1", job);
}

void WithdrawOffer(Sql& sql, int64_t offer) {
  sql.Run("DELETE FROM trial_offers WHERE id = $1", offer);
}

std::optional<OfferRecord> FindOffer(Sql& sql, int64_t after) {
  Rows rows = sql.Query(
      "SELECT id, job, content FROM trial_offers WHERE id > $1 AND unclaimed > 0 "
      "ORDER BY id LIMIT 1",
      after);
  if (!rows.Next()) return std::nullopt;
  return OfferRecord{rows.Integer(0), static_cast<uint64_t>(rows.Integer(1)), rows.Text(2)};
}

bool IsOffered(Sql& sql, int64_t offer) {
  return sql.Integer("SELECT id FROM trial_offers WHERE id = $1", offer).has_value();
}

std::optional<int64_t> ClaimTrial(Sql& sql, int64_t offer) {
  return sql.Integer(
      "UPDATE trial_offers SET unclaimed = unclaimed - 1 WHERE id = $1 AND unclaimed > 0 "
      "RETURNING unclaimed",
      offer);
}

void AddTrialResult(Sql& sql, int64_t offer, int64_t number, absl::string_view content) {
  if (!IsOffered(sql, offer)) return;
  sql.Run("INSERT INTO trial_results VALUES ($1, $2, $3)", offer, number, Binary{content});
}

std::vector<std::pair<int64_t, std::string>> NewTrialResults(Sql& sql, int64_t offer,
                                                             std::span<const int64_t> known) {
  const std::string list = JsonList(known);
  Rows rows = sql.Query(
      "SELECT number, content FROM trial_results WHERE offer = $2 AND NOT (number IN EACH($1))",
      list, offer);
  std::vector<std::pair<int64_t, std::string>> results;
  while (rows.Next()) results.emplace_back(rows.Integer(0), rows.Text(1));
  return results;
}

}  // namespace learnd
