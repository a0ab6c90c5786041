#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/data/table.h"

namespace learnd {

inline constexpr char kTargetRole[] = "target";
inline constexpr char kWeightRole[] = "weight";
inline constexpr char kSeedRole[] = "seed";

// What the user said about the columns of a table.
struct ColumnUse {
  std::map<std::string, std::string> roles;  // Role to column name.
  std::vector<std::string> ignored;
  std::map<std::string, ColumnType> types;  // Declared types, which no guess overrides.
};

struct Dataset {
  Table table;
  ColumnUse use;

  // The column that has `role`, or null.
  const Column* role(const std::string& role) const {
    const auto found = use.roles.find(role);
    return found == use.roles.end() ? nullptr : table.Find(found->second);
  }
};

}  // namespace learnd
