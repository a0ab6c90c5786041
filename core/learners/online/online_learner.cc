#include "core/learners/online/online_learner.h"

#include <algorithm>

#include "core/learners/online/feature_table.h"

namespace learnd {
namespace {

class OnlineLearner final : public Learner {
 public:
  OnlineLearner(const OnlineAlgorithm& algorithm, Parameters parameters, uint64_t seed)
      : algorithm_(algorithm), parameters_(std::move(parameters)), seed_(seed) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseSignature(data, algorithm_.tasks, parameters_,
                                                          Extent::kWhole, result.notes));
    ASSIGN_OR_RETURN(const LabelledRows archive,
                     ReadLabelledRows(data, signature, parameters_, result.notes));
    ASSIGN_OR_RETURN(auto model,
                     SupervisedOnlineModel::Create(algorithm_, parameters_, std::move(signature),
                                                   data, archive.labels));
    RETURN_IF_ERROR(model->LearnArchive(archive, seed_, context));
    result.model = std::move(model);
    result.rows = archive.table.rows();
    return result;
  }

  // Rows are extracted a few at a time. Tables of features grow with the keyed cells, to a limit.
  size_t EstimateMemory(const Dataset& data) const override {
    constexpr size_t kBytesPerRow = 32;
    constexpr size_t kChunkBytes = size_t{32} << 20;
    const size_t rows = std::min<size_t>(data.table.rows(), 256);
    size_t keyed_bytes = 0;
    for (const NamedColumn& named : data.table.columns()) {
      const ColumnType type = named.column.type();
      if (type == ColumnType::kNumber || type == ColumnType::kVector) continue;
      keyed_bytes += named.column.Slice(0, rows).MemoryBytes() * data.table.rows() / (rows + 1);
    }
    return kBytesPerRow * data.table.rows() + kChunkBytes +
           std::min(4 * keyed_bytes, 2 * kMaxTableBytes);
  }

  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseSignature(sample, algorithm_.tasks, parameters_,
                                                          Extent::kPrefix, result.notes));
    std::vector<std::string> labels = parameters_.List("labels");
    std::ranges::sort(labels, LabelLess);
    ASSIGN_OR_RETURN(result.model,
                     SupervisedOnlineModel::Create(algorithm_, parameters_, std::move(signature),
                                                   sample, labels));
    return result;
  }

 private:
  const OnlineAlgorithm& algorithm_;
  Parameters parameters_;
  uint64_t seed_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Learner>> MakeOnlineLearner(const OnlineAlgorithm& algorithm,
                                                           const Parameters& parameters) {
  Settings settings = parameters.settings();
  settings.erase("seed");
  if (algorithm.complete != nullptr) RETURN_IF_ERROR(algorithm.complete(parameters, settings));
  ASSIGN_OR_RETURN(Parameters completed, Parameters::Resolve(algorithm.parameters, settings));
  return std::make_unique<OnlineLearner>(algorithm, std::move(completed),
                                         parameters.Integer("seed"));
}

}  // namespace learnd
