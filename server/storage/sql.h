#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/data/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace learnd {

// Marks an argument as bytes rather than text.
struct Binary {
  absl::string_view bytes;
};

class Sql;

// The result of a query. It must not outlive the query's arguments.
class Rows {
 public:
  Rows(Sql& sql, sqlite3_stmt* statement) : sql_(sql), statement_(statement) {}
  Rows(const Rows&) = delete;
  ~Rows();

  // Moves to the next row. False at the end, and after an error.
  bool Next();
  // Null reads as 0 or empty. Bytes stay valid until Next.
  int64_t Integer(int column) const;
  double Real(int column) const;
  absl::string_view Bytes(int column) const;
  std::string Text(int column) const { return std::string(Bytes(column)); }

 private:
  Sql& sql_;
  sqlite3_stmt* statement_;
};

// One connection to the embedded database. After a statement fails the later ones do nothing,
// so a transaction checks once, with TakeStatus. Arguments are $1, $2 and so on. Not thread-safe.
class Sql {
 public:
  static absl::StatusOr<std::unique_ptr<Sql>> Open(const std::string& path);
  ~Sql();

  // `statement` must be a literal: its address keys the cache of prepared statements.
  template <class... Arguments>
  Rows Query(const char* statement, const Arguments&... arguments) {
    sqlite3_stmt* prepared = Prepare(statement);
    [[maybe_unused]] int index = 0;
    if (prepared != nullptr) (Bind(prepared, ++index, arguments), ...);
    return {*this, prepared};
  }
  // Returns the number of rows changed.
  template <class... Arguments>
  int64_t Run(const char* statement, const Arguments&... arguments) {
    Query(statement, arguments...).Next();
    return RowsChanged();
  }
  // The first column of the first row, if there is one.
  template <class... Arguments>
  std::optional<int64_t> Integer(const char* statement, const Arguments&... arguments) {
    Rows rows = Query(statement, arguments...);
    return rows.Next() ? std::optional(rows.Integer(0)) : std::nullopt;
  }
  // Several statements with no arguments.
  void RunScript(const std::string& statements);

  // The first error since the last call.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }
  bool InTransaction() const;

 private:
  friend class Rows;
  explicit Sql(sqlite3* connection) : connection_(connection) {}

  sqlite3_stmt* Prepare(const char* statement);
  void Bind(sqlite3_stmt* statement, int index, std::integral auto value) {
    BindInteger(statement, index, static_cast<int64_t>(value));
  }
  void BindInteger(sqlite3_stmt* statement, int index, int64_t value);
  void Bind(sqlite3_stmt* statement, int index, double value);
  void Bind(sqlite3_stmt* statement, int index, absl::string_view text);
  void Bind(sqlite3_stmt* statement, int index, Binary value);
  int64_t RowsChanged() const;
  void Check(int result);

  sqlite3* connection_;
  absl::flat_hash_map<const void*, sqlite3_stmt*> prepared_;
  absl::Status status_;
};

}  // namespace learnd
