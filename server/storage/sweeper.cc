#include "server/storage/sweeper.h"

#include <chrono>

#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"

namespace learnd {

bool SweepOnce(Sql& sql, const Retention& retention) {
  return SweepBlobs(sql) || SweepDatasets(sql) || SweepLog(sql, retention);
}

std::jthread StartSweeper(Database& database, const Retention& retention,
                          std::function<void()> tidy) {
  return std::jthread([&database, retention, tidy = std::move(tidy)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    for (bool busy = false; !stop.stop_requested();) {
      if (!busy) {
        timer.wait_for(lock, stop, std::chrono::seconds(2), [] { return false; });
        tidy();
      }
      busy =
          database.WriteValue([&](Sql& sql) { return SweepOnce(sql, retention); }).value_or(false);
    }
  });
}

}  // namespace learnd
