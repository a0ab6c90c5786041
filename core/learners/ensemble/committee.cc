#include "core/learners/ensemble/committee.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/evaluate/outputs.h"
#include "core/evaluate/tasks.h"
#include "core/features/levels.h"
#include "core/features/supervised.h"
#include "core/math/doubles.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

absl::StatusOr<std::vector<double>> MemberOutputs(const Model& member, const Table& rows,
                                                  const Strings& labels, bool votes,
                                                  PredictContext& context) {
  ASSIGN_OR_RETURN(const Table table, member.Predict(rows, context));
  if (table.rows() != rows.rows()) return absl::DataLossError("a member has no inputs");
  return OutputNumbers(table, labels, votes);
}

class CommitteeModel final : public Model {
 public:
  CommitteeModel(std::string kind, Signature signature, Strings labels, Committee committee)
      : kind_(std::move(kind)),
        signature_(std::move(signature)),
        labels_(std::move(labels)),
        committee_(std::move(committee)),
        total_weight_(std::accumulate(committee_.weights.begin(), committee_.weights.end(), 0.0)) {
    constexpr size_t kLeastWork = 1000;  // Reading a row is no longer cheap when all members do it.
    for (const auto& member : committee_.members) work_ += kLeastWork + member->WorkPerRow();
  }

  absl::string_view kind() const override { return kind_; }
  const Signature& signature() const override { return signature_; }
  size_t WorkPerRow() const override { return work_; }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(std::vector<double> values, Combine(rows, context));
    if (labels_.empty()) return RegressionOutput(std::move(values));
    std::vector<int32_t> classes(rows.rows());
    for (size_t row = 0; row < classes.size(); ++row) {
      const std::span own(&values[row * labels_.size()], labels_.size());
      if (committee_.combination == Combination::kVoteOdds) Softmax(own);
      classes[row] = static_cast<int32_t>(std::ranges::max_element(own) - own.begin());
    }
    return ClassificationOutput(std::move(classes), std::move(values), labels_);
  }

  Json Describe() const override {
    constexpr size_t kMostListed = 1000;
    constexpr const char* kRules[] = {"mean", "share of votes", "softmax of votes", "median",
                                      "last member"};
    Json description = {{"task", signature_.task->name},
                        {"combination", kRules[static_cast<size_t>(committee_.combination)]},
                        {"member_count", committee_.members.size()}};
    for (size_t i = 0; i < std::min(committee_.members.size(), kMostListed); ++i) {
      description["members"].push_back({{"learner", std::string(committee_.members[i]->kind())},
                                        {"weight", committee_.weights[i] / total_weight_}});
    }
    return description;
  }

  void Save(StateWriter& state) const override {
    SaveSignature(signature_, state.Child("signature"));
    state.Texts("labels", labels_.span());
    state.Scalar("combination", static_cast<uint8_t>(committee_.combination));
    state.Array("weights", committee_.weights);
    for (size_t i = 0; i < committee_.members.size(); ++i) {
      SaveModel(*committee_.members[i], state.Child(absl::StrCat(i)));
    }
  }

  size_t MemoryBytes() const override {
    size_t bytes = sizeof(*this) + (signature_.inputs.size() + labels_.size()) * sizeof(Field);
    for (const auto& member : committee_.members) bytes += member->MemoryBytes();
    return bytes;
  }

 private:
  absl::StatusOr<std::vector<double>> Combine(const Table& rows, PredictContext& context) const {
    const Combination rule = committee_.combination;
    const bool votes = rule == Combination::kVoteShare || rule == Combination::kVoteOdds;
    const bool keeps = rule == Combination::kMedian || rule == Combination::kLastMember;
    const size_t count = committee_.members.size() - (rule == Combination::kLastMember ? 1 : 0);
    std::vector<std::vector<double>> kept;
    std::vector<double> sums(rows.rows() * std::max<size_t>(labels_.size(), 1));
    for (size_t i = 0; i < count; ++i) {
      PredictContext own;
      ASSIGN_OR_RETURN(std::vector<double> outputs,
                       MemberOutputs(*committee_.members[i], rows, labels_, votes, own));
      if (i == 0) context.unseen_categories += own.unseen_categories;
      if (keeps) {
        kept.push_back(std::move(outputs));
        continue;
      }
      const double weight =
          committee_.weights[i] / (rule == Combination::kVoteOdds ? 1 : total_weight_);
      for (size_t j = 0; j < sums.size(); ++j) sums[j] += weight * outputs[j];
    }
    if (rule == Combination::kLastMember) {
      PredictContext own;
      return MemberOutputs(*committee_.members.back(),
                           Table(StackedColumns(std::move(kept), labels_)), labels_, false, own);
    }
    if (rule == Combination::kMedian) TakeMedians(kept, sums);
    return sums;
  }

  void TakeMedians(std::span<const std::vector<double>> outputs, std::span<double> medians) const {
    std::vector<std::pair<double, double>> values(outputs.size());
    for (size_t row = 0; row < medians.size(); ++row) {
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = {outputs[i][row], committee_.weights[i]};
      std::ranges::sort(values);
      double below = 0;
      for (size_t i = 0; i < values.size() && 2 * below < total_weight_; ++i) {
        medians[row] = values[i].first;
        below += values[i].second;
      }
    }
  }

  const std::string kind_;
  const Signature signature_;
  const Strings labels_;
  const Committee committee_;
  const double total_weight_;
  size_t work_ = 0;
};

}  // namespace

std::unique_ptr<Model> MakeCommitteeModel(std::string kind, Signature signature, Strings labels,
                                          Committee committee) {
  return std::make_unique<CommitteeModel>(std::move(kind), std::move(signature), std::move(labels),
                                          std::move(committee));
}

absl::StatusOr<std::unique_ptr<Model>> LoadCommitteeModel(std::string kind,
                                                          const StateReader& state,
                                                          const Catalog& catalog) {
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  ASSIGN_OR_RETURN(const Levels labels, Levels::Load(state, "labels"));
  ASSIGN_OR_RETURN(const uint8_t combination, state.Scalar<uint8_t>("combination"));
  Committee committee = {static_cast<Combination>(combination)};
  ASSIGN_OR_RETURN(committee.weights, state.Array<double>("weights"));
  const double total = std::accumulate(committee.weights.begin(), committee.weights.end(), 0.0);
  if (committee.combination > Combination::kLastMember || !std::isnormal(total) ||
      std::ranges::min(committee.weights) < 0 || std::ranges::contains(labels.names(), "") ||
      signature.task != (labels.size() > 0 ? &ClassificationTask() : &RegressionTask())) {
    return state.Damaged("its way to combine its members is impossible");
  }
  for (size_t i = 0; i < committee.weights.size(); ++i) {
    ASSIGN_OR_RETURN(auto member, catalog.LoadModel(state.Child(absl::StrCat(i))));
    if (member->signature().task != signature.task)
      return state.Damaged("a member has another task");
    committee.members.push_back(std::move(member));
  }
  return MakeCommitteeModel(std::move(kind), std::move(signature), labels.names(),
                            std::move(committee));
}

std::vector<NamedColumn> StackedColumns(std::vector<std::vector<double>> outputs,
                                        const Strings& labels) {
  std::vector<NamedColumn> columns;
  for (std::vector<double>& values : outputs) {
    columns.emplace_back(absl::StrCat("child", columns.size() + 1),
                         Column::Vectors(Buffer<double>(std::move(values)),
                                         std::max<size_t>(labels.size(), 1), labels));
  }
  return columns;
}

}  // namespace learnd
