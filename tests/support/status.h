#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "core/data/status.h"

namespace learnd {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <class T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value of `result`. An error fails the test, which GoogleTest reports with this message.
template <class T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// For EXPECT_TRUE: `result` is an error with `code` whose message contains `words`.
template <class Result>
testing::AssertionResult Fails(const Result& result, absl::StatusCode code,
                               const std::string& words) {
  const absl::Status& status = StatusOf(result);
  if (status.code() == code && status.message().find(words) != absl::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status;
}
template <class Result>
testing::AssertionResult IsInvalid(const Result& result, const std::string& words) {
  return Fails(result, absl::StatusCode::kInvalidArgument, words);
}

}  // namespace learnd
