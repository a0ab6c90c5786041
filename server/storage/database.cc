#include "server/storage/database.h"

#include <algorithm>
#include <future>
#include <random>

#include "server/runtime/clock.h"
#include "server/runtime/log.h"
#include "server/storage/schema.h"

namespace learnd {
namespace {

constexpr size_t kMostIdleReaders = 4;
// A database server has few connections to give.
constexpr size_t kMostSharedReaders = 7;
// PostgreSQL slows down past 64 savepoints in a transaction, and other servers wait for its locks.
constexpr size_t kLargestSharedGroup = 60;

int64_t NewServerId() {
  std::random_device random;
  return std::uniform_int_distribution<int64_t>(1)(random);
}

// A failed statement explains whatever `work` made of the rows that it did not get.
absl::Status RunWork(absl::FunctionRef<absl::Status(Sql&)> work, Sql& sql) {
  absl::Status outcome = work(sql);
  RETURN_IF_ERROR(sql.TakeStatus());
  return outcome;
}

void RollBack(Sql& sql) {
  sql.TakeStatus().IgnoreError();
  if (sql.InTransaction()) sql.Run("ROLLBACK");
  sql.TakeStatus().IgnoreError();
}

}  // namespace

Database::Database(StoreLocation location, std::function<void(double)> on_commit)
    : location_(std::move(location)), server_id_(NewServerId()), on_commit_(std::move(on_commit)) {}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const StoreLocation& location,
                                                         std::function<void(double)> on_commit) {
  std::unique_ptr<Database> database(new Database(location, std::move(on_commit)));
  ASSIGN_OR_RETURN(database->writer_, Connect(location, StoreRole::kServer));
  database->writing_thread_ = std::thread(&Database::WriteUntilStopped, database.get());
  RETURN_IF_ERROR(database->Write([](Sql& sql) { return MigrateSchema(sql, Migrations()); }));
  return database;
}

Database::~Database() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (writing_thread_.joinable()) writing_thread_.join();
}

bool Database::reachable() const {
  const std::lock_guard lock(mutex_);
  return outage_.ok();
}

absl::Status Database::Reconnect(std::unique_ptr<Sql>& sql, StoreRole role) {
  if (sql != nullptr && !sql->Broken()) return absl::OkStatus();
  sql.reset();
  std::unique_lock lock(mutex_);
  // An attempt may take seconds to fail, and requests must not pile up behind such attempts.
  if (!outage_.ok() && connecting_ > 0) return outage_;
  ++connecting_;
  lock.unlock();
  absl::StatusOr<std::unique_ptr<Sql>> connected = Connect(location_, role);
  lock.lock();
  --connecting_;
  if (!connected.ok()) {
    if (outage_.ok()) LogWarning(connected.status().message());
    return outage_ = absl::UnavailableError(connected.status().message());
  }
  if (!std::exchange(outage_, absl::OkStatus()).ok()) LogInfo("connected to the store again");
  sql = *std::move(connected);
  return absl::OkStatus();
}

void Database::Submit(Work work, Done done, WriteScope scope) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back({std::move(work), std::move(done), scope});
  wake_.notify_one();
}

absl::Status Database::Write(Work work, WriteScope scope) {
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> finished = outcome->get_future();
  Submit(
      std::move(work), [outcome](const absl::Status& status) { outcome->set_value(status); },
      scope);
  return finished.get();
}

void Database::Eventually(std::function<void(Sql&)> change, WriteScope scope) {
  Submit(
      [change = std::move(change)](Sql& sql) {
        change(sql);
        return absl::OkStatus();
      },
      nullptr, scope);
}

absl::Status Database::Read(absl::FunctionRef<absl::Status(Sql&)> work) {
  std::unique_ptr<Sql> sql;
  std::unique_lock lock(mutex_);
  reader_returned_.wait(lock, [this] { return !shared() || busy_readers_ < kMostSharedReaders; });
  ++busy_readers_;
  if (!idle_readers_.empty()) {
    sql = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  lock.unlock();
  absl::Status status = Reconnect(sql, StoreRole::kReader);
  if (status.ok()) {
    sql->BeginRead();
    status = RunWork(work, *sql);
    RollBack(*sql);
  }
  lock.lock();
  --busy_readers_;
  if (sql != nullptr && (shared() || idle_readers_.size() < kMostIdleReaders))
    idle_readers_.push_back(std::move(sql));
  reader_returned_.notify_one();
  lock.unlock();
  return status;
}

std::vector<Database::Pending> Database::NextGroup(std::vector<Pending> postponed) {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  if (waiting_.empty()) return {};
  const auto end = shared() && waiting_.size() > kLargestSharedGroup
                       ? waiting_.begin() + kLargestSharedGroup
                       : waiting_.end();
  std::move(waiting_.begin(), end, std::back_inserter(postponed));
  waiting_.erase(waiting_.begin(), end);
  return postponed;
}

void Database::WriteUntilStopped() {
  std::vector<Pending> postponed;
  while (true) {
    std::vector<Pending> group = NextGroup(std::exchange(postponed, {}));
    if (group.empty()) return;
    absl::Status committed = Reconnect(writer_, StoreRole::kServer);
    if (committed.ok()) {
      const Stopwatch stopwatch;
      committed = Commit(group);
      RollBack(*writer_);
      on_commit_(stopwatch.Seconds());
    }
    bool only_log = true;
    for (Pending& pending : group) {
      only_log &= pending.scope.head > 0;
      const absl::Status& status = committed.ok() ? pending.status : committed;
      if (pending.done != nullptr) {
        pending.done(status);
      } else if (absl::IsUnavailable(status)) {
        postponed.push_back(std::move(pending));
      }
    }
    if (writer_ != nullptr) writer_->AfterWrite(!only_log);
  }
}

absl::Status Database::Commit(std::vector<Pending>& group) {
  Sql& sql = *writer_;
  std::vector<WriteScope> scopes;
  for (const Pending& pending : group) scopes.push_back(pending.scope);
  sql.BeginWrite(scopes);
  RETURN_IF_ERROR(sql.TakeStatus());
  // With one name, a release that failed unnoticed would let a rollback undo the work before.
  for (bool odd = false; Pending& pending : group) {
    odd = !odd;
    sql.Run(odd ? "SAVEPOINT odd" : "SAVEPOINT even");
    pending.status = RunWork(pending.work, sql);
    // Some failures, such as a full disk, end the whole transaction.
    if (!sql.InTransaction())
      return pending.status.ok() ? absl::UnavailableError("the store failed") : pending.status;
    if (!pending.status.ok()) {
      sql.Run(odd ? "ROLLBACK TO odd" : "ROLLBACK TO even");
      RETURN_IF_ERROR(sql.TakeStatus());
    }
    sql.Run(odd ? "RELEASE odd" : "RELEASE even");
  }
  sql.Run("COMMIT");
  return sql.TakeStatus();
}

}  // namespace learnd
