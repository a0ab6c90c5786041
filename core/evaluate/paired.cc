#include "core/evaluate/paired.h"

#include <algorithm>
#include <cmath>

#include "core/math/student_t.h"

namespace learnd {

void PairedLosses::Add(double incumbent_loss, double candidate_loss) {
  // So that one absurd prediction counts against its model, and leaves the sums finite.
  constexpr double kLargest = 1e100;
  if (!(incumbent_loss < kLargest)) incumbent_loss = kLargest;
  if (!(candidate_loss < kLargest)) candidate_loss = kLargest;
  ++pairs;
  incumbent += incumbent_loss;
  candidate += candidate_loss;
  squared_differences += (incumbent_loss - candidate_loss) * (incumbent_loss - candidate_loss);
}

std::optional<PairedLosses::Gain> PairedLosses::Compare(double confidence) const {
  constexpr uint64_t kDegreesOfNormal = 10000;
  if (pairs < 2) return std::nullopt;
  const auto n = static_cast<double>(pairs);
  const double mean = (incumbent - candidate) / n;
  const double variance = std::max(0.0, squared_differences - n * mean * mean) / (n - 1);
  const double margin = StudentCriticalValue(confidence, std::min(pairs - 1, kDegreesOfNormal)) *
                        std::sqrt(variance / n);
  const double unit = incumbent == 0 ? 1 : std::abs(incumbent) / n;
  return Gain{mean / unit, (mean - margin) / unit, (mean + margin) / unit};
}

}  // namespace learnd
