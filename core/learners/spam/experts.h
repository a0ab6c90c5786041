#pragma once

#include <array>
#include <memory>

#include "core/features/mail/mail_features.h"
#include "core/learners/spam/steps.h"
#include "core/math/kernels/spam_evidence.h"
#include "core/model/state.h"

namespace learnd {

// Three cheap learners on each view of a message. With n features, each of value x = 1/sqrt(n),
// and r_i the naive Bayes log ratio of feature i, they say:
//   ratio:  sum u_i |r_i| x, where u takes passive-aggressive steps (Crammer and others, 2006) in
//           the space that |r| scales (after Wang and Manning, 2012);
//   AROW:   sum w_i x, with a diagonal covariance (Crammer, Kulesza and Dredze, 2009);
//   Bayes:  sum r_i / (3 + sum |r_i|), which needs the fewest messages and ignores their order.
// Each opinion is about -1 for ham and 1 for spam.
class Experts {
 public:
  static constexpr size_t kCount = 3 * kViews;
  using Opinions = std::array<float, kCount>;

  struct Step {
    std::array<float, kViews> ratio{};
    std::array<float, kViews> arow{};
  };

  explicit Experts(int bits);
  static absl::StatusOr<Experts> Load(const StateReader& state, int bits);
  void Save(StateWriter state) const;

  Opinions Read(const MailFeatures& features) const;
  // What each feature adds to the opinions' sum under `weights`.
  std::vector<double> Contributions(const MailFeatures& features,
                                    std::span<const double> weights) const;

  // The step that brings `opinions` of a message to its label, scaled by `weight`.
  Step Plan(const MailFeatures& features, const Opinions& opinions, bool spam, float weight) const;
  // `age` is the number of messages learned since the step. Those have partly made up for it on
  // the features that they share, so there an old step counts for less. The two directions are
  // exact inverses at any age.
  void Apply(const MailFeatures& features, bool spam, const Step& step, Direction direction,
             uint64_t age);

  uint64_t messages(bool spam) const { return messages_[spam ? 1 : 0]; }
  // The messages that had a feature.
  int64_t frequency(uint32_t index) const {
    return std::max<int64_t>(0, int64_t{cells_[index].ham} + cells_[index].spam);
  }
  size_t MemoryBytes() const { return size_ * (sizeof(Cell) + sizeof(int32_t)); }

 private:
  using Cell = kernels::EvidenceCell;

  kernels::RatioPrior Prior() const;
  kernels::EvidenceSums Sum(std::span<const uint32_t> indices, kernels::RatioPrior prior) const {
    return kernels::SumEvidence(cells_, indices.data(), indices.size(), prior);
  }

  size_t size_;
  std::shared_ptr<void> memory_;
  Cell* cells_;
  int32_t* precisions_;  // AROW's inverse variances, less 1.
  std::array<uint64_t, 2> messages_{};
};

}  // namespace learnd
