#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

// The area under the ROC curve: the chance that a positive row outranks a negative one, rows being
// drawn by weight and a tie counting half. It is undefined until there is a row of each kind.

namespace learnd {

// Keeps 16 bytes a row.
class ExactAuc {
 public:
  void Add(double score, bool positive, double weight) {
    rows_.push_back({score, positive ? weight : -weight});
  }
  std::optional<double> Result();

 private:
  struct Row {
    double score;
    double signed_weight;
  };
  std::vector<Row> rows_;
};

// Keeps a histogram, and counts rows that share a bin as tied. A bin spans about 1% of the
// logarithm of the smaller probability, so that very confident scores are still told apart.
class BinnedAuc {
 public:
  void Add(double positive_probability, double negative_probability, bool positive, double weight) {
    // Written without branches, which the processor could not predict.
    const size_t confidence =
        Confidence(std::min(Bits(positive_probability), Bits(negative_probability)));
    const size_t mirror = -static_cast<size_t>(positive_probability <= negative_probability);
    bins_[kSide + (confidence ^ mirror)][static_cast<size_t>(positive)] += weight;
    widest_ = std::max(widest_, confidence);
  }
  std::optional<double> Result() const;

 private:
  static constexpr int kBinBits = 6;
  static constexpr size_t kSide = 10 << kBinBits;

  // The bits of a double are a piecewise linear logarithm of it.
  static int64_t Bits(double value) { return std::bit_cast<int64_t>(value); }
  // 0 for a probability of a half, rising as the logarithm of its logarithm.
  static size_t Confidence(int64_t probability_bits) {
    const int64_t surprise = Bits(1) - std::clamp(probability_bits, Bits(1e-300), Bits(0.5));
    return (Bits(static_cast<double>(surprise)) - Bits(0x1p52)) >> (52 - kBinBits);
  }

  std::array<std::array<double, 2>, 2 * kSide> bins_{};
  size_t widest_ = 0;
};

}  // namespace learnd
