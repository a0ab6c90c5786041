#include "server/models/lineage.h"

#include "core/math/kernels/cpu_level.h"
#include "server/runtime/version.h"

namespace learnd {

std::string SaveLineage(Lineage lineage, const Recipe& recipe, const std::string& actor) {
  lineage.facts["build"] = absl::StrCat("learnd ", BuildVersion(), " at ", kernels::CpuLevel());
  if (recipe.parameters.contains("seed")) lineage.facts["seed"] = recipe.parameters.at("seed");
  if (!actor.empty()) lineage.facts["by"] = actor;
  std::vector<std::string> names;
  std::vector<double> values;
  for (const auto& [name, value] : lineage.metrics) {
    names.push_back(name);
    values.push_back(value);
  }
  StateWriter state;
  SaveSettings(lineage.facts, state.Child("facts"));
  state.Texts("metrics", names);
  state.Array("values", values);
  return std::move(state).Finish();
}

absl::StatusOr<Lineage> LoadLineage(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(bytes));
  Lineage lineage;
  ASSIGN_OR_RETURN(lineage.facts, LoadSettings(state.Child("facts")));
  ASSIGN_OR_RETURN(const auto names, state.Texts("metrics"));
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("values", names.size()));
  for (size_t i = 0; i < names.size(); ++i) lineage.metrics.push_back({names[i], values[i]});
  return lineage;
}

std::string DigestText(int64_t checksum) {
  return absl::StrCat("xxh3:", absl::Hex(checksum, absl::kZeroPad16));
}

}  // namespace learnd
