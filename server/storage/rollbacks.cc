#include "server/storage/rollbacks.h"

namespace learnd {

Rollbacks ListRollbacks(Sql& sql, int64_t head) {
  Rollbacks rollbacks;
  Rows rows = sql.Query(
      "SELECT epoch, parent, from_position, to_position, producer, user_name FROM rollbacks "
      "WHERE head = $1",
      head);
  while (rows.Next()) {
    rollbacks[rows.Integer(0)] = RollbackRecord(
        rows.Integer(1), RowChoice(rows.Integer(2), rows.Integer(3), rows.Text(4), rows.Text(5)));
  }
  return rollbacks;
}

void AddRollback(Sql& sql, int64_t head, uint64_t epoch, const RollbackRecord& rollback) {
  const auto& [from, to, producer, user] = rollback.left_out;
  sql.Run("INSERT INTO rollbacks VALUES ($1, $2, $3, $4, $5, $6, $7)", head, epoch, rollback.parent,
          from, to, producer, user);
}

}  // namespace learnd
