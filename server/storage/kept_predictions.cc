#include "server/storage/kept_predictions.h"

#include "server/runtime/clock.h"

namespace learnd {
namespace {

constexpr int64_t kBytesBesideContent = 64;
constexpr int64_t kSweeper = 0;  // In place of a server's id.

void CountBytes(Sql& sql, int64_t server, int64_t bytes) {
  sql.Run(
      "INSERT INTO prediction_bytes VALUES ($1, $2) "
      "ON CONFLICT (server) DO UPDATE SET bytes = prediction_bytes.bytes + $2",
      server, bytes);
}

}  // namespace

void KeepPieces(Sql& sql, int64_t server, int64_t model,
                const std::map<int64_t, std::string>& pieces) {
  int64_t bytes = 0;
  for (const auto& [number, content] : pieces) {
    sql.Run("INSERT INTO predictions VALUES ($1, $2, $3, 0, $4)", number, model, UnixMicros(),
            Binary{content});
    bytes += kBytesBesideContent + static_cast<int64_t>(content.size());
  }
  CountBytes(sql, server, bytes);
}

std::map<int64_t, KeptPiece> FindPieces(Sql& sql, int64_t model,
                                        const std::vector<int64_t>& numbers) {
  std::map<int64_t, KeptPiece> pieces;
  const std::string list = JsonList(numbers);
  Rows rows = sql.Query(
      "SELECT number, labelled, content FROM predictions WHERE number IN EACH($1) AND model = $2",
      list, model);
  while (rows.Next()) pieces[rows.Integer(0)] = {rows.Integer(1), rows.Text(2)};
  return pieces;
}

absl::Status MarkLabelled(Sql& sql, const std::map<int64_t, int64_t>& bits) {
  std::vector<int64_t> numbers;
  for (const auto& [number, own] : bits) numbers.push_back(number);
  const std::string list = JsonList(numbers);
  for (Rows rows =
           sql.Query("SELECT number, labelled FROM predictions WHERE number IN EACH($1)", list);
       rows.Next();) {
    if ((rows.Integer(1) & bits.at(rows.Integer(0))) != 0)
      return absl::AbortedError("another stream is labelling the same predictions");
  }
  for (const auto& [number, own] : bits)
    sql.Run("UPDATE predictions SET labelled = labelled | $2 WHERE number = $1", number, own);
  return absl::OkStatus();
}

bool SweepPredictions(Sql& sql, const PredictionRetention& retention) {
  const int64_t expired = UnixMicros() - static_cast<int64_t>(retention.days * 86400e6);
  const int64_t total =
      sql.Integer("SELECT CAST(sum(bytes) AS BIGINT) FROM prediction_bytes").value_or(0);
  std::vector<int64_t> numbers;
  int64_t freed = 0;
  for (Rows rows = sql.Query(
           "SELECT number, created, length(content) FROM predictions ORDER BY created LIMIT 500");
       rows.Next() &&
       (rows.Integer(1) < expired || std::cmp_greater(total - freed, retention.bytes));) {
    numbers.push_back(rows.Integer(0));
    freed += kBytesBesideContent + rows.Integer(2);
  }
  if (numbers.empty()) return false;
  sql.Run("DELETE FROM predictions WHERE number IN EACH($1)", JsonList(numbers));
  CountBytes(sql, kSweeper, -freed);
  return true;
}

}  // namespace learnd
