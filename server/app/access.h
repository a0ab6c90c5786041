#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Who may do what. Every protocol asks here, and decides nothing itself.

namespace learnd {

// What a call needs of its caller.
enum class Need : uint8_t {
  kNothing,  // For health checks alone.
  kAnyRight,
  kPredict,
  kUpdate,
  kTrain,
  kAdmin,
  kWholeServer,  // Admin, and no limit on names: for a call that is not about one name.
};

// What a token allows.
struct Grant {
  std::string name;
  std::vector<Need> rights;  // Of kPredict, kUpdate, kTrain and kAdmin, which includes the others.
  // The models and data sets that it may touch: names, or their beginnings followed by "*". Empty
  // means all.
  std::vector<std::string> patterns;

  bool operator==(const Grant&) const = default;
};

// One who has been admitted to a call. Thread-safe.
class Caller {
 public:
  explicit Caller(Grant grant) : grant_(std::move(grant)) {}

  // Of its token; empty if the server needs none.
  const std::string& name() const { return grant_.name; }
  absl::Status Check(Need need) const;
  bool limited() const { return !grant_.patterns.empty(); }
  bool Sees(absl::string_view name) const;
  // `ref` is "name", "name@3" or "name@alias". The answer does not depend on what exists.
  absl::Status CheckModel(absl::string_view ref) const;
  // A temporary upload belongs to whoever knows its random name.
  absl::Status CheckDataset(absl::string_view name) const;
  // For calls that go on: an error once the token has been revoked or its grant changed.
  absl::Status CheckStillValid() const;

 private:
  friend class TokenAccess;

  absl::Status CheckSees(absl::string_view kind, absl::string_view name) const;

  const Grant grant_;
  std::atomic<bool> revoked_ = false;
};

// Thread-safe.
class Access {
 public:
  // With no `token_file`, everybody may do everything. The file is read again every second.
  static absl::StatusOr<std::unique_ptr<Access>> Open(const std::string& token_file);
  virtual ~Access() = default;

  virtual bool needs_tokens() const = 0;
  // The caller whose Authorization header is `authorization`, valid for the life of this object;
  // or UNAUTHENTICATED, or PERMISSION_DENIED if it lacks `need`. Never waits for the disk.
  virtual absl::StatusOr<const Caller*> Admit(absl::string_view authorization, Need need) const = 0;
};

}  // namespace learnd
