#pragma once

#include <string>
#include <vector>

#include "core/data/builders.h"
#include "core/data/dataset.h"

namespace learnd {

inline Column NumberColumn(std::vector<double> values) {
  return Column::Numbers(Buffer<double>(std::move(values)));
}

inline Column Labels(const std::vector<std::string>& cells) {
  CategoryBuilder builder;
  for (const std::string& cell : cells) builder.Add(cell);
  return std::move(builder).Finish();
}

// `table` with `column` in place of the one called `name`, or at the end if there is none.
inline Table WithColumn(const Table& table, const std::string& name, const Column& column) {
  std::vector<NamedColumn> columns(table.columns().begin(), table.columns().end());
  if (table.Find(name) == nullptr) columns.push_back({name, column});
  for (NamedColumn& named : columns) {
    if (named.name == name) named.column = column;
  }
  return Table(std::move(columns));
}

inline Dataset WithTarget(Table table, const std::string& target) {
  return {std::move(table), {.roles = {{kTargetRole, target}}}};
}

}  // namespace learnd
