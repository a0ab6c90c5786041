#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"
#include "server/storage/engines.h"

namespace learnd {
namespace {

void Check(Sql& sql, sqlite3* connection, int result) {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  const bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
  sql.Fail({damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
            absl::StrCat("the store failed: ", sqlite3_errmsg(connection))});
}

class SqliteCursor final : public Cursor {
 public:
  SqliteCursor(Sql& sql, sqlite3_stmt* statement) : sql_(sql), statement_(statement) {}
  ~SqliteCursor() override { sqlite3_reset(statement_); }

  bool Next() override {
    if (!sql_.ok()) return false;
    const int result = sqlite3_step(statement_);
    Check(sql_, sqlite3_db_handle(statement_), result);
    return result == SQLITE_ROW;
  }
  bool IsNull(int column) const override {
    return sqlite3_column_type(statement_, column) == SQLITE_NULL;
  }
  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }
  double Real(int column) const override { return sqlite3_column_double(statement_, column); }
  absl::string_view Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  Sql& sql_;
  sqlite3_stmt* statement_;
};

struct Binder {
  // A null pointer would bind as NULL.
  static const char* NotNull(absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

  int operator()(std::monostate) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(absl::string_view text) const {
    return sqlite3_bind_text64(statement, index, NotNull(text), text.size(), SQLITE_TRANSIENT,
                               SQLITE_UTF8);
  }
  int operator()(Binary value) const {
    return sqlite3_bind_blob64(statement, index, NotNull(value.bytes), value.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

class Sqlite final : public Sql {
 public:
  ~Sqlite() override {
    for (const auto& [text, statement] : prepared_) sqlite3_finalize(statement);
    sqlite3_close(connection_);
    if (file_ >= 0) close(file_);
    if (lock_file_ >= 0) close(lock_file_);
  }

  absl::Status LockFolder(const std::filesystem::path& folder) {
    const std::string where = "the data directory " + folder.string();
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error)
      return absl::FailedPreconditionError("cannot make " + where + ": " + error.message());
    lock_file_ = open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock_file_ >= 0 && flock(lock_file_, LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(
        errno == EWOULDBLOCK ? "another learnd is using " + where + "; stop it or change --data-dir"
                             : "cannot use " + where + ": " + std::strerror(errno));
  }

  absl::Status OpenFile(const std::string& path, int flags, const std::string& pragmas) {
    Note(sqlite3_open_v2(path.c_str(), &connection_, flags | SQLITE_OPEN_NOMUTEX, nullptr));
    // Debian turns secure_delete on, which would write every deleted record once more.
    Define(
        "PRAGMA busy_timeout = 10000; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;" +
        pragmas);
    if (lock_file_ >= 0) file_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    return TakeStatus();
  }

  void Scan(const std::string& statement, absl::FunctionRef<bool(const Cursor&)> visit) override {
    const std::unique_ptr<Cursor> cursor = Open(statement, {});
    while (cursor != nullptr && cursor->Next() && visit(*cursor)) {
    }
  }

  void Define(const std::string& statements) override {
    if (ok()) Note(sqlite3_exec(connection_, statements.c_str(), nullptr, nullptr, nullptr));
  }

  // A store that is in steady use frees and reuses some space all the time.
  bool Shrink() override {
    const int64_t free_pages = Integer("PRAGMA freelist_count").value_or(0);
    if (free_pages <= 64 + Integer("PRAGMA page_count").value_or(0) / 4) return false;
    Define("PRAGMA incremental_vacuum(128)");
    shrunk_ = true;
    return Integer("PRAGMA freelist_count") < free_pages;
  }

  void BeginRead() override { Run("BEGIN"); }
  void BeginWrite(std::span<const WriteScope>) override { Run("BEGIN IMMEDIATE"); }

  void AfterWrite(bool reused) override {
    // It is a checkpoint that cuts the file short.
    if (std::exchange(shrunk_, false)) sqlite3_wal_checkpoint(connection_, nullptr);
    // Otherwise a fast stream fills the page cache with log, and taking fresh memory for that can
    // cost a fifth of the stream's time.
    const int64_t before = std::exchange(file_size_, lseek(file_, 0, SEEK_END));
    if (!reused && file_size_ > before)
      posix_fadvise(file_, before, file_size_ - before, POSIX_FADV_DONTNEED);
  }

  bool InTransaction() const override { return sqlite3_get_autocommit(connection_) == 0; }

 private:
  std::unique_ptr<Cursor> Open(absl::string_view statement,
                               std::span<const SqlValue> arguments) override {
    sqlite3_stmt*& prepared = prepared_[statement];
    if (prepared == nullptr) {
      const std::string text = absl::StrReplaceAll(
          statement, {{"EACH($1)", "(SELECT value FROM json_each(?1))"}, {"$", "?"}});
      Note(sqlite3_prepare_v2(connection_, text.c_str(), -1, &prepared, nullptr));
    }
    if (prepared == nullptr) return nullptr;
    for (int index = 0; const SqlValue& argument : arguments)
      Note(std::visit(Binder{prepared, ++index}, argument));
    return std::make_unique<SqliteCursor>(*this, prepared);
  }

  void Send(absl::string_view statement, std::span<const SqlValue> arguments) override {
    Rows(Open(statement, arguments)).Next();
  }

  void Note(int result) { Check(*this, connection_, result); }

  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<std::string, sqlite3_stmt*> prepared_;
  int lock_file_ = -1;
  // Closing it drops all of this process's locks on the file, so the writer outlives the readers.
  int file_ = -1;
  int64_t file_size_ = 0;
  bool shrunk_ = false;
};

constexpr int kCreate = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;

}  // namespace

absl::StatusOr<std::unique_ptr<Sql>> ConnectSqlite(const std::filesystem::path& folder,
                                                   StoreRole role) {
  auto sql = std::make_unique<Sqlite>();
  const std::string path = folder / "learnd.db";
  if (role == StoreRole::kReader) {
    RETURN_IF_ERROR(sql->OpenFile(path, SQLITE_OPEN_READWRITE, ""));
    return sql;
  }
  RETURN_IF_ERROR(sql->LockFolder(folder));
  // Setting auto_vacuum always writes, and an existing store must open on a full disk.
  std::error_code absent;
  const bool is_new = std::filesystem::file_size(path, absent) == 0 || absent;
  // Large pages and an 8 MB write-ahead log suit megabyte records.
  RETURN_IF_ERROR(sql->OpenFile(
      path, kCreate,
      absl::StrCat(is_new ? "PRAGMA page_size = 32768; PRAGMA auto_vacuum = INCREMENTAL;" : "",
                   "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 256;"
                   "PRAGMA journal_size_limit = 33554432;")));
  return sql;
}

absl::StatusOr<std::unique_ptr<Sql>> OpenSqliteFile(const std::string& path, bool writable) {
  auto sql = std::make_unique<Sqlite>();
  RETURN_IF_ERROR(
      writable
          ? sql->OpenFile(path, kCreate, "PRAGMA page_size = 32768; PRAGMA journal_mode = MEMORY;")
          : sql->OpenFile(path, SQLITE_OPEN_READONLY, "PRAGMA trusted_schema = OFF;"));
  return sql;
}

}  // namespace learnd
