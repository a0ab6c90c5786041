#include "server/storage/sweeper.h"

#include <algorithm>

#include "server/runtime/clock.h"
#include "server/runtime/repeat.h"
#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"

namespace learnd {

bool SweepOnce(Sql& sql, const Retention& retention) {
  return SweepBlobs(sql) || SweepDatasets(sql) || SweepLog(sql, retention) ||
         SweepPredictions(sql, retention.predictions) || sql.Shrink();
}

std::jthread StartSweeper(Database& database, const Retention& retention,
                          std::function<void()> tidy) {
  static constexpr double kSecondsBetweenSweeps = 2;
  const auto sweep = [retention](Sql& sql) { return SweepOnce(sql, retention); };
  auto step = [&database, sweep, tidy = std::move(tidy), busy = false]() mutable {
    if (!busy) tidy();
    const Stopwatch stopwatch;
    busy = database.WriteValue(sweep, WriteScope::Leftovers()).value_or(false);
    // Finding nothing takes longer the more heads there are, and holds up this server's writes.
    return busy ? 0 : std::clamp(200 * stopwatch.Seconds(), kSecondsBetweenSweeps, 20.0);
  };
  return Repeat(kSecondsBetweenSweeps, std::move(step));
}

}  // namespace learnd
