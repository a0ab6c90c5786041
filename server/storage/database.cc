#include "server/storage/database.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "server/runtime/clock.h"
#include "server/storage/schema.h"

namespace learnd {
namespace {

constexpr size_t kMostIdleReaders = 4;

// A failed statement explains whatever `work` made of the rows that it did not get.
absl::Status RunWork(absl::FunctionRef<absl::Status(Sql&)> work, Sql& sql) {
  absl::Status outcome = work(sql);
  RETURN_IF_ERROR(sql.TakeStatus());
  return outcome;
}

void RollBack(Sql& sql) {
  if (sql.InTransaction()) sql.Run("ROLLBACK");
  sql.TakeStatus().IgnoreError();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& folder,
                                                         std::function<void(double)> on_commit) {
  const std::string where = "the data directory " + folder.string();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::FailedPreconditionError("cannot make " + where + ": " + error.message());

  std::unique_ptr<Database> database(new Database);
  database->lock_file_ = open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (database->lock_file_ < 0 || flock(database->lock_file_, LOCK_EX | LOCK_NB) != 0) {
    return absl::FailedPreconditionError(
        errno == EWOULDBLOCK ? "another learnd is using " + where + "; stop it or change --data-dir"
                             : "cannot use " + where + ": " + std::strerror(errno));
  }
  database->path_ = folder / "learnd.db";
  database->on_commit_ = std::move(on_commit);
  ASSIGN_OR_RETURN(database->writer_, Sql::Open(database->path_));
  database->file_ = open(database->path_.c_str(), O_RDONLY | O_CLOEXEC);
  database->writing_thread_ = std::thread(&Database::WriteUntilStopped, database.get());
  RETURN_IF_ERROR(database->Write(MigrateSchema));
  return database;
}

Database::~Database() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (writing_thread_.joinable()) writing_thread_.join();
  idle_readers_.clear();
  writer_.reset();
  if (file_ >= 0) close(file_);
  if (lock_file_ >= 0) close(lock_file_);
}

void Database::Submit(Work work, Done done, Reuse reuse) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back({std::move(work), std::move(done), reuse});
  wake_.notify_one();
}

absl::Status Database::Write(Work work) {
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> finished = outcome->get_future();
  Submit(std::move(work), [outcome](const absl::Status& status) { outcome->set_value(status); });
  return finished.get();
}

absl::Status Database::Read(absl::FunctionRef<absl::Status(Sql&)> work) {
  std::unique_ptr<Sql> sql;
  if (const std::lock_guard lock(mutex_); !idle_readers_.empty()) {
    sql = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  if (sql == nullptr) {
    ASSIGN_OR_RETURN(sql, Sql::Open(path_));
  }
  sql->Run("BEGIN");
  absl::Status status = RunWork(work, *sql);
  RollBack(*sql);
  const std::lock_guard lock(mutex_);
  if (idle_readers_.size() < kMostIdleReaders) idle_readers_.push_back(std::move(sql));
  return status;
}

void Database::WriteUntilStopped() {
  while (true) {
    std::vector<Pending> group;
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      group.swap(waiting_);
    }
    const Stopwatch stopwatch;
    const absl::Status committed = Commit(group);
    RollBack(*writer_);
    on_commit_(stopwatch.Seconds());
    for (Pending& pending : group) pending.done(committed.ok() ? pending.status : committed);
    DropGrowthFromCache(std::ranges::count(group, Reuse::kSoon, &Pending::reuse) == 0);
  }
}

// Otherwise a fast stream fills the page cache with log, and taking fresh memory for that can cost
// a fifth of the stream's time.
void Database::DropGrowthFromCache(bool drop) {
  const int64_t before = std::exchange(file_size_, lseek(file_, 0, SEEK_END));
  if (drop && file_size_ > before)
    posix_fadvise(file_, before, file_size_ - before, POSIX_FADV_DONTNEED);
}

absl::Status Database::Commit(std::vector<Pending>& group) {
  Sql& sql = *writer_;
  sql.Run("BEGIN IMMEDIATE");
  for (Pending& pending : group) {
    sql.Run("SAVEPOINT work");
    RETURN_IF_ERROR(sql.TakeStatus());
    pending.status = RunWork(pending.work, sql);
    // Some failures, such as a full disk, end the whole transaction.
    if (!sql.InTransaction()) return pending.status;
    if (!pending.status.ok()) sql.Run("ROLLBACK TO work");
    sql.Run("RELEASE work");
  }
  sql.Run("COMMIT");
  return sql.TakeStatus();
}

}  // namespace learnd
