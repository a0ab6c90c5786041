#include "core/evaluate/column_summary.h"

#include <atomic>
#include <bit>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"

namespace learnd {
namespace {

constexpr size_t kBins = 20;
constexpr size_t kMostValuesListed = 10;
constexpr size_t kMostBytesOfValue = 60;

uint64_t HashCell(const Column& column, size_t row) {
  uint64_t hash = 0;
  switch (column.type()) {
    case ColumnType::kNumber:
    case ColumnType::kVector:
      for (size_t i = 0; i < column.width(); ++i) {
        const double value = column.number(row, i);
        hash = absl::HashOf(hash, std::isnan(value) ? 1 : std::bit_cast<uint64_t>(value + 0.0));
      }
      return hash;
    case ColumnType::kSparse:
      for (size_t i = 0; i < column.sparse(row).indices.size(); ++i) {
        hash += absl::HashOf(column.sparse(row).indices[i], column.sparse(row).values[i]);
      }
      return hash;
    case ColumnType::kList: {
      const Column items = column.list(row);
      for (size_t i = 0; i < items.rows(); ++i) hash = absl::HashOf(hash, HashCell(items, i));
      return hash;
    }
    default:
      return absl::HashOf(column.text(row));
  }
}

void SummariseNumbers(const Column& column, ColumnSummary& summary) {
  std::vector<double> values(column.rows());
  column.CopyNumbers(0, values.size(), values.data(), 1);
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return;
  const auto [low, high] = std::ranges::minmax(values);
  const double count = values.size();
  double mean = 0;
  for (const double value : values) mean += (value - low) / count;
  mean += low;
  double squares = 0;
  std::vector<size_t> counts(low < high ? std::min(kBins, summary.distinct) : 1);
  const double span = high / 2 - low / 2;  // Halved, so that it is finite.
  for (const double value : values) {
    squares += (value - mean) * (value - mean);
    const double place = span > 0 ? (value / 2 - low / 2) / span * counts.size() : 0;
    ++counts[std::min(static_cast<size_t>(place), counts.size() - 1)];
  }
  const auto middle = values.begin() + values.size() / 2;
  std::ranges::nth_element(values, middle);
  const double below = values.size() % 2 == 0 ? *std::max_element(values.begin(), middle) : *middle;
  summary.statistics = {{"min", low},
                        {"median", std::midpoint(below, *middle)},
                        {"max", high},
                        {"mean", mean},
                        {"deviation", std::sqrt(squares / std::max(count - 1, 1.0))}};
  if (summary.distinct <= kMostValuesListed) {
    std::map<double, size_t> by_value;
    for (const double value : values) ++by_value[value];
    for (const auto& [value, rows] : by_value) {
      summary.distribution["values"].push_back(value);
      summary.distribution["counts"].push_back(rows);
    }
    return;
  }
  std::vector<double> edges;
  for (size_t i = 0; i <= counts.size(); ++i)
    edges.push_back(std::lerp(low, high, static_cast<double>(i) / counts.size()));
  summary.distribution = {{"edges", edges}, {"counts", counts}};
}

void SummariseStrings(const Column& column, ColumnSummary& summary) {
  absl::flat_hash_map<absl::string_view, int64_t> counts;
  for (size_t row = 0; row < column.rows(); ++row) ++counts[column.text(row)];
  counts.erase("");
  std::vector<std::pair<int64_t, absl::string_view>> ranked;
  for (const auto& [text, count] : counts) ranked.emplace_back(-count, text);
  const size_t listed = std::min(ranked.size(), kMostValuesListed);
  std::ranges::partial_sort(ranked, ranked.begin() + listed);
  if (ranked.size() > listed && ranked[0].first == -1) return;  // None is commoner than another.
  for (const auto& [negated, text] : std::span(ranked).first(listed)) {
    summary.distribution["values"].push_back(std::string(text.substr(0, kMostBytesOfValue)));
    summary.distribution["counts"].push_back(-negated);
  }
}

}  // namespace

ColumnSummary Summarise(const Column& column, uint64_t salt, std::span<uint64_t> row_hashes) {
  ColumnSummary summary;
  absl::flat_hash_set<uint64_t> seen;
  for (size_t row = 0; row < column.rows(); ++row) {
    const uint64_t hash = HashCell(column, row);
    if (column.missing(row)) {
      ++summary.missing;
    } else {
      seen.insert(hash);
    }
    summary.digest = absl::HashOf(summary.digest, hash);
    if (!row_hashes.empty())
      std::atomic_ref(row_hashes[row])
          .fetch_add(absl::HashOf(salt, hash), std::memory_order_relaxed);
  }
  summary.distinct = seen.size();
  if (column.type() == ColumnType::kNumber) SummariseNumbers(column, summary);
  if (column.type() == ColumnType::kCategory || column.type() == ColumnType::kText)
    SummariseStrings(column, summary);
  return summary;
}

}  // namespace learnd
