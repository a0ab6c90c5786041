#include "server/runtime/private_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "core/data/status.h"

namespace learnd {
namespace {

absl::Status FileError(absl::string_view verb, const std::string& path) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot ", verb, " ", path, ": ", std::generic_category().message(errno)));
}

absl::StatusOr<std::string> LockAndRead(int file, int lock, const std::string& path) {
  if (flock(file, lock) != 0) return FileError("lock", path);
  std::string content;
  char block[4096];
  while (const ssize_t count = read(file, block, sizeof(block))) {
    if (count < 0) return FileError("read", path);
    content.append(block, count);
  }
  return content;
}

}  // namespace

absl::StatusOr<std::string> ReadPrivateFile(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return FileError("read", path);
  const absl::Cleanup closer = [file] { close(file); };
  return LockAndRead(file, LOCK_SH, path);
}

absl::Status EditPrivateFile(const std::string& path,
                             absl::FunctionRef<absl::Status(std::string&)> edit) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return FileError("write", path);
  const absl::Cleanup closer = [file] { close(file); };
  ASSIGN_OR_RETURN(std::string content, LockAndRead(file, LOCK_EX, path));
  RETURN_IF_ERROR(edit(content));
  const auto size = static_cast<off_t>(content.size());
  // The space is claimed first, so that a full disk leaves the old content.
  if (size > 0) errno = posix_fallocate(file, 0, size);
  if ((size > 0 && errno != 0) || pwrite(file, content.data(), content.size(), 0) != size ||
      ftruncate(file, size) != 0 || fsync(file) != 0) {
    return FileError("write", path);
  }
  return absl::OkStatus();
}

absl::Status WritePrivateFile(const std::string& path, const std::string& content) {
  return EditPrivateFile(path, [&](std::string& stored) {
    stored = content;
    return absl::OkStatus();
  });
}

}  // namespace learnd
