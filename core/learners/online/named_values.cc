#include "core/learners/online/named_values.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace learnd {
namespace {

// A third of the limit, which leaves room for labels.
constexpr size_t kBytesInAllLists = 1 << 20;
constexpr size_t kBytesBesideName = 32;

}  // namespace

NamedValueLists::NamedValueLists(size_t lists)
    : bytes_in_list_(kBytesInAllLists / std::max<size_t>(lists, 1)) {}

Json NamedValueLists::Make(std::span<const std::string> names, std::span<const double> values) {
  std::vector<size_t> order;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty() && std::isfinite(values[i])) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](size_t i) { return -std::abs(values[i]); });
  size_t kept = 0;
  for (size_t bytes = 0; kept < order.size(); ++kept) {
    const Json name = names[order[kept]];
    bytes += name.dump(-1, ' ', false, Json::error_handler_t::replace).size() + kBytesBesideName;
    if (bytes > bytes_in_list_) break;
  }
  left_out_ += order.size() - kept;
  order.resize(kept);
  std::ranges::sort(order);
  Json::object_t list;  // Appended to directly, because inserting searches every earlier name.
  list.reserve(kept);
  for (const size_t i : order) list.emplace_back(names[i], values[i]);
  return list;
}

void NamedValueLists::NoteLeftOut(Json& description) const {
  if (left_out_ > 0) description["omitted_terms"] = left_out_;
}

}  // namespace learnd
