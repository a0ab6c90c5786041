#pragma once

#include "core/features/matrix_learner.h"
#include "core/features/supervised.h"
#include "core/learners/ensemble/committee.h"

namespace learnd {

// Rows for a member to learn from.
struct Lesson {
  Table inputs;
  Buffer<int32_t> classes;  // One of these two is empty.
  Buffer<double> values;
  Buffer<double> weights;  // Empty if all are 1.

  size_t rows() const { return inputs.rows(); }
  double Weight(size_t row) const { return weights.empty() ? 1 : weights[row]; }
  Lesson Select(const Buffer<uint32_t>& chosen) const;
};

// One fit of an ensemble. The task and the columns' types are decided once, on all rows, so that
// every member reads them alike. Thread-safe.
class EnsembleFit {
 public:
  const Dataset& data;
  const Signature& signature;
  const Strings labels;  // Empty for regression.
  const Lesson all;      // The rows that have a target.
  const Parameters& parameters;
  const std::vector<Recipe>& children;
  const Catalog& catalog;
  FitContext& context;

  uint64_t seed() const { return parameters.Integer("seed"); }
  size_t outputs() const { return std::max<size_t>(labels.size(), 1); }

  // Fits children[child]. Each `variant` has a seed of its own.
  absl::StatusOr<FitResult> Fit(size_t child, const Lesson& lesson, size_t variant = 0) const;
  // The OutputNumbers of its predictions.
  absl::StatusOr<std::vector<double>> Outputs(const Model& member, const Table& rows,
                                              bool votes = false) const;
  // Runs work(i) for each i below `count`, in parallel, and reports the progress.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> work) const;
};

// All that is particular to one kind of ensemble.
struct EnsembleKind {
  std::string name;
  std::string summary;
  std::vector<const Task*> tasks = {&ClassificationTask(), &RegressionTask()};
  std::vector<ParameterSpec> parameters;
  std::vector<Recipe> default_children;
  // If not null, checks the parameters against the number of children.
  absl::Status (*check)(const Parameters& parameters, size_t children) = nullptr;
  absl::StatusOr<Committee> (*fit)(const EnsembleFit& fit, FitResult& result) = nullptr;
};

// Adds the notes of a child's fit to those of the ensemble's.
void AddNotes(const FitResult& child, FitResult& result);

// The parts of EnsembleEntry that need not be a template.
CatalogEntry DescribeEnsembleKind(const EnsembleKind& kind);
absl::StatusOr<std::unique_ptr<Learner>> CreateEnsemble(EnsembleKind kind,
                                                        const Parameters& parameters,
                                                        std::vector<Recipe> children,
                                                        const Catalog& catalog);

template <EnsembleKind (*Kind)()>
CatalogEntry EnsembleEntry() {
  CatalogEntry entry = DescribeEnsembleKind(Kind());
  entry.combine = [](const Parameters& parameters, std::vector<Recipe> children,
                     const Catalog& catalog) {
    return CreateEnsemble(Kind(), parameters, std::move(children), catalog);
  };
  entry.load = [](const StateReader& state, const Catalog& catalog) {
    return LoadCommitteeModel(Kind().name, state, catalog);
  };
  return entry;
}

}  // namespace learnd
