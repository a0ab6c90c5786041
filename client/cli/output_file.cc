#include "client/cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"

namespace learnd::client {

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status OutputFile::Failure() const {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path_));
}

absl::Status OutputFile::Open() {
  struct stat old = {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (path_ == "-" || (exists && !S_ISREG(old.st_mode))) {
    descriptor_ = path_ == "-" ? dup(STDOUT_FILENO) : open(path_.c_str(), O_WRONLY);
    if (descriptor_ < 0) return Failure();
    if (isatty(descriptor_) == 0) return absl::OkStatus();
    return absl::InvalidArgumentError("this is binary data, not for a terminal; name a file");
  }
  std::error_code unresolved;
  destination_ = exists ? std::filesystem::canonical(path_, unresolved).string() : path_;
  const std::string temporary = absl::StrCat(destination_, ".partial-", std::random_device()());
  descriptor_ =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL, exists ? old.st_mode & 0777 : 0666);
  if (descriptor_ < 0) return Failure();
  temporary_ = temporary;
  OnInterrupt("interrupted", temporary_);
  return absl::OkStatus();
}

absl::Status OutputFile::Write(absl::string_view bytes) const {
  return WriteAll(descriptor_, bytes, path_);
}

absl::Status OutputFile::Commit() {
  if (temporary_.empty()) return absl::OkStatus();
  if (fsync(descriptor_) != 0 || rename(temporary_.c_str(), destination_.c_str()) != 0) {
    return Failure();
  }
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace learnd::client
