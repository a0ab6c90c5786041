#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

namespace learnd {

// A share of an alias's calls that goes to another version.
struct SplitRecord {
  struct Losses {
    uint64_t pairs = 0;
    double incumbent = 0;
    double candidate = 0;
    double squared_differences = 0;
  };

  int64_t id = 0;  // New whenever the split is set.
  std::string alias;
  uint32_t incumbent = 0;
  uint32_t candidate = 0;
  double percent = 0;
  bool shadow = false;  // The candidate's answers are scored, but not served.
  Losses losses;        // On the rows that both predicted and that were labelled later.
};

// In order of alias.
std::vector<SplitRecord> ListSplits(Sql& sql, int64_t model);
std::optional<SplitRecord> FindSplit(Sql& sql, int64_t model, const std::string& alias);
// Replaces the alias's split, keeping its losses if it has the same candidate.
void PutSplit(Sql& sql, int64_t model, SplitRecord split);
void DeleteSplit(Sql& sql, int64_t model, const std::string& alias);
// To each split between these two versions.
void AddSplitLosses(Sql& sql, int64_t model, uint32_t incumbent, uint32_t candidate,
                    const SplitRecord::Losses& losses);

}  // namespace learnd
