#include "core/evaluate/auc.h"

#include <cmath>

namespace learnd {
namespace {

// Takes groups of tied rows in order of rising score.
class RankSum {
 public:
  void AddTied(double negatives, double positives) {
    area_ += positives * (negatives_ + negatives / 2);
    negatives_ += negatives;
    positives_ += positives;
  }
  std::optional<double> Result() const {
    if (negatives_ == 0 || positives_ == 0) return std::nullopt;
    return area_ / negatives_ / positives_;
  }

 private:
  double area_ = 0;
  double negatives_ = 0;
  double positives_ = 0;
};

}  // namespace

std::optional<double> ExactAuc::Result() {
  std::ranges::sort(rows_, {}, &Row::score);
  RankSum sum;
  std::array<double, 2> tied{};
  for (size_t i = 0; i < rows_.size(); ++i) {
    tied[rows_[i].signed_weight > 0 ? 1 : 0] += std::abs(rows_[i].signed_weight);
    if (i + 1 == rows_.size() || rows_[i + 1].score != rows_[i].score) {
      sum.AddTied(tied[0], tied[1]);
      tied = {};
    }
  }
  return sum.Result();
}

std::optional<double> BinnedAuc::Result() const {
  RankSum sum;
  for (size_t bin = kSide - 1 - widest_; bin <= kSide + widest_; ++bin) {
    sum.AddTied(bins_[bin][0], bins_[bin][1]);
  }
  return sum.Result();
}

}  // namespace learnd
