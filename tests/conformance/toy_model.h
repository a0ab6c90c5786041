#pragma once

#include <map>
#include <string>

#include "core/model/catalog.h"
#include "tests/conformance/problems.h"

namespace learnd {

// Running means by name: all that a toy model knows.
class Means {
 public:
  void Add(const std::string& name, double value) {
    auto& [count, mean] = entries_[name];
    mean += (value - mean) / ++count;
  }
  double Get(const std::string& name, double otherwise) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? otherwise : found->second.second;
  }
  void Save(StateWriter& state) const;
  absl::Status Load(const StateReader& state);

 private:
  std::map<std::string, std::pair<double, double>> entries_;
};

// A task with a tiny online learner. Its tables have the inputs and then the outcomes, in order.
struct Toy {
  Task task;
  Schema inputs;
  Schema outcomes;  // Further columns that learning needs. A column is named after its role.
  Dataset (*make)(size_t rows, uint64_t seed);
  // False refuses the row.
  bool (*learn)(const Table& rows, size_t row, Means& means);
  Table (*predict)(const Table& rows, const Means& means);
  // The main metric is the mean of this.
  double (*score)(const Table& predictions, const Dataset& truth, size_t row);
};

std::unique_ptr<Learner> MakeToyLearner(const Toy& toy);
absl::StatusOr<std::unique_ptr<Model>> LoadToyModel(const Toy& toy, const StateReader& state);
std::unique_ptr<Scorer> MakeToyScorer(const Toy& toy);
// What a model that has learned nothing predicts.
absl::StatusOr<Table> ToyBaseline(const Toy& toy, const Table& rows);

}  // namespace learnd
