#include "core/learners/spam/threshold.h"

#include "core/learners/spam/mixer.h"
#include "core/math/student_t.h"

namespace learnd {
namespace {

constexpr double kBinWidth = 1.0 / 8;
constexpr double kEnoughFalsePositives = 10;
constexpr double kNegligibleSpam = 0.001;
constexpr size_t kDegreesOfNormal = 1000;

double LowerEdge(size_t bin) { return static_cast<double>(bin) * kBinWidth - kLargestScore; }

struct Moments {
  double count = 0;
  double mean = 0;
  double deviation = 0;
};

Moments MomentsOf(std::span<const int32_t> histogram) {
  int64_t count = 0;
  int64_t sum = 0;
  int64_t squares = 0;
  for (int64_t bin = 0; const int64_t messages : histogram) {
    count += messages;
    sum += messages * bin;
    squares += messages * bin * bin;
    ++bin;
  }
  if (count <= 0) return {};
  const auto total = static_cast<double>(count);
  const double mean = static_cast<double>(sum) / total;
  const double variance = std::max(0.0, static_cast<double>(squares) / total - mean * mean);
  return {total, LowerEdge(0) + (mean + 0.5) * kBinWidth, std::sqrt(variance) * kBinWidth};
}

}  // namespace

Threshold::Threshold(double false_positive_rate)
    : rate_(false_positive_rate),
      deviations_(StudentCriticalValue(1 - 2 * rate_, kDegreesOfNormal)) {
  static_assert(kBins * kBinWidth == 2 * kLargestScore);
  for (size_t bin = 0; bin < kBins; ++bin) ham_trust_[bin] = Trust(-LowerEdge(bin));
}

absl::Status Threshold::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto ham, state.Array<int32_t>("ham", kBins));
  ASSIGN_OR_RETURN(const auto spam, state.Array<int32_t>("spam", kBins));
  std::ranges::copy(ham, ham_.begin());
  std::ranges::copy(spam, spam_.begin());
  return absl::OkStatus();
}

void Threshold::Save(StateWriter state) const {
  state.Array("ham", ham_);
  state.Array("spam", spam_);
}

void Threshold::Count(bool spam, double score, Direction direction) {
  const double bin = std::clamp((score + kLargestScore) / kBinWidth, 0.0, kBins - 1.0);
  Move((spam ? spam_ : ham_)[static_cast<size_t>(bin)], 1, direction);
}

double Threshold::Compute() const {
  const Moments ham = MomentsOf(ham_);
  const Moments spam = MomentsOf(spam_);
  size_t bin = kBins;
  for (double allowed = rate_ * ham.count + 0.5; bin > 0; --bin) {
    allowed -= ham_trust_[bin - 1] * ham_[bin - 1];
    if (allowed < 0) break;
  }
  size_t lowest_spam = 0;
  for (double allowed = kNegligibleSpam * spam.count; lowest_spam < kBins; ++lowest_spam) {
    allowed -= spam_[lowest_spam];
    if (allowed < 0) break;
  }
  // Neither bound claims a rarer event than so many ham messages could show.
  const double rarity = std::log(ham.count + 1);
  const double deviations = std::min(deviations_, std::sqrt(2 * rarity));
  const double most = std::max(spam.mean, std::min(rarity, -std::log(rate_)));
  const double least = rate_ * ham.count >= kEnoughFalsePositives
                           ? std::min(0.0, LowerEdge(lowest_spam))
                           : std::max(0.0, ham.mean + deviations * ham.deviation);
  return std::min(std::max(LowerEdge(bin), least), most);
}

}  // namespace learnd
