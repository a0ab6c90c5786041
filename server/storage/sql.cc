#include "server/storage/sql.h"

#include <sqlite3.h>

namespace learnd {
namespace {

// SQLite numbers named arguments in order of appearance, whatever their names.
int Slot(sqlite3_stmt* statement, int index) {
  return sqlite3_bind_parameter_index(statement, absl::StrCat("$", index).c_str());
}

// A null pointer would bind as NULL.
const char* NotNull(absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::Next() {
  if (!sql_.status_.ok()) return false;
  const int result = sqlite3_step(statement_);
  sql_.Check(result);
  return result == SQLITE_ROW;
}

int64_t Rows::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double Rows::Real(int column) const { return sqlite3_column_double(statement_, column); }

absl::string_view Rows::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Sql>> Sql::Open(const std::string& path) {
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  std::unique_ptr<Sql> sql(new Sql(connection));
  sql->Check(result);
  // Large pages and an 8 MB write-ahead log suit megabyte records. Debian turns secure_delete on,
  // which would write every deleted record once more.
  sql->RunScript(
      "PRAGMA busy_timeout = 10000; PRAGMA page_size = 32768; PRAGMA journal_mode = WAL;"
      "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 256;"
      "PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = FAST;"
      "PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON;");
  RETURN_IF_ERROR(sql->TakeStatus());
  return sql;
}

Sql::~Sql() {
  for (const auto& [text, statement] : prepared_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

void Sql::RunScript(const std::string& statements) {
  if (status_.ok()) Check(sqlite3_exec(connection_, statements.c_str(), nullptr, nullptr, nullptr));
}

bool Sql::InTransaction() const { return sqlite3_get_autocommit(connection_) == 0; }

sqlite3_stmt* Sql::Prepare(const char* statement) {
  if (!status_.ok()) return nullptr;
  sqlite3_stmt*& prepared = prepared_[statement];
  if (prepared == nullptr)
    Check(sqlite3_prepare_v2(connection_, statement, -1, &prepared, nullptr));
  return prepared;
}

void Sql::BindInteger(sqlite3_stmt* statement, int index, int64_t value) {
  Check(sqlite3_bind_int64(statement, Slot(statement, index), value));
}

void Sql::Bind(sqlite3_stmt* statement, int index, double value) {
  Check(sqlite3_bind_double(statement, Slot(statement, index), value));
}

void Sql::Bind(sqlite3_stmt* statement, int index, absl::string_view text) {
  Check(sqlite3_bind_text64(statement, Slot(statement, index), NotNull(text), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Sql::Bind(sqlite3_stmt* statement, int index, Binary value) {
  Check(sqlite3_bind_blob64(statement, Slot(statement, index), NotNull(value.bytes),
                            value.bytes.size(), SQLITE_STATIC));
}

int64_t Sql::RowsChanged() const { return status_.ok() ? sqlite3_changes64(connection_) : 0; }

void Sql::Check(int result) {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE || !status_.ok()) return;
  const bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
  status_ = {damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable,
             absl::StrCat("the store failed: ", sqlite3_errmsg(connection_))};
}

}  // namespace learnd
