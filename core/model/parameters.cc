#include "core/model/parameters.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/data/convert.h"

namespace learnd {
namespace {

using Type = ParameterSpec::Type;

std::optional<std::string> CanonicalNumber(const ParameterSpec& spec, const std::string& text) {
  if (text == "auto" && spec.default_value == "auto") return text;
  const std::optional<double> value = ParseNumber(text);
  if (!value || !std::isfinite(*value) || *value < spec.min || *value > spec.max) return {};
  constexpr double kLargestExactInteger = 0x1p53;
  if (spec.type == Type::kInteger &&
      (*value != std::trunc(*value) || std::abs(*value) > kLargestExactInteger)) {
    return {};
  }
  return FormatNumber(*value);
}

std::optional<std::string> Canonical(const ParameterSpec& spec, const std::string& text) {
  switch (spec.type) {
    case Type::kReal:
    case Type::kInteger:
      return CanonicalNumber(spec, text);
    case Type::kFlag:
      if (bool flag = false; absl::SimpleAtob(text, &flag)) return flag ? "true" : "false";
      return {};
    case Type::kChoice:
      if (!std::ranges::contains(spec.choices, text)) return {};
      break;
    case Type::kText:
      break;
  }
  return text;
}

}  // namespace

absl::string_view TypeName(Type type) {
  constexpr const char* kNames[] = {"real", "integer", "flag", "choice", "text"};
  return kNames[static_cast<size_t>(type)];
}

std::string AllowedValues(const ParameterSpec& spec) {
  if (spec.type == Type::kText) return "";
  if (spec.type == Type::kFlag) return "true, false";
  if (spec.type == Type::kChoice) return absl::StrJoin(spec.choices, ", ");
  return absl::StrCat(FormatNumber(spec.min),
                      std::isinf(spec.max) ? " or more" : " to " + FormatNumber(spec.max),
                      spec.default_value == "auto" ? ", auto" : "");
}

absl::StatusOr<Parameters> Parameters::Resolve(std::span<const ParameterSpec> specs,
                                               const Settings& given) {
  Parameters parameters;
  std::vector<absl::string_view> names;
  for (const ParameterSpec& spec : specs) {
    const auto found = given.find(spec.name);
    const std::string& text = found == given.end() ? spec.default_value : found->second;
    std::optional<std::string> value = Canonical(spec, text);
    if (!value) {
      return Invalid("parameter ", Quoted(spec.name), " cannot be ", Quoted(text), "; it takes ",
                     spec.type == Type::kInteger ? "whole numbers, " : "", AllowedValues(spec));
    }
    parameters.values_[spec.name] = *std::move(value);
    names.push_back(spec.name);
  }
  for (const auto& [name, text] : given) {
    if (!parameters.Has(name)) {
      return Invalid("there is no parameter ", Quoted(name), "; the parameters are ",
                     QuotedList(names, names.size()));
    }
  }
  return parameters;
}

const std::string& Parameters::Text(const std::string& name) const {
  LEARND_CHECK(Has(name));
  return values_.at(name);
}

double Parameters::Real(const std::string& name) const {
  const std::optional<double> value = ParseNumber(Text(name));
  LEARND_CHECK(value.has_value());
  return *value;
}

int64_t Parameters::Integer(const std::string& name) const {
  return static_cast<int64_t>(Real(name));
}

std::vector<std::string> Parameters::List(const std::string& name) const {
  std::vector<std::string> items = absl::StrSplit(Text(name), ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::StatusOr<std::map<std::string, double>> Parameters::NamedNumbers(
    const std::string& name) const {
  std::map<std::string, double> numbers;
  for (const absl::string_view item : List(name)) {
    const size_t colon = item.rfind(':');
    const std::optional<double> value =
        ParseNumber(absl::StripAsciiWhitespace(item.substr(colon + 1)));
    if (colon == absl::string_view::npos || !value || !std::isfinite(*value) || *value < 0 ||
        !numbers.emplace(absl::StripAsciiWhitespace(item.substr(0, colon)), *value).second) {
      return Invalid("parameter ", Quoted(name), " cannot have ", Quoted(item),
                     "; it takes NAME:NUMBER pairs, each name once and no number below 0");
    }
  }
  return numbers;
}

}  // namespace learnd
