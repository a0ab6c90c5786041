#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/storage/sql.h"

namespace learnd {

// Transactions on the store. One thread makes all writes, and commits those that are waiting
// together, so that they share one sync. Thread-safe.
class Database {
 public:
  using Work = std::function<absl::Status(Sql&)>;
  using Done = std::function<void(const absl::Status&)>;

  // When what is written will be read again.
  enum class Reuse : uint8_t { kSoon, kRarely };

  // Opens or creates the store in `folder`, which no other server may be using.
  // `on_commit` is told how many seconds each commit took.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& folder,
                                                        std::function<void(double)> on_commit);
  // Finishes the writes that were submitted.
  ~Database();

  // Runs `work` atomically: if it or its SQL fails, it changes nothing. Then calls `done`, with OK
  // only once the change is durable. Both run on the writing thread, in order of submission, and
  // must not wait for another write.
  void Submit(Work work, Done done, Reuse reuse = Reuse::kSoon);
  // Submit, and wait for the outcome.
  absl::Status Write(Work work);
  // Runs `work` on the calling thread, on one consistent state with every finished write in it.
  absl::Status Read(absl::FunctionRef<absl::Status(Sql&)> work);

  // Read and Write for work that returns a value or a StatusOr. Both give a StatusOr.
  template <class Query>
  auto ReadValue(const Query& query) {
    return WithValue(query, [this](const auto& work) { return Read(work); });
  }
  template <class Change>
  auto WriteValue(const Change& change) {
    return WithValue(change, [this](const auto& work) { return Write(work); });
  }

 private:
  struct Pending {
    Work work;
    Done done;
    Reuse reuse;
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

  Database() = default;
  void WriteUntilStopped();
  absl::Status Commit(std::vector<Pending>& group);
  void DropGrowthFromCache(bool drop);

  std::string path_;
  int lock_file_ = -1;
  int file_ = -1;  // Closing it would drop SQLite's locks, so it outlives the connections.
  int64_t file_size_ = 0;
  std::function<void(double)> on_commit_;
  std::unique_ptr<Sql> writer_;
  std::thread writing_thread_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Pending> waiting_;
  std::vector<std::unique_ptr<Sql>> idle_readers_;
  bool stopping_ = false;
};

}  // namespace learnd
