#include "core/evaluate/loss_drift.h"

#include <algorithm>
#include <cmath>

namespace learnd {
namespace {

constexpr double kSurprise = 15;  // ADWIN's ln(2 / delta'), with delta' under one in a million.
constexpr size_t kBucketsOfOneSize = 4;
constexpr double kLargestBucket = 4096;
constexpr size_t kBlocksKept = 16;
constexpr uint64_t kBlocksOfOneRise = 32;
// In a long stream, differences too small to matter are beyond chance too.
constexpr double kSmallestRise = 1.2;
constexpr double kLargestLoss = 1e200;

}  // namespace

void LossDrift::Bucket::Add(const Bucket& later) {
  if (rows == 0) position = later.position;
  rows += later.rows;
  sum += later.sum;
  squares += later.squares;
  loss += later.loss;
}

bool LossDrift::Add(std::span<const double> losses, uint64_t position) {
  bool changed = false;
  for (const double loss : losses) {
    if (filled_ == 0) filling_.position = position;
    ++position;
    filling_.losses[filled_++] = loss < kLargestLoss ? loss : kLargestLoss;
    if (filled_ < kBlockRows) continue;
    filled_ = 0;
    changed |= EndBlock();
  }
  return changed;
}

bool LossDrift::EndBlock() {
  if (adapts_) {
    latest_.resize(kBlocksKept);
    latest_[blocks_ % kBlocksKept] = filling_;
  }
  ++blocks_;
  if (scale_ == 0) {
    Rescale(1);
    return false;
  }
  Push(filling_);
  Bucket whole = Sum(0, buckets_.size());
  if (const std::optional<size_t> cut = FindCut(whole)) {
    const Bucket older = Sum(0, *cut);
    whole = Sum(*cut, buckets_.size());
    const bool rose = whole.sum / whole.rows > kSmallestRise * older.sum / older.rows;
    if (rose && blocks_ > recent_until_) {
      const uint64_t margin = std::min<uint64_t>(whole.position - older.position,
                                                 static_cast<uint64_t>(whole.rows) + kBlockRows);
      rise_ = {whole.position - margin, filling_.position + kBlockRows, older.loss / older.rows};
      recent_until_ = blocks_ + kBlocksOfOneRise;
    }
    buckets_.erase(buckets_.begin(), buckets_.begin() + static_cast<ptrdiff_t>(*cut));
  }
  const double mean = whole.sum / whole.rows;
  if (adapts_ && (mean < 0.05 || mean > 0.5) && blocks_ >= rescaled_at_ + kBlocksKept / 4)
    Rescale(std::min(kBlocksKept, static_cast<size_t>(whole.rows) / kBlockRows));
  if (blocks_ > recent_until_ || whole.loss / whole.rows <= rise_->after) return false;
  rise_->after = whole.loss / whole.rows;
  return true;
}

void LossDrift::Push(const Block& block) {
  Bucket bucket{.rows = kBlockRows, .position = block.position};
  std::array<double, kBlockRows> values{};
  for (size_t i = 0; i < kBlockRows; ++i) values[i] = block.losses[i] / (block.losses[i] + scale_);
  for (size_t i = 0; i < kBlockRows; ++i) {
    bucket.sum += values[i];
    bucket.squares += values[i] * values[i];
    bucket.loss += block.losses[i];
  }
  buckets_.push_back(bucket);
  // Where one size has a bucket too many, its two oldest become one of the next size.
  for (size_t last = buckets_.size() - 1; last >= kBucketsOfOneSize; last -= kBucketsOfOneSize) {
    const auto oldest = buckets_.begin() + static_cast<ptrdiff_t>(last - kBucketsOfOneSize);
    if (oldest->rows != buckets_[last].rows) break;
    const bool full = oldest->rows == kLargestBucket;
    if (!full) oldest->Add(oldest[1]);
    buckets_.erase(full ? oldest : oldest + 1);
    if (full) break;
  }
}

std::optional<size_t> LossDrift::FindCut(const Bucket& whole) const {
  const double mean = whole.sum / whole.rows;
  const double variance = std::max(0.0, whole.squares / whole.rows - mean * mean);
  // A cut far back is tried only as often as the rows after it change by a good share.
  const auto reach = static_cast<double>(8 * kBlockRows * (blocks_ & -blocks_));
  std::optional<size_t> best;
  double strongest = 0;
  double rows = 0;
  double sum = 0;
  for (size_t cut = buckets_.size() - 1; cut > 0 && (best || rows < reach); --cut) {
    rows += buckets_[cut].rows;
    sum += buckets_[cut].sum;
    // With m = rows (whole - rows) / whole, ADWIN's test is
    //   gap > sqrt(2 variance surprise / m) + 2 surprise / (3 m).
    const double m = rows * (whole.rows - rows) / whole.rows;
    const double m_gap = std::abs(sum - rows * mean);
    const double excess = m_gap - 2 * kSurprise / 3;
    if (excess <= 0 || excess * excess <= 2 * variance * kSurprise * m) continue;
    if (m_gap * m_gap / m <= strongest) continue;
    strongest = m_gap * m_gap / m;
    best = cut;
  }
  return best;
}

LossDrift::Bucket LossDrift::Sum(size_t begin, size_t end) const {
  Bucket sum;
  for (size_t i = begin; i < end; ++i) sum.Add(buckets_[i]);
  return sum;
}

// Makes the window the latest `blocks`, at a scale that suits most of their losses.
void LossDrift::Rescale(size_t blocks) {
  std::vector<double> losses;
  for (uint64_t number = blocks_ - blocks; number < blocks_; ++number) {
    const Block& block = latest_[number % kBlocksKept];
    losses.insert(losses.end(), block.losses.begin(), block.losses.end());
  }
  const auto high = losses.begin() + static_cast<ptrdiff_t>(losses.size() * 4 / 5);
  std::ranges::nth_element(losses, high);
  const double scale = std::max(2 * *high, 1 / kLargestLoss);
  rescaled_at_ = blocks_;
  if (scale < 2 * scale_ && scale_ < 2 * scale) return;
  scale_ = scale;
  buckets_.clear();
  for (uint64_t number = blocks_ - blocks; number < blocks_; ++number)
    Push(latest_[number % kBlocksKept]);
}

}  // namespace learnd
