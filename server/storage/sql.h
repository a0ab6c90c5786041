#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "core/data/status.h"

namespace learnd {

// Marks an argument as bytes rather than text.
struct Binary {
  absl::string_view bytes;
};

// The first alternative is NULL.
using SqlValue = std::variant<std::monostate, int64_t, double, absl::string_view, Binary>;

// The argument of `IN EACH($1)`.
inline std::string JsonList(std::span<const int64_t> numbers) {
  return absl::StrCat("[", absl::StrJoin(numbers, ","), "]");
}

// An engine's place in the result of a query.
class Cursor {
 public:
  virtual ~Cursor() = default;
  virtual bool Next() = 0;
  virtual bool IsNull(int column) const = 0;
  virtual int64_t Integer(int column) const = 0;
  virtual double Real(int column) const = 0;
  virtual absl::string_view Bytes(int column) const = 0;
};

// The result of a query. It must not outlive the query's arguments.
class Rows {
 public:
  explicit Rows(std::unique_ptr<Cursor> cursor) : cursor_(std::move(cursor)) {}

  // Moves to the next row. False at the end, and after an error.
  bool Next() { return cursor_ != nullptr && cursor_->Next(); }
  bool IsNull(int column) const { return cursor_->IsNull(column); }
  // Null reads as 0 or empty. Bytes stay valid until Next.
  int64_t Integer(int column) const { return cursor_->Integer(column); }
  double Real(int column) const { return cursor_->Real(column); }
  absl::string_view Bytes(int column) const { return cursor_->Bytes(column); }
  std::string Text(int column) const { return std::string(Bytes(column)); }

 private:
  std::unique_ptr<Cursor> cursor_;
};

// What a write needs to itself, among the writes of all servers.
struct WriteScope {
  static WriteScope WholeStore() { return {true, 0}; }
  // Rows that only this server changes, but for writes to the whole store.
  static WriteScope OwnRows() { return {false, 0}; }
  // The log of `head`, with its model's position and producers.
  static WriteScope Log(int64_t head) { return {false, head}; }
  // What nothing refers to any more. It takes the place of a head that does not exist.
  static WriteScope Leftovers() { return {false, -3}; }

  bool whole_store;
  int64_t head;
};

// One connection to the store. After a statement fails the later ones do nothing, so a
// transaction checks once, with TakeStatus. Not thread-safe.
//
// Statements are in the SQL that SQLite and PostgreSQL share. Arguments are $1, $2 and so on, and
// `IN EACH($1)` takes a JsonList. Text may hold any bytes, and compares bytewise.
class Sql {
 public:
  virtual ~Sql() = default;

  template <class... Arguments>
  Rows Query(absl::string_view statement, const Arguments&... arguments) {
    const std::initializer_list<SqlValue> values = {ToValue(arguments)...};
    return Rows(ok() ? Open(statement, values) : nullptr);
  }
  // For a statement with no result, which the engine may send along with later ones.
  template <class... Arguments>
  void Run(absl::string_view statement, const Arguments&... arguments) {
    const std::initializer_list<SqlValue> values = {ToValue(arguments)...};
    RunWith(statement, values);
  }
  void RunWith(absl::string_view statement, std::span<const SqlValue> arguments) {
    if (ok()) Send(statement, arguments);
  }
  // The first column of the first row, if there is one and it is not null.
  template <class... Arguments>
  std::optional<int64_t> Integer(absl::string_view statement, const Arguments&... arguments) {
    Rows rows = Query(statement, arguments...);
    return rows.Next() && !rows.IsNull(0) ? std::optional(rows.Integer(0)) : std::nullopt;
  }
  // A query whose result need not fit in memory. `visit` must not use this connection, and
  // returns whether to go on.
  virtual void Scan(const std::string& statement, absl::FunctionRef<bool(const Cursor&)> visit) = 0;
  // Statements that make or change tables, with SQLite's names for types.
  virtual void Define(const std::string& statements) = 0;
  // After rows were inserted with given ids: has `table` give out higher ones.
  virtual void SkipUsedIds(const std::string& /*table*/) {}
  // Gives a little free space back to the file system. False if there was too little to matter.
  virtual bool Shrink() { return false; }

  // Starts a transaction that sees one state throughout.
  virtual void BeginRead() = 0;
  // Starts a transaction, having waited for those whose scopes overlap with these.
  virtual void BeginWrite(std::span<const WriteScope> scopes) = 0;
  // Between transactions. `reused` says whether what the last one wrote will be read soon.
  virtual void AfterWrite(bool /*reused*/) {}
  // After TakeStatus.
  virtual bool InTransaction() const = 0;
  // Between transactions: whether the other end has gone.
  virtual bool Broken() const { return false; }

  // Has the transaction fail as if a statement had.
  void Fail(const absl::Status& status) { status_.Update(status); }
  // Waits for all statements, and gives the first error since the last call.
  absl::Status TakeStatus() {
    Await();
    return std::exchange(status_, absl::OkStatus());
  }
  // False once an error is known.
  bool ok() const { return status_.ok(); }

 private:
  // Null after an error.
  virtual std::unique_ptr<Cursor> Open(absl::string_view statement,
                                       std::span<const SqlValue> arguments) = 0;
  virtual void Send(absl::string_view statement, std::span<const SqlValue> arguments) = 0;
  virtual void Await() {}

  static SqlValue ToValue(std::integral auto value) { return static_cast<int64_t>(value); }
  static SqlValue ToValue(double value) { return value; }
  static SqlValue ToValue(absl::string_view text) { return text; }
  static SqlValue ToValue(Binary bytes) { return bytes; }

  absl::Status status_;
};

}  // namespace learnd
