#pragma once

#include <thread>

#include "server/storage/database.h"
#include "server/storage/update_log.h"

namespace learnd {

// Deletes a little of whatever the store no longer needs. False if there was nothing to do.
bool SweepOnce(Sql& sql, const Retention& retention);

// A thread that sweeps in small transactions, between which other writes go on, until destroyed.
// It also calls `tidy` every few seconds.
std::jthread StartSweeper(Database& database, const Retention& retention,
                          std::function<void()> tidy);

}  // namespace learnd
