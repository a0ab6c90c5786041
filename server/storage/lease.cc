#include "server/storage/lease.h"

#include "server/runtime/log.h"
#include "server/runtime/repeat.h"
#include "server/storage/job_records.h"

namespace learnd {
namespace {

constexpr int kBeatsInLease = 10;

void CountBeat(Sql& sql, int64_t server) {
  sql.Run(
      "INSERT INTO servers VALUES ($1, 0) ON CONFLICT (id) DO UPDATE SET beats = servers.beats + 1",
      server);
}

// Jobs need nothing here: one whose server is not listed can be claimed.
void ReleaseHoldingsOfUnlisted(Sql& sql) {
  sql.Run(
      "UPDATE blobs SET state = 'discarded' "
      "WHERE state = 'transient' AND server NOT IN (SELECT id FROM servers)");
  sql.Run(
      "UPDATE heads SET closed_by = NULL "
      "WHERE closed_by IS NOT NULL AND closed_by NOT IN (SELECT id FROM servers)");
}

void StrikeOff(Database& database, int64_t server, int64_t most_beats) {
  database.Eventually([=](Sql& sql) {
    sql.Run("DELETE FROM servers WHERE id = $1 AND beats <= $2", server, most_beats);
    ReleaseHoldingsOfUnlisted(sql);
  });
}

}  // namespace

Lease::Lease(Database& database, double seconds) : database_(database) {
  // A full disk need not keep the stored models from being served.
  database.Eventually([&database](Sql& sql) {
    if (!database.shared()) {
      sql.Run("DELETE FROM servers");
      EndOpenJobs(sql, ServerStoppedError());
    }
    CountBeat(sql, database.server_id());
    ReleaseHoldingsOfUnlisted(sql);
  });
  database.Write([](Sql&) { return absl::OkStatus(); }).IgnoreError();
  if (!database.shared()) return;
  heart_ = Repeat(0, [this, seconds] {
    Beat();
    return seconds / kBeatsInLease;
  });
}

Lease::~Lease() {
  heart_ = {};
  if (database_.shared()) StrikeOff(database_, database_.server_id(), INT64_MAX);
}

void Lease::Beat() {
  std::map<int64_t, Silence> seen;
  const auto beat = [&](Sql& sql) {
    CountBeat(sql, database_.server_id());
    Rows rows = sql.Query("SELECT id, beats FROM servers WHERE id != $1", database_.server_id());
    while (rows.Next()) seen[rows.Integer(0)].beats = rows.Integer(1);
    return absl::OkStatus();
  };
  if (!database_.Write(beat, WriteScope::OwnRows()).ok()) seen.clear();
  for (auto& [server, silence] : seen) {
    const auto before = others_.find(server);
    if (before == others_.end() || before->second.beats != silence.beats) continue;
    silence.length = before->second.length + 1;
    if (silence.length < kBeatsInLease) continue;
    LogWarning("another replica has gone silent; its jobs will run elsewhere");
    StrikeOff(database_, server, silence.beats);
  }
  others_ = std::move(seen);
}

}  // namespace learnd
