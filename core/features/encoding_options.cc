#include "core/features/encoding_options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace learnd {

ParameterSpec ScaleParameter(std::string help) {
  return {.name = "scale",
          .type = ParameterSpec::Type::kChoice,
          .default_value = "auto",
          .help = std::move(help),
          .choices = {"auto", "none", "standard", "range"}};
}

ParameterSpec DegreeParameter() {
  return {.name = "degree",
          .type = ParameterSpec::Type::kInteger,
          .default_value = "1",
          .help = "Adds the powers and products of the numbers, up to this degree.",
          .min = 1,
          .max = kMaxDegree};
}

std::vector<ParameterSpec> EncodingParameters() {
  using Type = ParameterSpec::Type;
  return {
      ScaleParameter("How numbers are scaled: standard is (x - mean) / deviation and range is "
                     "(x - mean) / (max - min). auto is standard, but a vector of bytes, such as "
                     "pixels, shares one range and sparse values are divided by their largest."),
      DegreeParameter(),
      {.name = "ordinal",
       .type = Type::kText,
       .help = "Columns to encode by rank, each with its levels from lowest to highest, as "
               "in size:small<medium<large,grade:c<b<a."}};
}

absl::StatusOr<EncodingOptions> EncodingOptions::Parse(const Parameters& parameters) {
  EncodingOptions options;
  const std::string& scale = parameters.Text("scale");
  if (scale == "none") options.scale = Scale::kNone;
  if (scale == "standard") options.scale = Scale::kStandard;
  if (scale == "range") options.scale = Scale::kRange;
  options.centre = options.centre_factors = options.scale != Scale::kNone;
  options.degree = parameters.Integer("degree");
  for (const absl::string_view item : parameters.List("ordinal")) {
    const size_t colon = item.find(':');
    std::vector<std::string> levels = absl::StrSplit(item.substr(colon + 1), '<');
    for (std::string& level : levels) absl::StripAsciiWhitespace(&level);
    std::vector<std::string> sorted = levels;
    std::ranges::sort(sorted);
    if (colon == absl::string_view::npos || sorted.size() < 2 || sorted[0].empty() ||
        std::ranges::adjacent_find(sorted) != sorted.end()) {
      return Invalid("parameter \"ordinal\": ", Quoted(item), " is not a column and its distinct ",
                     "levels, as in size:small<medium<large");
    }
    const std::string column(absl::StripAsciiWhitespace(item.substr(0, colon)));
    if (!options.ordinals.emplace(column, std::move(levels)).second) {
      return Invalid("parameter \"ordinal\" names column ", Quoted(column), " twice");
    }
  }
  return options;
}

absl::Status EncodingOptions::RetypeOrdinals(Signature& signature) const {
  for (const auto& [column, levels] : ordinals) {
    const auto field = std::ranges::find(signature.inputs, column, &Field::name);
    if (field == signature.inputs.end()) {
      return Invalid("parameter \"ordinal\" names column ", Quoted(column),
                     ", which is not one of the inputs");
    }
    *field = {column, ColumnType::kCategory};
  }
  return absl::OkStatus();
}

}  // namespace learnd
