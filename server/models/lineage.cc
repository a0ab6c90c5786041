#include "server/models/lineage.h"

#include "core/math/kernels/cpu_level.h"
#include "server/runtime/version.h"

namespace learnd {

std::string SaveLineage(Lineage lineage, const Recipe& recipe, const std::string& actor) {
  lineage.facts["build"] = absl::StrCat("learnd ", BuildVersion(), " at ", kernels::CpuLevel());
  if (recipe.parameters.contains("seed")) lineage.facts["seed"] = recipe.parameters.at("seed");
  if (!actor.empty()) lineage.facts["by"] = actor;
  StateWriter state;
  SaveSettings(lineage.facts, state.Child("facts"));
  SaveMetrics(lineage.metrics, state.Child("metrics"));
  return std::move(state).Finish();
}

absl::StatusOr<Lineage> LoadLineage(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(bytes));
  Lineage lineage;
  ASSIGN_OR_RETURN(lineage.facts, LoadSettings(state.Child("facts")));
  ASSIGN_OR_RETURN(lineage.metrics, LoadMetrics(state.Child("metrics")));
  return lineage;
}

void SaveMetrics(std::span<const Metric> metrics, StateWriter state) {
  std::vector<std::string> names;
  std::vector<double> values;
  for (const auto& [name, value] : metrics) {
    names.push_back(name);
    values.push_back(value);
  }
  state.Texts("names", names);
  state.Array("values", values);
}

absl::StatusOr<std::vector<Metric>> LoadMetrics(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto names, state.Texts("names"));
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("values", names.size()));
  std::vector<Metric> metrics(names.size());
  for (size_t i = 0; i < names.size(); ++i) metrics[i] = {names[i], values[i]};
  return metrics;
}

std::string DigestText(int64_t checksum) {
  return absl::StrCat("xxh3:", absl::Hex(checksum, absl::kZeroPad16));
}

}  // namespace learnd
