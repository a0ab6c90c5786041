#pragma once

#include <atomic>
#include <thread>

#include "server/storage/database.h"
#include "server/storage/update_log.h"

namespace learnd {

// Deletes a little of whatever the store no longer needs. False if there was nothing to do.
bool SweepOnce(Sql& sql, const Retention& retention);

// A thread that sweeps in small transactions, between which other writes go on, until destroyed.
// It starts every few seconds, when it also calls `tidy`, and whenever `asked` is set.
std::jthread StartSweeper(Database& database, const Retention& retention, std::atomic<bool>& asked,
                          std::function<void()> tidy);

}  // namespace learnd
