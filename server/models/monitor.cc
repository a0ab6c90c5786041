#include "server/models/monitor.h"

#include <algorithm>

namespace learnd {
namespace {

constexpr size_t kWindowRows = 5000;
constexpr size_t kFewestWindowRows = 500;
constexpr size_t kRowsPerSample = 4;
constexpr size_t kMostSamples = 96;
// Looking at a cell takes under 10 ns, so this keeps a model's share of one core under 2%.
constexpr double kSecondsPerCell = 1 / 1.5e6;
constexpr double kLongestBurstSeconds = 0.1;

}  // namespace

bool IsRecentDrift(int64_t time) { return UnixMicros() - time < 3'600'000'000; }

bool QualityWatch::Add(const Table& predictions, const Dataset& truth,
                       std::optional<uint64_t> position) {
  if (task_.make_scorer == nullptr) return false;
  const std::lock_guard lock(mutex_);
  if (window_ == nullptr) window_ = task_.make_scorer({.streaming = true, .losses = &losses_});
  losses_.clear();
  window_->Add(predictions, truth).IgnoreError();
  window_rows_ += predictions.rows();
  if (window_rows_ >= kWindowRows) {
    last_window_ = std::move(window_);
    window_rows_ = 0;
  }
  if (drift_ == nullptr) {
    // Unlike an error in the target's units, a log loss has a scale of its own.
    drift_ = std::make_unique<LossDrift>(task_.main_metric == "log_loss" ? std::optional(1.0)
                                                                         : std::nullopt);
  }
  const bool rose = drift_->Add(losses_, position.value_or(rows_));
  rows_ += losses_.size();
  if (rose) rise_time_ = UnixMicros();
  return rose;
}

QualityWatch::Report QualityWatch::Read() const {
  const std::lock_guard lock(mutex_);
  const bool too_few = last_window_ != nullptr && window_rows_ < kFewestWindowRows;
  const Scorer* scorer = too_few ? last_window_.get() : window_.get();
  if (scorer == nullptr) return {};
  return {scorer->Result().value_or(Metrics()), drift_->rise(), rise_time_};
}

std::optional<LossRise> QualityWatch::rise() const {
  const std::lock_guard lock(mutex_);
  return drift_ == nullptr ? std::nullopt : drift_->rise();
}

void QualityWatch::Clear() {
  const std::lock_guard lock(mutex_);
  window_ = nullptr;
  last_window_ = nullptr;
  drift_ = nullptr;
  window_rows_ = 0;
  rise_time_ = 0;
}

bool InputWatch::Report::drifting() const {
  return std::ranges::any_of(columns, IsRecentDrift, &Column::drift_time);
}

void InputWatch::Add(const Table& rows, std::optional<uint64_t> unseen_categories) {
  const uint64_t first = rows_.fetch_add(rows.rows(), std::memory_order_relaxed);
  const size_t step = std::max(kRowsPerSample, rows.rows() / kMostSamples + 1);
  std::array<uint32_t, kMostSamples + 2> sample;
  size_t count = 0;
  // One row of each `step`, at a place that varies so that no cycle in the rows is followed.
  for (uint64_t group = first / step; group * step < first + rows.rows(); ++group) {
    uint64_t hash = group * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    const uint64_t row = group * step + ((hash >> 32) * step >> 32) - first;
    if (row < rows.rows()) sample[count++] = row;
  }
  if (count == 0) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return;
  if (drift_ == nullptr) drift_ = std::make_unique<InputDrift>(inputs_);
  const double now = age_.Seconds();
  if (spent_until_ > now + kLongestBurstSeconds) return;
  spent_until_ = std::max(spent_until_, now) +
                 kSecondsPerCell * static_cast<double>(count * drift_->cells_per_row());
  for (const std::string& name : drift_->Add(rows, {sample.data(), count}))
    drift_times_[name] = UnixMicros();
  if (!unseen_categories) return;
  const double fading = std::min(1.0, kWindowRows / (1 + predicted_));
  predicted_ = predicted_ * fading + static_cast<double>(rows.rows());
  unseen_ = unseen_ * fading + static_cast<double>(*unseen_categories);
}

InputWatch::Report InputWatch::Read() const {
  const std::lock_guard lock(mutex_);
  if (drift_ == nullptr) return {};
  Report report{.any_rows = true, .unseen_categories = unseen_ / std::max(1.0, predicted_)};
  const auto rates = drift_->MissingRates();
  for (const auto& [name, rate] : rates) {
    report.missing_rate += rate / static_cast<double>(rates.size());
    const auto drift = drift_times_.find(name);
    const int64_t time = drift == drift_times_.end() ? 0 : drift->second;
    if (rate > 0 || time != 0) report.columns.push_back({name, rate, time});
  }
  return report;
}

}  // namespace learnd
