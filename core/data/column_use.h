#pragma once

#include "core/data/dataset.h"

namespace learnd {

// `base`, but for what `over` says otherwise.
inline ColumnUse Overlaid(ColumnUse base, const ColumnUse& over) {
  for (const auto& [role, name] : over.roles) base.roles[role] = name;
  for (const auto& [name, type] : over.types) base.types[name] = type;
  base.ignored.insert(base.ignored.end(), over.ignored.begin(), over.ignored.end());
  return base;
}

}  // namespace learnd
