#include "core/evaluate/estimate.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/math/parallel.h"
#include "core/math/student_t.h"

namespace learnd {
namespace {

constexpr double kCoverage = 0.95;
constexpr size_t kParts = 20;
// With fewer, a part alone may not define a metric, so each part is left out in turn instead.
constexpr size_t kRowsForLoneParts = 200 * kParts;

using Samples = std::vector<std::vector<Metric>>;

std::vector<double> ValuesOf(const Samples& samples, absl::string_view name) {
  std::vector<double> values;
  for (const std::vector<Metric>& sample : samples) {
    if (const auto value = FindMetric(sample, name)) values.push_back(*value);
  }
  return values;
}

double MeanOf(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

// `samples` are the metrics of each part or, for the jackknife, of all but each part.
Json Report(const Metrics& whole, const Samples& samples, bool jackknife) {
  constexpr std::array kShares = {"accuracy", "precision", "recall", "f1", "auc"};
  constexpr std::array kErrors = {"log_loss", "rmse", "mae"};
  Json intervals = Json::object();
  for (const auto& [name, value] : whole.values) {
    const std::vector<double> values = ValuesOf(samples, name);
    if (values.size() < 2) continue;
    const double parts = values.size();
    const double mean = MeanOf(values);
    double squares = 0;
    for (const double own : values) squares += (own - mean) * (own - mean);
    const double variance = squares / parts * (jackknife ? parts - 1 : 1 / (parts - 1));
    double margin = StudentCriticalValue(kCoverage, values.size() - 1) * std::sqrt(variance);
    const bool share = std::ranges::contains(kShares, name);
    // No mistake in n rows still allows a rate of 3/n.
    if (share) margin = std::max(margin, 3.0 / whole.rows);
    const bool positive = share || std::ranges::contains(kErrors, name);
    intervals[name] = {std::max(value - margin, positive ? 0 : -HUGE_VAL),
                       std::min(value + margin, share || name == "r2" ? 1 : HUGE_VAL)};
  }
  Json report = {
      {"rows", whole.rows}, {"metrics", MetricsJson(whole.values)}, {"intervals", intervals}};
  if (!whole.positive_label.empty()) report["positive_label"] = whole.positive_label;
  return report;
}

}  // namespace

Json MetricsJson(std::span<const Metric> metrics) {
  Json json = Json::object();
  for (const auto& [name, value] : metrics) json[name] = value;
  return json;
}

absl::StatusOr<Json> Estimate(const Study& study, const Tested& tested) {
  std::vector<uint32_t> place(study.data.table.rows(), UINT32_MAX);
  for (size_t i = 0; i < tested.rows.size(); ++i) place[tested.rows[i]] = i;
  std::vector<uint32_t> rising;
  for (uint32_t row = 0; row < place.size(); ++row) {
    if (place[row] != UINT32_MAX) rising.push_back(row);
  }
  const RowSet all = std::move(rising);
  const std::vector<RowSet> parts = study.splitter.Parts(all, kParts);
  const bool jackknife = all.size() < kRowsForLoneParts;
  Samples samples(parts.size() > 1 ? parts.size() : 0);
  absl::StatusOr<Metrics> whole;
  ParallelFor(samples.size() + 1, [&](size_t task) {
    if (task == 0) {
      whole = study.Score(tested);
      return;
    }
    const RowSet rows = jackknife ? Split{all, parts[task - 1]}.Training() : parts[task - 1];
    std::vector<uint32_t> places(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) places[i] = place[rows[i]];
    const Tested some = {{rows.begin(), rows.end()}, tested.predictions.Select(std::move(places))};
    samples[task - 1] = study.Score(some).value_or(Metrics()).values;
  });
  RETURN_IF_ERROR(whole.status());
  return Report(*whole, samples, jackknife);
}

absl::StatusOr<Json> Estimate(const Study& study, std::span<const Split> splits,
                              std::span<const TrialResult> results) {
  if (study.supervised()) {
    ASSIGN_OR_RETURN(const Tested tested, Pool(splits, results));
    return Estimate(study, tested);
  }
  Metrics means;
  Samples samples;
  for (size_t i = 0; i < splits.size(); ++i) {
    means.rows += splits[i].held_out.size();
    samples.push_back(results[i].held_out);
    if (means.values.empty()) means.values = results[i].held_out;
  }
  if (means.values.empty()) return Invalid("no held-out row can be scored");
  for (auto& [name, value] : means.values) value = MeanOf(ValuesOf(samples, name));
  return Report(means, samples, /*jackknife=*/false);
}

}  // namespace learnd
