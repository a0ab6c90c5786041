#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "client/types.h"

// A description that has the "nodes" and "rules" of a tree, for people and for Graphviz.

namespace learnd::client {

// Removes the tree from `description` and returns it as if-then rules, or nothing if there is none.
std::string TakeTreeAsRules(nlohmann::ordered_json& description);

// The tree in the DOT language. A model that is not one tree is an error.
absl::StatusOr<std::string> ToGraphviz(const Description& description);

}  // namespace learnd::client
