#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "core/data/status.h"

namespace learnd {

// The element types of saved arrays.
template <class T>
concept StateElement =
    std::same_as<T, uint8_t> || std::same_as<T, int32_t> || std::same_as<T, uint32_t> ||
    std::same_as<T, uint64_t> || std::same_as<T, float> || std::same_as<T, double>;

// Collects named, typed arrays. The bytes depend only on the calls made and their order.
// A writer and its children share one output; names are unique within each.
class StateWriter {
 public:
  StateWriter();

  template <StateElement T>
  void Array(absl::string_view name, std::span<const T> values);
  template <std::ranges::contiguous_range Values>
  void Array(absl::string_view name, const Values& values) {
    using T = std::ranges::range_value_t<Values>;
    Array<T>(name, std::span<const T>(values));
  }
  template <StateElement T>
  void Scalar(absl::string_view name, T value) {
    Array<T>(name, std::span<const T>(&value, 1));
  }
  void Text(absl::string_view name, absl::string_view text);
  void Texts(absl::string_view name, std::span<const std::string> texts);
  // A writer for a part, whose names cannot clash with this one's.
  StateWriter Child(absl::string_view name) const;

  // Everything written, with a format version and a checksum.
  std::string Finish() &&;

 private:
  std::shared_ptr<std::string> bytes_;
  std::string prefix_;
};

// Whether `bytes` begin as what a StateWriter writes does.
bool IsState(absl::string_view bytes);

// Reads what a StateWriter wrote. An absent name, another type or another length is a DATA_LOSS
// error. State may come from an imported file, so a loader also checks every size and index that
// it relies on, and allocates no more than the arrays it has read justify.
class StateReader {
 public:
  // `bytes` must outlive the reader and its children.
  static absl::StatusOr<StateReader> Open(absl::string_view bytes);

  template <StateElement T>
  absl::StatusOr<std::vector<T>> Array(absl::string_view name,
                                       std::optional<size_t> size = std::nullopt) const;
  template <StateElement T>
  absl::StatusOr<T> Scalar(absl::string_view name) const {
    ASSIGN_OR_RETURN(const std::vector<T> values, Array<T>(name, 1));
    return values[0];
  }
  absl::StatusOr<std::string> Text(absl::string_view name) const;
  absl::StatusOr<std::vector<std::string>> Texts(absl::string_view name,
                                                 std::optional<size_t> size = std::nullopt) const;
  StateReader Child(absl::string_view name) const;

  // Fails unless the uint32 scalar `name` is `supported`. For versions of update rules and of
  // feature extraction, which change apart from the format's.
  absl::Status RequireVersion(absl::string_view name, uint32_t supported) const;
  // The error for state that is well formed but impossible.
  absl::Status Damaged(absl::string_view problem) const;

 private:
  struct Entry {
    uint8_t type;
    absl::string_view bytes;
  };
  StateReader() = default;
  absl::StatusOr<absl::string_view> Find(absl::string_view name, uint8_t type) const;

  std::shared_ptr<const std::map<std::string, Entry>> entries_;
  std::string prefix_;
  int depth_ = 0;
};

}  // namespace learnd
