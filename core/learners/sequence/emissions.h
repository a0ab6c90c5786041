#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/math/random.h"
#include "core/model/catalog.h"

namespace learnd {

// One column of observations, as an Emission has read it.
struct Observations {
  std::vector<int32_t> symbols;      // kMissingCode where missing.
  std::vector<double> unknown_logs;  // A row for each symbol from the vocabulary's size on.
  std::vector<double> numbers;
};

// How the states of a hidden Markov model produce one column. Tables are as Trellis has them. A
// missing observation says nothing.
class Emission {
 public:
  // For a column of categories or of numbers. Every state has the distribution of the whole column.
  static absl::StatusOr<std::unique_ptr<Emission>> Of(const Column& items, size_t states);
  static absl::StatusOr<std::unique_ptr<Emission>> Load(const StateReader& state, ColumnType type,
                                                        size_t states, const Catalog& catalog);
  virtual ~Emission() = default;

  // A copy whose states differ at random, for Baum-Welch to start from.
  virtual std::unique_ptr<Emission> Scatter(const Observations& all, Random& random) const = 0;
  virtual absl::StatusOr<Observations> Read(const Column& items, PredictContext& context) const = 0;
  // Adds to `table` the logarithms of the emissions from observation `first` on.
  virtual void AddLogs(const Observations& all, size_t first, std::span<double> table) const = 0;

  // The size of the sums that Tally adds to, given a table of the states' probabilities.
  virtual size_t Sums() const = 0;
  virtual void Tally(const Observations& all, size_t first, std::span<const double> table,
                     double* sums) const = 0;
  // Takes the distributions under which the tallied observations are likeliest.
  virtual void Estimate(const double* sums) = 0;
  // The same where the states were known, making room for what training did not show.
  virtual absl::Status EstimateFromLabels(const double* sums, const Catalog& /*catalog*/,
                                          FitContext& /*context*/) {
    Estimate(sums);
    return absl::OkStatus();
  }

  virtual Column Sample(std::span<const int32_t> states, Random& random) const = 0;
  virtual Json Describe(size_t state) const = 0;
  virtual void Save(StateWriter state) const = 0;
  virtual size_t MemoryBytes() const = 0;
};

}  // namespace learnd
