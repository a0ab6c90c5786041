#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "core/data/table.h"
#include "server/storage/dataset_records.h"

namespace learnd {

// Temporary data sets that wait in memory for their one use, which saves writing them to the store
// and reading them back. Thread-safe.
class HeldUploads {
 public:
  // Counts towards the limit for as long as it lives. Not thread-safe.
  class Upload {
   public:
    explicit Upload(HeldUploads& owner) : owner_(owner) {}
    Upload(const Upload&) = delete;
    Upload& operator=(const Upload&) = delete;
    ~Upload() { owner_.bytes_ -= bytes_; }

    // False, having done nothing, if there is no room. `stored_form` is `rows` serialized.
    bool Add(const Table& rows, absl::string_view stored_form);
    // Gives up the earliest chunk, if any is left.
    std::optional<Table> Take();
    // Of the chunks' stored forms.
    const std::vector<int64_t>& checksums() const { return checksums_; }

    DatasetRecord record;

   private:
    HeldUploads& owner_;
    std::deque<Table> chunks_;
    std::vector<int64_t> checksums_;
    size_t bytes_ = 0;
  };

  explicit HeldUploads(size_t max_bytes) : max_bytes_(max_bytes) {}

  void Put(std::unique_ptr<Upload> upload);
  // Null if there is none of that name.
  std::unique_ptr<Upload> Claim(const std::string& name);
  void DropExpired();

 private:
  const size_t max_bytes_;
  std::atomic<size_t> bytes_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Upload>> waiting_;
};

}  // namespace learnd
