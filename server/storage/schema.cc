#include "server/storage/schema.h"

#include <array>

namespace learnd {
namespace {

// Entry i takes a store from version i to i + 1. Times are Unix microseconds. AUTOINCREMENT keeps
// the id of a deleted row from being given out again while something still refers to it.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE blobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  state TEXT NOT NULL,  -- transient (until the server stops), kept or discarded
  chunks INTEGER NOT NULL DEFAULT 0,
  bytes INTEGER NOT NULL DEFAULT 0);
CREATE INDEX blobs_by_state ON blobs (state);
CREATE TABLE chunks (
  blob INTEGER NOT NULL REFERENCES blobs,
  number INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  data BLOB NOT NULL,
  UNIQUE (blob, number));

CREATE TABLE datasets (
  name TEXT PRIMARY KEY,
  blob INTEGER NOT NULL,
  row_count INTEGER NOT NULL,
  column_count INTEGER NOT NULL,
  column_use BLOB NOT NULL,
  created INTEGER NOT NULL);

CREATE TABLE models (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,
  last_version INTEGER NOT NULL DEFAULT 0,
  position INTEGER NOT NULL DEFAULT 0);  -- Rows logged, by this head and those before it.
CREATE TABLE versions (
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  number INTEGER NOT NULL,
  blob INTEGER NOT NULL,
  learner TEXT NOT NULL,
  task TEXT NOT NULL,
  row_count INTEGER NOT NULL,
  origin TEXT NOT NULL,
  created INTEGER NOT NULL,
  PRIMARY KEY (model, number)) WITHOUT ROWID;
CREATE TABLE aliases (
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  name TEXT NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (model, name)) WITHOUT ROWID;

CREATE TABLE heads (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  model INTEGER UNIQUE REFERENCES models,  -- NULL once retired, until its log has been swept.
  base_version INTEGER NOT NULL,
  learner TEXT NOT NULL,
  task TEXT NOT NULL);
CREATE TABLE snapshots (
  head INTEGER NOT NULL REFERENCES heads,
  position INTEGER NOT NULL,
  blob INTEGER NOT NULL,
  rows_learned INTEGER NOT NULL,
  log_bytes INTEGER NOT NULL,  -- Logged by the head up to this position.
  created INTEGER NOT NULL,
  PRIMARY KEY (head, position)) WITHOUT ROWID;
CREATE TABLE producers (
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  name TEXT NOT NULL,
  sequence INTEGER NOT NULL,
  row_count INTEGER NOT NULL,
  cursor BLOB NOT NULL,
  PRIMARY KEY (model, name)) WITHOUT ROWID;
CREATE TABLE log (
  head INTEGER NOT NULL REFERENCES heads,
  position INTEGER NOT NULL,  -- Before the record's first row.
  row_count INTEGER NOT NULL,
  producer TEXT NOT NULL,
  sequence INTEGER NOT NULL,
  created INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  features BLOB NOT NULL,
  UNIQUE (head, position),
  UNIQUE (head, producer, sequence));

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  model TEXT NOT NULL,
  learner TEXT NOT NULL,
  created INTEGER NOT NULL,
  code INTEGER,  -- The status code with which it ended; NULL until then.
  error TEXT,
  seconds REAL,
  version INTEGER,
  task TEXT,
  row_count INTEGER,
  notes TEXT);
)sql"};

}  // namespace

absl::Status MigrateSchema(Sql& sql) {
  const size_t stored = sql.Integer("PRAGMA user_version").value_or(0);
  if (stored > kMigrations.size()) {
    return absl::FailedPreconditionError(absl::StrCat("the store has format ", stored,
                                                      " and this build reads up to ",
                                                      kMigrations.size(), "; use a later learnd"));
  }
  for (size_t version = stored; version < kMigrations.size(); ++version) {
    sql.RunScript(absl::StrCat(kMigrations[version], "PRAGMA user_version = ", version + 1));
  }
  return absl::OkStatus();
}

}  // namespace learnd
