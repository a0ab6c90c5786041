#pragma once

#include <deque>
#include <future>
#include <string>

#include "server/storage/database.h"

// Large values, written as checksummed chunks in many small transactions so that they do not hold
// up the update log. A blob exists once the transaction that refers to it has called Keep.

namespace learnd {

inline constexpr size_t kChunkBytes = 1 << 20;

int64_t Checksum(absl::string_view bytes);

class BlobWriter {
 public:
  static absl::StatusOr<std::unique_ptr<BlobWriter>> Start(Database& database);
  // Start, Append `bytes` in chunks, and Flush. A few bytes are left for Keep to write, which
  // saves two commits.
  static absl::StatusOr<std::unique_ptr<BlobWriter>> Of(Database& database,
                                                        absl::string_view bytes);
  // Discards the blob unless Keep was committed.
  ~BlobWriter();

  // Waits only when a few chunks are already on their way.
  absl::Status Append(std::string chunk);
  absl::Status Flush() { return WaitUntilPending(0); }
  // After a successful Flush. Returns the blob's id.
  int64_t Keep(Sql& sql) const;

 private:
  BlobWriter(Database& database, int64_t id) : database_(database), id_(id) {}
  absl::Status WaitUntilPending(size_t most);

  Database& database_;
  const int64_t id_;  // 0 if Keep is to write `unwritten_`.
  std::string unwritten_;
  int64_t chunks_ = 0;
  int64_t bytes_ = 0;
  std::deque<std::future<absl::Status>> pending_;
  absl::Status status_;
};

// Calls `visit` with the chunk `number` of a blob. False, without a call, past the last chunk.
// NOT_FOUND if the blob has been discarded.
absl::StatusOr<bool> ReadChunk(Database& database, int64_t blob, int64_t number,
                               absl::FunctionRef<absl::Status(absl::string_view)> visit);
// Of a blob's chunks, in order.
std::vector<int64_t> ListChecksums(Sql& sql, int64_t blob);
absl::StatusOr<std::string> ReadBlob(Database& database, int64_t blob);

// Leaves the chunks for SweepBlobs.
void DiscardBlob(Sql& sql, int64_t blob);
// Makes a transient blob a kept one. Fails the transaction if it has been discarded.
void KeepBlob(Sql& sql, int64_t blob);
// Makes a kept blob one that does not outlive `server`.
void MarkBlobTransient(Sql& sql, int64_t blob, int64_t server);
// Discards one of this server's blobs, without waiting, if it is still transient.
void AbandonBlob(Database& database, int64_t blob);
// Deletes a few chunks of discarded blobs. False if there was nothing to do.
bool SweepBlobs(Sql& sql);

}  // namespace learnd
