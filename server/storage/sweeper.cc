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

std::jthread StartSweeper(Database& database, const Retention& retention, std::atomic<bool>& asked,
                          std::function<void()> tidy) {
  static constexpr double kSecondsBetweenSweeps = 2;
  static constexpr double kSecondsBetweenLooks = 0.1;
  const auto sweep = [retention](Sql& sql) { return SweepOnce(sql, retention); };
  auto step = [&database, &asked, sweep, tidy = std::move(tidy), busy = false,
               rest = kSecondsBetweenSweeps, resting = Stopwatch()]() mutable {
    if (resting.Seconds() >= rest) {
      resting = {};
      tidy();
    } else if (!busy && !asked.exchange(false)) {
      return kSecondsBetweenLooks;
    }
    const Stopwatch stopwatch;
    busy = database.WriteValue(sweep, WriteScope::Leftovers()).value_or(false);
    // Finding nothing takes longer the more heads there are, and holds up this server's writes.
    if (!busy) rest = std::clamp(200 * stopwatch.Seconds(), kSecondsBetweenSweeps, 20.0);
    return busy ? 0 : kSecondsBetweenLooks;
  };
  return Repeat(kSecondsBetweenLooks, std::move(step));
}

}  // namespace learnd
