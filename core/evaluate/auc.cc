#include "core/evaluate/auc.h"

#include <cmath>
#include <numeric>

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

// Deals the rows into narrow bands of score first, which leaves little to compare.
template <class Row>
void SortByScore(std::vector<Row>& rows) {
  if (rows.empty()) return;
  const auto [lowest, highest] = std::ranges::minmax(rows, {}, &Row::score);
  const size_t bands = 1 + rows.size() / 4;
  const double low = lowest.score;
  const double scale = static_cast<double>(bands - 1) / (highest.score - low);
  const auto band = [&](const Row& row) {
    const double place = (row.score - low) * scale;
    return place > 0 && place < bands ? static_cast<size_t>(place) : 0;
  };
  std::vector<size_t> ends(bands + 1);
  for (const Row& row : rows) ++ends[band(row) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Row> dealt(rows.size());
  for (const Row& row : rows) dealt[ends[band(row)]++] = row;
  for (size_t i = 0, begin = 0; i < bands; begin = ends[i++]) {
    std::ranges::sort(dealt.begin() + begin, dealt.begin() + ends[i], {}, &Row::score);
  }
  rows = std::move(dealt);
}

}  // namespace

std::optional<double> ExactAuc::Result() {
  SortByScore(rows_);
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
