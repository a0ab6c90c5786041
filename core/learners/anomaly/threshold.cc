#include "core/learners/anomaly/threshold.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace learnd {
namespace {

// The bits of a double are a piecewise linear logarithm of it. This gives 128 bins to an octave.
constexpr int kBinShift = 52 - 7;
constexpr double kLowest = 0x1p-10;
constexpr double kHighest = 0x1p50;

constexpr size_t BinOf(double score) {
  return (std::bit_cast<uint64_t>(score) - std::bit_cast<uint64_t>(kLowest)) >> kBinShift;
}
double StartOf(uint64_t bin) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(kLowest) + (bin << kBinShift));
}

}  // namespace

void AnomalyThreshold::AddScore(double score, double weight) {
  const size_t bin = BinOf(std::clamp(score, kLowest, kHighest));
  if (bin >= histogram_.size()) histogram_.resize(bin + 1);
  histogram_[bin] += weight;
}

void AnomalyThreshold::AddLabelled(double score, bool anomalous, double weight) {
  scores_.push_back(score);
  signed_weights_.push_back(anomalous ? weight : -weight);
}

bool AnomalyThreshold::ChooseByLabels() {
  f1_ = -1;
  double anomalies = 0;
  std::vector<std::pair<double, double>> rows;
  for (size_t i = 0; i < scores_.size(); ++i) {
    rows.emplace_back(scores_[i], signed_weights_[i]);
    anomalies += std::max(0.0, signed_weights_[i]);
  }
  if (anomalies == 0 || std::ranges::min(signed_weights_) > 0) return false;
  std::ranges::sort(rows, std::greater());
  double caught = 0;
  double flagged = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    caught += std::max(0.0, rows[i].second);
    flagged += std::abs(rows[i].second);
    const double next = i + 1 < rows.size() ? rows[i + 1].first : 0;
    const double f1 = 2 * caught / (flagged + anomalies);
    if (next == rows[i].first || f1 <= f1_) continue;
    f1_ = f1;
    value_ = std::sqrt(rows[i].first) * std::sqrt(next);
  }
  return f1_ >= 0;
}

void AnomalyThreshold::Choose(double contamination) {
  if (!ChooseByLabels()) {
    double left = contamination * std::reduce(histogram_.begin(), histogram_.end());
    for (size_t bin = histogram_.size(); bin-- > 0; left -= histogram_[bin]) {
      if (histogram_[bin] <= left) continue;
      // Equal scores share a bin, so a bin that holds a large share is all normal.
      const bool crowded = histogram_[bin] > 8 * left;
      value_ = std::lerp(StartOf(bin + 1), StartOf(bin), crowded ? 0 : left / histogram_[bin]);
      break;
    }
  }
  const size_t count = scores_.size();
  if (count <= kMostLabelled) return;
  for (std::vector<double>* values : {&scores_, &signed_weights_}) {
    for (size_t i = 0; i < kMostLabelled; ++i)
      (*values)[i] = (*values)[(i + 1) * count / kMostLabelled - 1];
    values->resize(kMostLabelled);
  }
}

void AnomalyThreshold::Save(StateWriter state) const {
  state.Array("histogram", histogram_);
  state.Array("scores", scores_);
  state.Array("weights", signed_weights_);
  state.Scalar("value", value_);
  state.Scalar("f1", f1_);
}

absl::Status AnomalyThreshold::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(histogram_, state.Array<double>("histogram"));
  ASSIGN_OR_RETURN(scores_, state.Array<double>("scores"));
  ASSIGN_OR_RETURN(signed_weights_, state.Array<double>("weights", scores_.size()));
  ASSIGN_OR_RETURN(value_, state.Scalar<double>("value"));
  ASSIGN_OR_RETURN(f1_, state.Scalar<double>("f1"));
  const auto is_nan = [](double value) { return std::isnan(value); };
  if (std::ranges::any_of(scores_, is_nan) || std::ranges::any_of(signed_weights_, is_nan)) {
    return state.Damaged("a labelled score is no number");
  }
  return absl::OkStatus();
}

}  // namespace learnd
