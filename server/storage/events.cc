#include "server/storage/events.h"

#include "server/runtime/clock.h"

namespace learnd {

void RecordEvent(Sql& sql, int64_t model, const std::string& actor, const std::string& what) {
  constexpr int kEventsKept = 1000;
  const int64_t number =
      sql.Integer("SELECT max(number) FROM events WHERE model = $1", model).value_or(0) + 1;
  sql.Run("INSERT INTO events SELECT id, $2, $3, $4, position, $5 FROM models WHERE id = $1", model,
          number, UnixMicros(), actor, what);
  sql.Run("DELETE FROM events WHERE model = $1 AND number = $2", model, number - kEventsKept);
}

std::vector<EventRecord> ListEvents(Sql& sql, int64_t model) {
  std::vector<EventRecord> events;
  Rows rows = sql.Query(
      "SELECT created, actor, position, what FROM events WHERE model = $1 ORDER BY number", model);
  while (rows.Next())
    events.emplace_back(rows.Integer(0), rows.Text(1), rows.Integer(2), rows.Text(3));
  return events;
}

}  // namespace learnd
