#pragma once

#include <random>
#include <string>

#include "absl/strings/str_format.h"

namespace learnd {

// A name that no other producer has, for rows that will not be sent again.
inline std::string NewProducer(absl::string_view kind) {
  std::random_device random;
  return absl::StrFormat("%s-%08x%08x%08x", kind, random(), random(), random());
}

}  // namespace learnd
