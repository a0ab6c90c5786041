#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace learnd::client {

// A file that takes its name only when it is whole and on disk. Until Commit, whatever has that
// name is untouched. Standard output ("-"), pipes and devices are written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const std::string& path() const { return path_; }

  absl::Status Open();
  absl::Status Write(absl::string_view bytes) const;
  absl::Status Commit();

 private:
  absl::Status Failure() const;

  std::string path_;
  std::string destination_;  // `path_` with links followed.
  std::string temporary_;
  int descriptor_ = -1;
};

}  // namespace learnd::client
