#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/features/supervised.h"
#include "core/learners/online/update_rule.h"
#include "core/model/catalog.h"

namespace learnd {

class ExampleReader;

// An online classifier or regressor, as far as the shared machinery needs to know it.
struct OnlineAlgorithm {
  std::string name;
  std::string summary;
  std::vector<const Task*> tasks;
  // Among them BitsParameter, LabelsParameter, DegreeParameter, ScaleParameter and TaskParameter.
  std::vector<ParameterSpec> parameters;
  // As FeatureLayout::Choose, unless `scale` is none.
  bool centres_factors = false;
  // Raise it when the same rows would give another state, because logs are replayed.
  uint32_t rule_version = 1;
  // If not null, checks how the parameters go together, and may fill some in from others.
  absl::Status (*complete)(const Parameters& parameters, Settings& settings) = nullptr;
  absl::StatusOr<std::unique_ptr<UpdateRule>> (*make_rule)(const Parameters& parameters,
                                                           const FeatureLayout& layout,
                                                           const Task& task) = nullptr;
};

// The OnlineModel of every UpdateRule: binds columns, keeps the vocabulary and the labels, refuses
// rows and builds the outputs. Its algorithm must outlive it.
class SupervisedOnlineModel final : public OnlineModel {
 public:
  // A model that has learned nothing.
  static absl::StatusOr<std::unique_ptr<SupervisedOnlineModel>> Create(
      const OnlineAlgorithm& algorithm, const Parameters& parameters, Signature signature,
      const Dataset& sample, std::span<const std::string> labels);
  static absl::StatusOr<std::unique_ptr<Model>> Load(const OnlineAlgorithm& algorithm,
                                                     const StateReader& state,
                                                     const Catalog& catalog);
  SupervisedOnlineModel(const OnlineAlgorithm& algorithm, Parameters parameters,
                        Signature signature, FeatureLayout layout,
                        std::unique_ptr<UpdateRule> rule);

  // Learns `archive`, whose labels the model was created with. A row that cannot be learned is an
  // error.
  absl::Status LearnArchive(const LabelledRows& archive, uint64_t seed, FitContext& context);

  absl::string_view kind() const override { return algorithm_.name; }
  const Signature& signature() const override { return signature_; }
  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override;
  absl::StatusOr<Table> Extract(const Table& rows) const override;
  absl::StatusOr<UpdateResult> Update(const Table& table) override;
  absl::StatusOr<Table> Sample(uint64_t first, size_t count, Random& random) const override;
  Json Describe() const override;
  void Save(StateWriter& state) const override;
  size_t MemoryBytes() const override;

 private:
  bool HasNumericTarget() const;
  size_t MaxLabels() const;
  absl::Status LearnRow(ExampleReader& reader, size_t row, const Target& target,
                        std::span<double> output);
  absl::Status LearnChunk(const Features& features, std::span<const uint32_t> rows,
                          const LabelledRows& archive, size_t pass);

  const OnlineAlgorithm& algorithm_;
  const Parameters parameters_;
  const Signature signature_;
  const FeatureLayout layout_;
  const bool classifies_;
  const bool weighted_;
  Vocabulary vocabulary_;
  LabelSet labels_;
  std::unique_ptr<UpdateRule> rule_;
  uint64_t rows_learned_ = 0;
};

}  // namespace learnd
