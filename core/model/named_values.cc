#include "core/model/named_values.h"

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
  return Object(names, values, Choose(names, values));
}

std::vector<size_t> NamedValueLists::Choose(std::span<const std::string> names,
                                            std::span<const double> sizes) {
  std::vector<size_t> order;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty() && std::isfinite(sizes[i])) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](size_t i) { return -std::abs(sizes[i]); });
  size_t kept = 0;
  for (size_t bytes = 0; kept < order.size(); ++kept) {
    const Json name = names[order[kept]];
    bytes += name.dump(-1, ' ', false, Json::error_handler_t::replace).size() + kBytesBesideName;
    if (bytes > bytes_in_list_) break;
  }
  left_out_ += order.size() - kept;
  order.resize(kept);
  std::ranges::sort(order);
  return order;
}

Json NamedValueLists::Object(std::span<const std::string> names, std::span<const double> values,
                             std::span<const size_t> chosen) {
  Json::object_t list;  // Appended to directly, because inserting searches every earlier name.
  list.reserve(chosen.size());
  for (const size_t i : chosen) list.emplace_back(names[i], values[i]);
  return list;
}

void NamedValueLists::NoteLeftOut(Json& description) const {
  if (left_out_ > 0) description["omitted_terms"] = left_out_;
}

}  // namespace learnd
