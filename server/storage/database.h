#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/storage/engines.h"

namespace learnd {

// One server's transactions on the store. One thread makes all writes, and commits those that are
// waiting together, so that they share one sync. Lost connections are made again. Thread-safe.
class Database {
 public:
  using Work = std::function<absl::Status(Sql&)>;
  using Done = std::function<void(const absl::Status&)>;

  // Opens or creates the store, and brings its tables up to date. UNAVAILABLE if trying again may
  // help. `on_commit` is told how many seconds each commit took.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const StoreLocation& location,
                                                        std::function<void(double)> on_commit);
  // Finishes the writes that were submitted.
  ~Database();

  // Whether other servers may be using the store.
  bool shared() const { return location_.shared(); }
  // Marks what is this server's in the store. It is new at every start.
  int64_t server_id() const { return server_id_; }
  // False from a failed attempt to connect until one succeeds.
  bool reachable() const;

  // Runs `work` atomically: if it or its SQL fails, it changes nothing. Then calls `done`, with OK
  // only once the change is durable. After UNAVAILABLE the change may yet have been made, if the
  // connection broke during the commit. Both run on the writing thread, in order of submission,
  // and must not wait for another write.
  void Submit(Work work, Done done, WriteScope scope = WriteScope::WholeStore());
  // Submit, and wait for the outcome.
  absl::Status Write(Work work, WriteScope scope = WriteScope::WholeStore());
  // For tidying up, by a change that is safe to repeat: while the store is unavailable, it is
  // tried again ahead of each later write.
  void Eventually(std::function<void(Sql&)> change, WriteScope scope = WriteScope::WholeStore());
  // Runs `work` on the calling thread, on one consistent state with every finished write in it.
  absl::Status Read(absl::FunctionRef<absl::Status(Sql&)> work);

  // Read and Write for work that returns a value or a StatusOr. Both give a StatusOr.
  template <class Query>
  auto ReadValue(const Query& query) {
    return WithValue(query, [this](const auto& work) { return Read(work); });
  }
  template <class Change>
  auto WriteValue(const Change& change, WriteScope scope = WriteScope::WholeStore()) {
    return WithValue(change, [&](const auto& work) { return Write(work, scope); });
  }

 private:
  struct Pending {
    Work work;
    Done done;  // Null for a change that is tried until it is made.
    WriteScope scope;
    absl::Status status;
  };

  template <class T>
  static absl::StatusOr<T> Fallible(T);
  template <class T>
  static absl::StatusOr<T> Fallible(absl::StatusOr<T>);

  template <class Body, class Runner>
  static auto WithValue(const Body& body, const Runner& run) {
    decltype(Fallible(body(std::declval<Sql&>()))) result;
    const absl::Status status = run([&](Sql& sql) { return (result = body(sql)).status(); });
    if (!status.ok()) result = status;
    return result;
  }

  Database(StoreLocation location, std::function<void(double)> on_commit);
  absl::Status Reconnect(std::unique_ptr<Sql>& sql, StoreRole role);
  // Empty once stopped.
  std::vector<Pending> NextGroup(std::vector<Pending> postponed);
  void WriteUntilStopped();
  absl::Status Commit(std::vector<Pending>& group);

  const StoreLocation location_;
  const int64_t server_id_;
  const std::function<void(double)> on_commit_;
  std::unique_ptr<Sql> writer_;
  std::thread writing_thread_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Pending> waiting_;
  bool stopping_ = false;
  std::condition_variable reader_returned_;
  std::vector<std::unique_ptr<Sql>> idle_readers_;
  size_t busy_readers_ = 0;
  absl::Status outage_;
  int connecting_ = 0;
};

}  // namespace learnd
