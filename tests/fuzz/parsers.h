#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace learnd {

// Something that reads bytes from outside.
struct Parser {
  std::string name;
  // Reads `bytes`, and uses what it has read. An error is a refusal, which is no fault.
  absl::Status (*read)(const std::string& bytes);
  std::vector<std::string> (*examples)();
};

const std::vector<Parser>& AllParsers();

}  // namespace learnd
