#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace learnd {

// A lasting rise in a model's loss. The positions are those that LossDrift::Add was given.
struct LossRise {
  uint64_t onset = 0;  // A little before it began.
  uint64_t noticed = 0;
  double before = 0;  // The mean loss of a row.
  double after = 0;   // The highest mean since it began, for as long as it was recent.
};

// Watches the losses of a stream of rows with ADWIN (Bifet and Gavalda, 2007): a window that drops
// its older part whenever the two parts' means differ by more than chance allows. ADWIN needs
// values from 0 to 1, so it is given loss / (loss + scale).
class LossDrift {
 public:
  // With no `scale`, one is chosen from the losses and follows them.
  explicit LossDrift(std::optional<double> scale) : scale_(scale.value_or(0)), adapts_(!scale) {}

  // Row i is at `position` + i. True if rise() changed.
  bool Add(std::span<const double> losses, uint64_t position);
  // The latest.
  const std::optional<LossRise>& rise() const { return rise_; }

 private:
  static constexpr size_t kBlockRows = 32;
  struct Block {
    std::array<double, kBlockRows> losses{};
    uint64_t position = 0;
  };
  struct Bucket {
    double rows = 0;
    double sum = 0;
    double squares = 0;
    double loss = 0;
    uint64_t position = 0;

    void Add(const Bucket& later);
  };

  bool EndBlock();
  void Push(const Block& block);
  // The number of buckets in the older part, if the window should be cut.
  std::optional<size_t> FindCut(const Bucket& whole) const;
  Bucket Sum(size_t begin, size_t end) const;
  void Rescale(size_t blocks);

  double scale_;
  bool adapts_;
  std::vector<Bucket> buckets_;  // Oldest and largest first.
  std::vector<Block> latest_;    // A ring, from which the window is rebuilt at a new scale.
  Block filling_;
  size_t filled_ = 0;
  uint64_t blocks_ = 0;
  uint64_t rescaled_at_ = 0;
  uint64_t recent_until_ = 0;  // In blocks.
  std::optional<LossRise> rise_;
};

}  // namespace learnd
