#include "server/storage/splits.h"

namespace learnd {

std::vector<SplitRecord> ListSplits(Sql& sql, int64_t model) {
  std::vector<SplitRecord> splits;
  Rows rows = sql.Query(
      "SELECT id, alias, incumbent, candidate, percent, shadow, pairs, incumbent_loss, "
      "candidate_loss, squared_differences FROM splits WHERE model = $1 ORDER BY alias",
      model);
  while (rows.Next()) {
    splits.emplace_back(
        rows.Integer(0), rows.Text(1), rows.Integer(2), rows.Integer(3), rows.Real(4),
        rows.Integer(5) != 0,
        SplitRecord::Losses(rows.Integer(6), rows.Real(7), rows.Real(8), rows.Real(9)));
  }
  return splits;
}

std::optional<SplitRecord> FindSplit(Sql& sql, int64_t model, const std::string& alias) {
  for (SplitRecord& split : ListSplits(sql, model)) {
    if (split.alias == alias) return std::move(split);
  }
  return std::nullopt;
}

void PutSplit(Sql& sql, int64_t model, SplitRecord split) {
  const std::optional<SplitRecord> old = FindSplit(sql, model, split.alias);
  if (old && old->candidate == split.candidate) split.losses = old->losses;
  DeleteSplit(sql, model, split.alias);
  const SplitRecord::Losses& losses = split.losses;
  sql.Run(
      "INSERT INTO splits (model, alias, incumbent, candidate, percent, shadow, pairs, "
      "incumbent_loss, candidate_loss, squared_differences) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
      model, split.alias, split.incumbent, split.candidate, split.percent, split.shadow,
      losses.pairs, losses.incumbent, losses.candidate, losses.squared_differences);
}

void DeleteSplit(Sql& sql, int64_t model, const std::string& alias) {
  sql.Run("DELETE FROM splits WHERE model = $1 AND alias = $2", model, alias);
}

void AddSplitLosses(Sql& sql, int64_t model, uint32_t incumbent, uint32_t candidate,
                    const SplitRecord::Losses& losses) {
  sql.Run(
      "UPDATE splits SET pairs = pairs + $4, incumbent_loss = incumbent_loss + $5, "
      "candidate_loss = candidate_loss + $6, squared_differences = squared_differences + $7 "
      "WHERE model = $1 AND incumbent = $2 AND candidate = $3",
      model, incumbent, candidate, losses.pairs, losses.incumbent, losses.candidate,
      losses.squared_differences);
}

}  // namespace learnd
