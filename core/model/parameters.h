#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/data/status.h"

namespace learnd {

// The one declaration of a parameter. Parsing, validation and the reference come from it.
struct ParameterSpec {
  enum class Type : uint8_t { kReal, kInteger, kFlag, kChoice, kText };

  std::string name;
  Type type = Type::kReal;
  // A real or integer whose default is "auto" also accepts that word.
  std::string default_value;
  std::string help;
  double min = 0;  // Inclusive, for reals and integers, which must also be finite.
  double max = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices;
  bool names_model = false;  // Text that is empty, or for FitContext::StoredModel.
};

// "real", "integer", "flag", "choice" or "text".
absl::string_view TypeName(ParameterSpec::Type type);
// What the parameter accepts, such as "0 to 1" or "sgd, ftrl". Empty for free text.
std::string AllowedValues(const ParameterSpec& spec);

using Settings = std::map<std::string, std::string>;

// A valid value for every declared parameter. Reading an undeclared name, or "auto" as a number,
// is a broken invariant.
class Parameters {
 public:
  // Applies defaults. An unknown name or a value out of range is an error.
  static absl::StatusOr<Parameters> Resolve(std::span<const ParameterSpec> specs,
                                            const Settings& given);

  bool Has(const std::string& name) const { return values_.contains(name); }
  bool IsAuto(const std::string& name) const { return Text(name) == "auto"; }
  double Real(const std::string& name) const;
  int64_t Integer(const std::string& name) const;
  bool Flag(const std::string& name) const { return Text(name) == "true"; }
  const std::string& Text(const std::string& name) const;
  // A text parameter split at commas, each item trimmed.
  std::vector<std::string> List(const std::string& name) const;
  // A text parameter such as "spam:5,ham:1". The numbers must be finite and not negative.
  absl::StatusOr<std::map<std::string, double>> NamedNumbers(const std::string& name) const;

  // Canonical spellings: equal values have equal text.
  const Settings& settings() const { return values_; }

 private:
  Settings values_;
};

}  // namespace learnd
