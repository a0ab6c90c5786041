#include "server/storage/schema.h"

#include <array>

namespace learnd {
namespace {

// Times are Unix microseconds. AUTOINCREMENT keeps
// the id of a deleted row from being given out again while something still refers to it.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE servers (
  id INTEGER PRIMARY KEY,
  beats INTEGER NOT NULL);

CREATE TABLE blobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  state TEXT NOT NULL,  -- transient, kept or discarded
  server INTEGER NOT NULL,  -- A transient blob goes when this server does.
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
  lineage BLOB NOT NULL,
  PRIMARY KEY (model, number)) WITHOUT ROWID;
CREATE TABLE aliases (
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  name TEXT NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (model, name)) WITHOUT ROWID;
CREATE TABLE splits (  -- Of an alias's traffic, with the paired losses of late labels.
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  alias TEXT NOT NULL,
  incumbent INTEGER NOT NULL,
  candidate INTEGER NOT NULL,
  percent REAL NOT NULL,
  shadow INTEGER NOT NULL,
  pairs INTEGER NOT NULL,
  incumbent_loss REAL NOT NULL,
  candidate_loss REAL NOT NULL,
  squared_differences REAL NOT NULL,
  UNIQUE (model, alias));
CREATE TABLE events (  -- Who changed what.
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  number INTEGER NOT NULL,
  created INTEGER NOT NULL,
  actor TEXT NOT NULL,
  position INTEGER NOT NULL,
  what TEXT NOT NULL,
  PRIMARY KEY (model, number)) WITHOUT ROWID;
CREATE TABLE predictions (  -- Up to 63 rows that wait for their labels.
  number INTEGER PRIMARY KEY,
  model INTEGER NOT NULL,
  created INTEGER NOT NULL,
  labelled INTEGER NOT NULL,  -- A bit for each row.
  content BLOB NOT NULL);
CREATE INDEX predictions_by_age ON predictions (created);
CREATE TABLE prediction_bytes (  -- Their sum is the size of those. Each server adds to its own.
  server INTEGER PRIMARY KEY,
  bytes INTEGER NOT NULL);

CREATE TABLE changes (  -- The latest changes to models, for other servers to follow.
  revision INTEGER PRIMARY KEY,
  model TEXT NOT NULL);

CREATE TABLE heads (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  model INTEGER UNIQUE REFERENCES models,  -- NULL once retired, until its log has been swept.
  base_version INTEGER NOT NULL,
  learner TEXT NOT NULL,
  task TEXT NOT NULL,
  first_position INTEGER NOT NULL,
  guard REAL NOT NULL DEFAULT 0,  -- The factor by which the loss may rise, or 0.
  guarded_from INTEGER NOT NULL DEFAULT 0,
  stand_in INTEGER NOT NULL DEFAULT 0,  -- The version that the guard serves, or 0.
  closed_by INTEGER,  -- The server that is replacing it.
  snapshot_begun INTEGER NOT NULL DEFAULT 0);  -- The log_bytes of the latest to be begun.
CREATE TABLE rollbacks (
  head INTEGER NOT NULL REFERENCES heads ON DELETE CASCADE,
  epoch INTEGER NOT NULL,
  parent INTEGER NOT NULL,
  from_position INTEGER NOT NULL,
  to_position INTEGER NOT NULL,
  producer TEXT NOT NULL,
  user_name TEXT NOT NULL,
  PRIMARY KEY (head, epoch)) WITHOUT ROWID;
CREATE TABLE snapshots (
  head INTEGER NOT NULL REFERENCES heads,
  epoch INTEGER NOT NULL,
  position INTEGER NOT NULL,
  blob INTEGER NOT NULL,
  rows_learned INTEGER NOT NULL,
  log_bytes INTEGER NOT NULL,  -- Logged by the head up to this position.
  cpu_level TEXT NOT NULL,
  created INTEGER NOT NULL,
  PRIMARY KEY (head, epoch, position)) WITHOUT ROWID;
CREATE TABLE producers (
  model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
  name TEXT NOT NULL,
  sequence INTEGER NOT NULL,
  row_count INTEGER NOT NULL,
  cursor BLOB NOT NULL,
  actor TEXT NOT NULL,
  first_position INTEGER NOT NULL,
  last_position INTEGER NOT NULL,
  updated INTEGER NOT NULL,
  PRIMARY KEY (model, name)) WITHOUT ROWID;
CREATE TABLE log (
  head INTEGER NOT NULL REFERENCES heads,
  position INTEGER NOT NULL,  -- Before the record's first row.
  row_count INTEGER NOT NULL,
  producer TEXT NOT NULL,  -- Empty in the record of a rollback.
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
  request BLOB,  -- With this, any server can run it.
  blob INTEGER,  -- Data that is only this job's.
  server INTEGER,  -- Which has claimed it.
  attempt INTEGER NOT NULL DEFAULT 0,
  interruptions INTEGER NOT NULL DEFAULT 0,
  stage TEXT,
  fraction REAL,
  code INTEGER,  -- The status code with which it ended; NULL until then.
  error TEXT,
  seconds REAL,
  version INTEGER,
  task TEXT,
  row_count INTEGER,
  notes TEXT,
  findings TEXT,
  actor TEXT NOT NULL);
CREATE INDEX open_jobs ON jobs (id) WHERE code IS NULL;
CREATE TABLE trial_offers (  -- Fits of a running job that idle servers may take on.
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job INTEGER NOT NULL UNIQUE,
  unclaimed INTEGER NOT NULL,  -- They are claimed from the last to the first.
  content BLOB NOT NULL);
CREATE TABLE trial_results (
  offer INTEGER NOT NULL REFERENCES trial_offers ON DELETE CASCADE,
  number INTEGER NOT NULL,
  content BLOB NOT NULL,
  UNIQUE (offer, number));
)sql"};

}  // namespace

std::span<const char* const> Migrations() { return kMigrations; }

size_t StoredFormat(Sql& sql) { return sql.Integer("SELECT max(version) FROM format").value_or(0); }

absl::Status CheckFormat(size_t format, size_t latest) {
  if (format <= latest) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the store has format ", format,
                                                    " and this build reads up to ", latest,
                                                    "; use a later learnd"));
}

absl::Status MigrateSchema(Sql& sql, std::span<const char* const> migrations) {
  sql.Define("CREATE TABLE IF NOT EXISTS format (version INTEGER PRIMARY KEY)");
  const size_t stored = StoredFormat(sql);
  RETURN_IF_ERROR(CheckFormat(stored, migrations.size()));
  for (size_t format = stored; format < migrations.size(); ++format) {
    sql.Define(migrations[format]);
    sql.Run("INSERT INTO format VALUES ($1)", format + 1);
  }
  return absl::OkStatus();
}

}  // namespace learnd
