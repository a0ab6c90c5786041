#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Where a version came from. Its recipe is in the version itself.
struct Lineage {
  Settings facts;
  std::vector<Metric> metrics;
};

// Adds the facts that every version has: the seed, the build, and who made it.
std::string SaveLineage(Lineage lineage, const Recipe& recipe, const std::string& actor);
absl::StatusOr<Lineage> LoadLineage(absl::string_view bytes);

void SaveMetrics(std::span<const Metric> metrics, StateWriter state);
absl::StatusOr<std::vector<Metric>> LoadMetrics(const StateReader& state);

// A checksum as a fact.
std::string DigestText(int64_t checksum);

}  // namespace learnd
