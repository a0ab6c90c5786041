#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/storage/engines.h"

// Every string is a BYTEA, so that no byte is refused and no collation or encoding matters.
// Values travel in binary, and statements in a pipeline that is only flushed for a result.

namespace learnd {
namespace {

using Result = std::unique_ptr<PGresult, decltype([](PGresult* result) { PQclear(result); })>;

constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr Oid kDoubleType = 701;
constexpr int kBinaryFormat = 1;

// Advisory locks have two keys: this one, "lrnd", and one of those below or a scope's head.
constexpr int32_t kLockClass = 0x6c726e64;
constexpr int32_t kUseLock = -2;
constexpr int32_t kStoreLock = -1;

// Index scans are always right here, whatever the statistics of a young table say. An
// acknowledgement needs a commit that is on disk. The keepalives free the locks of a lost host.
constexpr char kSessionSettings[] = R"sql(
SET search_path = learnd; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
SET plan_cache_mode = force_generic_plan; SET lock_timeout = '5s';
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false)
  WHERE current_setting('synchronous_commit') = 'off';
)sql";

// Compressing features and weights would take longer than all the rest of a write.
constexpr char kStoreUncompressed[] = R"sql(
DO $$ DECLARE c record; BEGIN
  FOR c IN SELECT attrelid::regclass AS t, attname FROM pg_attribute JOIN pg_class r ON r.oid = attrelid
    WHERE relnamespace = 'learnd'::regnamespace AND relkind = 'r' AND attstorage = 'x'
  LOOP EXECUTE format('ALTER TABLE %s ALTER %I SET STORAGE EXTERNAL', c.t, c.attname); END LOOP;
END $$)sql";

// A server that froze in the middle of a write would hold up all the others.
constexpr char kEndStalledWriters[] = R"sql(
SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
WHERE locktype = 'advisory' AND granted AND classid::bigint = $1 AND objid != $2::int::oid
  AND datname = current_database() AND usename = session_user AND wait_event = 'ClientRead'
  AND state_change < now() - interval '4s')sql";

using UrlParts = std::map<std::string, std::string>;

