#include "core/evaluate/input_drift.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/data/convert.h"
#include "core/features/text.h"

namespace learnd {
namespace {

constexpr size_t kMostSeries = 512;
constexpr size_t kMostElements = 64;  // Of one vector, evenly spaced.
constexpr size_t kFirstValues = 128;
constexpr size_t kBlockValues = 24;
constexpr size_t kBlocksInLongWindow = 40;
// Chance gives chi-squared with 8 degrees of freedom above this three times in a billion.
constexpr double kThreshold = 56;
constexpr double kRowsOfMissingRate = 1000;

// Whether the G statistic of two samples' counts is above the threshold.
bool Differ(std::span<const double> a, std::span<const double> b) {
  const double a_total = std::accumulate(a.begin(), a.end(), 0.0);
  const double b_total = std::accumulate(b.begin(), b.end(), 0.0);
  const double share = a_total / (a_total + b_total);
  double pearson = 0;
  for (size_t bin = 0; bin < a.size(); ++bin) {
    const double gap = a[bin] - share * (a[bin] + b[bin]);
    pearson += gap * gap / std::max(1.0, a[bin] + b[bin]);
  }
  // G is at most twice Pearson's statistic, which needs no logarithm.
  if (2 * pearson <= kThreshold * share * (1 - share)) return false;
  double g = 0;
  for (size_t bin = 0; bin < a.size(); ++bin) {
    const double both = a[bin] + b[bin];
    if (a[bin] > 0) g += 2 * a[bin] * std::log(a[bin] / (both * share));
    if (b[bin] > 0) g += 2 * b[bin] * std::log(b[bin] / (both * (1 - share)));
  }
  return g > kThreshold;
}

bool HasText(const Column& column) {
  return column.type() == ColumnType::kCategory || column.type() == ColumnType::kText ||
         column.type() == ColumnType::kBytes;
}

}  // namespace

bool InputDrift::Series::Add(std::span<const double> values) {
  for (; !started_ && !values.empty(); values = values.subspan(1)) {
    first_.push_back(values[0]);
    if (first_.size() == kFirstValues) ChooseEdges();
  }
  while (!values.empty()) {
    const size_t count = std::min(values.size(), kBlockValues - filled_);
    auto& block = window_[blocks_ % kWindowBlocks];
    for (const double value : values.first(count)) ++block[Bin(value)];
    values = values.subspan(count);
    filled_ += count;
    if (filled_ == kBlockValues && EndBlock()) {
      *this = Series(binned_);
      return true;
    }
  }
  return false;
}

void InputDrift::Series::ChooseEdges() {
  std::vector<double> sorted = first_;
  std::erase_if(sorted, [](double value) { return std::isnan(value); });
  std::ranges::sort(sorted);
  for (size_t i = 0; i < edges_.size() && !sorted.empty(); ++i)
    edges_[i] = sorted[(i + 1) * sorted.size() / kBins];
  // A very common value gets a bin to itself.
  for (size_t i = 0; i + 1 < edges_.size(); ++i) {
    if (edges_[i] == edges_[i + 1]) edges_[i] = std::nextafter(edges_[i], -HUGE_VAL);
  }
  for (const double value : std::exchange(first_, {})) ++earlier_[Bin(value)];
  started_ = true;
}

size_t InputDrift::Series::Bin(double value) const {
  static_assert(kBins == 8);
  if (std::isnan(value)) return kBins;
  if (binned_) return static_cast<size_t>(value);
  size_t bin = 4 * static_cast<size_t>(value > edges_[3]);
  bin += 2 * static_cast<size_t>(value > edges_[bin + 1]);
  return bin + static_cast<size_t>(value > edges_[bin]);
}

bool InputDrift::Series::EndBlock() {
  filled_ = 0;
  Counts latest{};
  Counts before{};
  for (size_t bin = 0; bin <= kBins; ++bin) {
    int count = 0;
    for (const auto& block : window_) count += block[bin];
    latest[bin] = count;
    before[bin] = earlier_[bin] + recent_[bin];
  }
  if (Differ(latest, before)) return true;
  auto& oldest = window_[++blocks_ % kWindowBlocks];
  for (size_t bin = 0; bin <= kBins; ++bin) recent_[bin] += std::exchange(oldest[bin], 0);
  if (blocks_ % kBlocksInLongWindow != 0) return false;
  if (Differ(recent_, earlier_)) return true;
  for (size_t bin = 0; bin <= kBins; ++bin) earlier_[bin] += std::exchange(recent_[bin], 0);
  return false;
}

InputDrift::InputDrift(const Schema& inputs) {
  for (const Field& field : inputs) {
    if (cells_per_row_ >= kMostSeries) break;
    const std::vector own(std::min(field.width, kMostElements),
                          Series(field.type == ColumnType::kCategory));
    inputs_.push_back({field, inputs_.size(), own});
    cells_per_row_ += own.size();
  }
}

std::vector<std::string> InputDrift::Add(const Table& rows, std::span<const uint32_t> sample) {
  std::vector<std::string> changed;
  const std::span<const NamedColumn> columns = rows.columns();
  values_.resize(sample.size());
  for (Input& input : inputs_) {
    const Field& field = input.field;
    if (input.index >= columns.size() || columns[input.index].name != field.name)
      input.index = std::ranges::find(columns, field.name, &NamedColumn::name) - columns.begin();
    if (input.index == columns.size()) continue;
    const Column& column = columns[input.index].column;
    bool found = false;
    if (input.cells > kRowsOfMissingRate * static_cast<double>(input.series.size())) {
      input.cells /= 2;
      input.missing /= 2;
    }
    for (size_t i = 0; i < input.series.size(); ++i) {
      Read(column, field, field.width == 1 ? 0 : i * field.width / input.series.size(), sample);
      input.cells += static_cast<double>(values_.size());
      input.missing += static_cast<double>(
          std::ranges::count_if(values_, [](double x) { return std::isnan(x); }));
      found |= input.series[i].Add(values_);
    }
    if (found) changed.push_back(field.name);
  }
  return changed;
}

// A column may arrive as another type than its field's, as Convert allows.
void InputDrift::Read(const Column& column, const Field& field, size_t element,
                      std::span<const uint32_t> sample) {
  const auto read = [&](const auto& value_of) {
    std::ranges::transform(sample, values_.begin(), value_of);
  };
  const bool wants_numbers = field.type == ColumnType::kNumber || field.type == ColumnType::kVector;
  const size_t width = column.width();
  if (wants_numbers && column.type() == field.type && element < width) {
    if (const auto* floats = column.InPlace<float>(0))
      return read([&](size_t row) { return floats[row * width + element]; });
    if (const auto* doubles = column.InPlace<double>(0))
      return read([&](size_t row) { return doubles[row * width + element]; });
    return read([&](size_t row) { return column.number(row, element); });
  }
  read([&](size_t row) -> double {
    if (column.missing(row)) return NAN;
    if (column.type() == ColumnType::kSparse)
      return static_cast<double>(column.sparse(row).indices.size());
    if (column.type() == ColumnType::kList) return static_cast<double>(column.list(row).rows());
    const std::string spelt = HasText(column) ? "" : FormatNumber(column.number(row));
    const absl::string_view text = HasText(column) ? column.text(row) : spelt;
    if (wants_numbers) return ParseNumber(text).value_or(NAN);
    return static_cast<double>(field.type == ColumnType::kCategory ? StableHash(text, 0) % kBins
                                                                   : text.size());
  });
}

std::vector<std::pair<std::string, double>> InputDrift::MissingRates() const {
  std::vector<std::pair<std::string, double>> rates;
  for (const Input& input : inputs_) {
    if (input.cells > 0) rates.emplace_back(input.field.name, input.missing / input.cells);
  }
  return rates;
}

}  // namespace learnd
