#pragma once

#include <cstdint>
#include <filesystem>
#include <map>

namespace learnd {

// Remembers, in a file, which live head was learning when the process crashed, so that one bad log
// cannot keep the server down. Being killed is not a crash. One may exist at a time.
class CrashRecord {
 public:
  // Reads `file`, and handles the signals of a crash from now on.
  explicit CrashRecord(const std::filesystem::path& file);
  // A clean stop clears the record, so the next start tries every log again.
  ~CrashRecord();
  CrashRecord(const CrashRecord&) = delete;

  int CrashesOf(int64_t head) const { return crashes_.contains(head) ? crashes_.at(head) : 0; }

  // While one lives, a crash on its thread is counted against `head`.
  class Scope {
   public:
    explicit Scope(int64_t head);
    ~Scope();
  };

 private:
  std::filesystem::path file_;
  std::map<int64_t, int> crashes_;
};

}  // namespace learnd
