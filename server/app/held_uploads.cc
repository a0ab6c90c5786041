#include "server/app/held_uploads.h"

#include "server/runtime/clock.h"
#include "server/storage/blobs.h"

namespace learnd {

bool HeldUploads::Upload::Add(const Table& rows, absl::string_view stored_form) {
  // While its chunks are joined an upload is in memory twice, which for a large one would matter.
  constexpr size_t kLargest = 64 << 20;
  // A chunk also keeps the message that it came in, which is about as large as its stored form.
  const size_t bytes = std::max(rows.MemoryBytes(), stored_form.size());
  if (bytes_ + bytes > kLargest || owner_.bytes_ + bytes > owner_.max_bytes_) return false;
  bytes_ += bytes;
  owner_.bytes_ += bytes;
  record.bytes += stored_form.size();
  chunks_.push_back(rows);
  checksums_.push_back(Checksum(stored_form));
  return true;
}

std::optional<Table> HeldUploads::Upload::Take() {
  if (chunks_.empty()) return std::nullopt;
  Table chunk = std::move(chunks_.front());
  chunks_.pop_front();
  return chunk;
}

void HeldUploads::Put(std::unique_ptr<Upload> upload) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Upload>& place = waiting_[upload->record.name];
  place = std::move(upload);
}

std::unique_ptr<HeldUploads::Upload> HeldUploads::Claim(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto found = waiting_.extract(name);
  return found ? std::move(found.mapped()) : nullptr;
}

void HeldUploads::DropExpired() {
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [](const auto& entry) {
    return entry.second->record.created < UnixMicros() - kTemporaryMicros;
  });
}

}  // namespace learnd