// libpq's own complaints quote the URL, and a password with a bare @ or / would be taken for part
// of a host or database, which later errors name.
absl::StatusOr<UrlParts> ParseUrl(const std::string& url) {
  UrlParts parts;
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  const bool parsed = options != nullptr;
  for (const PQconninfoOption* option = options; parsed && option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  PQconninfoFree(options);
  if (parsed && (absl::StartsWith(url, "postgresql://") || absl::StartsWith(url, "postgres://")) &&
      !absl::StrContains(parts["host"] + parts["port"] + parts["dbname"], '@')) {
    return parts;
  }
  return Invalid(
      "--store takes postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, with any @, / "
      "or % in the password written as %40, %2F or %25");
}

std::string OneLine(const char* message) {
  return absl::StrJoin(absl::StrSplit(message, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
}

class PostgresCursor final : public Cursor {
 public:
  explicit PostgresCursor(Result result) : result_(std::move(result)) {}

  bool Next() override { return ++row_ < PQntuples(result_.get()); }
  bool IsNull(int column) const override { return PQgetisnull(result_.get(), row_, column) != 0; }
  // Booleans and integers of any width are big-endian.
  int64_t Integer(int column) const override {
    const absl::string_view bytes = Bytes(column);
    LEARND_CHECK(bytes.size() <= sizeof(uint64_t));
    if (bytes.empty()) return 0;
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), bytes.size());
    return static_cast<int64_t>(be64toh(bits)) >> (64 - 8 * bytes.size());
  }
  double Real(int column) const override { return std::bit_cast<double>(Integer(column)); }
  absl::string_view Bytes(int column) const override {
    return {PQgetvalue(result_.get(), row_, column),
            static_cast<size_t>(PQgetlength(result_.get(), row_, column))};
  }

 private:
  Result result_;
  int row_ = -1;
};

// Arguments as libpq takes them.
struct Parameters {
  explicit Parameters(std::span<const SqlValue> arguments) {
    LEARND_CHECK(arguments.size() <= kMost);
    formats.fill(kBinaryFormat);
    for (const SqlValue& argument : arguments) {
      std::visit([this](auto value) { Set(value); }, argument);
      ++count;
    }
  }

  void Set(std::monostate) {}
  void Set(int64_t value, Oid type = kBigintType) {
    numbers[count] = htobe64(value);
    Set({reinterpret_cast<const char*>(&numbers[count]), sizeof(value)}, type);
  }
  void Set(double value) { Set(std::bit_cast<int64_t>(value), kDoubleType); }
  void Set(Binary value) { Set(value.bytes); }
  void Set(absl::string_view bytes, Oid type = kByteaType) {
    types[count] = type;
    values[count] = bytes.empty() ? "" : bytes.data();
    lengths[count] = static_cast<int>(bytes.size());
  }

  static constexpr size_t kMost = 32;
  int count = 0;
  std::array<Oid, kMost> types{};
  std::array<const char*, kMost> values{};
  std::array<int, kMost> lengths{};
  std::array<int, kMost> formats{};
  std::array<uint64_t, kMost> numbers{};
};

class Postgres final : public Sql {
 public:
  ~Postgres() override { PQfinish(connection_); }

  absl::Status Connect(const std::string& url) {
    // The URL comes last, so that it may override these. The timeouts bound the wait for a
    // database whose host is lost.
    const std::array<const char*, 9> keys = {
        "connect_timeout",  "keepalives_idle",           "keepalives_interval",  "keepalives_count",
        "tcp_user_timeout", "fallback_application_name", "target_session_attrs", "dbname"};
    const std::array<const char*, 9> values = {"5",     "5",      "2",          "3",
                                               "10000", "learnd", "read-write", url.c_str()};
    const auto open = [&] {
      PQfinish(connection_);
      connection_ = PQconnectdbParams(keys.data(), values.data(), 1);
      return PQstatus(connection_) == CONNECTION_OK;
    };
    if (!open()) {
      // A database that takes connections, and yet refuses this one again, will go on refusing.
      const bool up = PQpingParams(keys.data(), values.data(), 1) == PQPING_OK;
      if (!up || !open()) {
        return {up ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnavailable,
                "cannot connect to the store: " + OneLine(PQerrorMessage(connection_))};
      }
    }
    PQsetNoticeProcessor(connection_, [](void*, const char*) {}, nullptr);
    RunScript(kSessionSettings);
    return TakeStatus();
  }

  // It waits a little, because the session of a process that has just ended may linger.
  absl::Status Occupy(bool alone) {
    RunScript(absl::StrCat("SET LOCAL lock_timeout = '500ms'; SELECT pg_advisory_lock",
                           alone ? "(" : "_shared(", kLockClass, ", ", kUseLock, ")"));
    if (!lock_timed_out_) return TakeStatus();
    return alone ? absl::FailedPreconditionError("a learnd is using the store; stop them all first")
                 : absl::UnavailableError("the store is being restored");
  }

  void Scan(const std::string& statement, absl::FunctionRef<bool(const Cursor&)> visit) override {
    if (!LeavePipeline()) return;
    Check(PQsendQueryParams(connection_, statement.c_str(), 0, nullptr, nullptr, nullptr, nullptr,
                            kBinaryFormat));
    Check(PQsetSingleRowMode(connection_));
    for (bool wanted = true; Result result{PQgetResult(connection_)};) {
      Check(result.get());
      PostgresCursor cursor(std::move(result));
      if (wanted && cursor.Next()) wanted = visit(cursor);
    }
    Check(PQenterPipelineMode(connection_));
  }

  void Define(const std::string& statements) override {
    // Even with IF NOT EXISTS, making a schema needs a right that its owner may lack.
    if (!Integer("SELECT 1 FROM pg_namespace WHERE nspname = 'learnd'"))
      Run("CREATE SCHEMA learnd");
    RunScript(
        absl::StrReplaceAll(statements, {{"INTEGER PRIMARY KEY AUTOINCREMENT",
                                          "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"},
                                         {"INTEGER", "BIGINT"},
                                         {"REAL", "DOUBLE PRECISION"},
                                         {"TEXT", "BYTEA"},
                                         {"BLOB", "BYTEA"},
                                         {"WITHOUT ROWID", ""}}));
    RunScript(kStoreUncompressed);
  }

  void SkipUsedIds(const std::string& table) override {
    Run(absl::StrCat("SELECT setval(pg_get_serial_sequence('", table, "', 'id'), max(id)) FROM ",
                     table));
  }

  void BeginRead() override { Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); }

  // All locks are taken at the start and in one order, so writers cannot deadlock. Each later
  // statement then sees all that was committed under them.
  void BeginWrite(std::span<const WriteScope> scopes) override {
    std::set<int32_t> keys;
    for (const WriteScope& scope : scopes) {
      if (scope.whole_store) keys.insert(kStoreLock);
      if (scope.head != 0) keys.insert(static_cast<int32_t>(scope.head % INT32_MAX));
    }
    if (keys.contains(kStoreLock)) keys = {kStoreLock};
    constexpr int kMostTries = 3;
    for (int tries = 1;; ++tries) {
      Run("BEGIN ISOLATION LEVEL READ COMMITTED");
      if (!keys.contains(kStoreLock))
        Run("SELECT pg_advisory_xact_lock_shared($1::int, $2::int)", kLockClass, kStoreLock);
      for (const int32_t key : keys)
        Run("SELECT pg_advisory_xact_lock($1::int, $2::int)", kLockClass, key);
      Await();
      if (!std::exchange(lock_timed_out_, false) || tries == kMostTries) return;
      TakeStatus().IgnoreError();
      Run("ROLLBACK");
      Run(kEndStalledWriters, kLockClass, kUseLock);
      Await();
    }
  }

  bool InTransaction() const override {
    const PGTransactionStatusType state = PQtransactionStatus(connection_);
    return state == PQTRANS_INTRANS || state == PQTRANS_INERROR;
  }

  // The database sends an idle connection nothing but its farewell.
  bool Broken() const override {
    pollfd socket{PQsocket(connection_), POLLIN};
    return PQtransactionStatus(connection_) != PQTRANS_IDLE || poll(&socket, 1, 0) != 0;
  }

 private:
  std::unique_ptr<Cursor> Open(absl::string_view statement,
                               std::span<const SqlValue> arguments) override {
    Enqueue(statement, arguments);
    Result result = Collect();
    return ok() ? std::make_unique<PostgresCursor>(std::move(result)) : nullptr;
  }

  void Send(absl::string_view statement, std::span<const SqlValue> arguments) override {
    constexpr int kMostUnanswered = 256;
    Enqueue(statement, arguments);
    if (unanswered_ >= kMostUnanswered) Await();
  }

  void Await() override { Collect(); }

  void Enqueue(absl::string_view statement, std::span<const SqlValue> arguments) {
    const Parameters parameters(arguments);
    if (!prepared_.contains(statement)) Prepare(statement, parameters);
    if (!ok()) return;
    ++unanswered_;
    Check(PQsendQueryPrepared(connection_, prepared_[statement].c_str(), parameters.count,
                              parameters.values.data(), parameters.lengths.data(),
                              parameters.formats.data(), kBinaryFormat));
  }

  void Prepare(absl::string_view statement, const Parameters& parameters) {
    const std::string name = absl::StrCat("s", prepared_.size());
    const std::string text = absl::StrReplaceAll(
        statement,
        {{"IN EACH($1)", "= ANY(translate(encode($1, 'escape'), '[]', '{}')::bigint[])"}});
    ++unanswered_;
    Check(PQsendPrepare(connection_, name.c_str(), text.c_str(), parameters.count,
                        parameters.types.data()));
    Await();
    if (ok()) prepared_[statement] = name;
  }

  // Waits for all that was sent, and gives the last result. Each is followed by a null.
  Result Collect() {
    Result last;
    if (unanswered_ == 0) return last;
    Check(PQpipelineSync(connection_));
    for (; unanswered_ > 0; --unanswered_) {
      last.reset(PQgetResult(connection_));
      Check(last.get());
      const Result separator(PQgetResult(connection_));
    }
    const Result end(PQgetResult(connection_));
    Check(PQresultStatus(end.get()) == PGRES_PIPELINE_SYNC ? 1 : 0);
    return last;
  }

  bool LeavePipeline() {
    Await();
    if (ok()) Check(PQexitPipelineMode(connection_));
    return ok();
  }

  void RunScript(const std::string& statements) {
    if (!LeavePipeline()) return;
    Check(Result(PQexec(connection_, statements.c_str())).get());
    Check(PQenterPipelineMode(connection_));
  }

  void Check(int succeeded) {
    if (succeeded == 0) FailWith(PQerrorMessage(connection_));
  }

  // Only the primary message is used, because the details may quote a row.
  void Check(const PGresult* result) {
    if (PQresultStatus(result) != PGRES_FATAL_ERROR) return;
    const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (state == nullptr) return Check(0);
    lock_timed_out_ = absl::string_view(state) == "55P03";
    FailWith(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  }

  void FailWith(const char* message) {
    Fail(absl::UnavailableError("the store failed: " + OneLine(message)));
  }

  PGconn* connection_ = nullptr;
  absl::flat_hash_map<std::string, std::string> prepared_;  // Each statement's name.
  int unanswered_ = 0;
  bool lock_timed_out_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sql>> ConnectPostgres(const std::string& url, StoreRole role) {
  RETURN_IF_ERROR(ParseUrl(url).status());
  auto sql = std::make_unique<Postgres>();
  RETURN_IF_ERROR(sql->Connect(url));
  if (role != StoreRole::kReader) RETURN_IF_ERROR(sql->Occupy(role == StoreRole::kSoleUser));
  return sql;
}

std::string DescribePostgres(const std::string& url) {
  UrlParts parts = ParseUrl(url).value_or(UrlParts());
  return absl::StrCat("postgresql://", parts["host"], parts["port"].empty() ? "" : ":",
                      parts["port"], "/", parts["dbname"]);
}

}  // namespace learnd
