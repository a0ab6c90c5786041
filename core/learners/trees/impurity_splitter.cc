#include "core/learners/trees/impurity_splitter.h"

#include <cmath>
#include <numeric>

#include "core/features/supervised.h"

namespace learnd::trees {
namespace {

using kernels::Impurity;
using kernels::kLabelGroup;
using kernels::LabelOf;
using kernels::RowOf;
using kernels::WeightedRow;
using kernels::WeightOf;

static_assert(kMaxLabels <= 1 << kernels::kLabelBits);
constexpr size_t kCachedBytes = 1 << 20;

size_t Padded(size_t labels) { return (labels + kLabelGroup - 1) / kLabelGroup * kLabelGroup; }

double TimesLogarithm(double x) { return x > 0 ? x * std::log2(x) : 0; }

// The share of a column's bins that lie between the two sides. Small nodes have many cuts that are
// equally pure, and the widest is the likeliest to hold for new rows.
double Gap(const kernels::ImpurityCut& found, const BinColumn& column) {
  const uint8_t last_left = found.order[found.left_bins - 1];
  if (column.categories || last_left == kernels::kMissingBin) return 0;
  return (found.order[found.left_bins] - last_left) / static_cast<double>(column.bins());
}

void SetRule(const kernels::ImpurityCut& found, bool categories, Cut& cut) {
  const std::span<const uint8_t> order(found.order.data(), found.bins);
  if (categories) {
    cut.SetCategories(order, found.left_bins);
    return;
  }
  const uint8_t last_left = order[found.left_bins - 1];
  if (last_left == kernels::kMissingBin) {
    std::swap(cut.cover[0], cut.cover[1]);
    return cut.SetThreshold(0, kernels::kMissingBin, true);
  }
  const bool missing_right = order.back() == kernels::kMissingBin ||
                             (order[0] != kernels::kMissingBin && cut.cover[1] > cut.cover[0]);
  cut.SetThreshold(last_left, order[found.left_bins], missing_right);
}

}  // namespace

std::vector<ParameterSpec> ImpurityOptions::Declare(std::string min_leaf_rows) {
  return {{.name = "criterion",
           .type = ParameterSpec::Type::kChoice,
           .default_value = "gini",
           .help = "What a split of labels reduces; entropy means information gain. A split of "
                   "amounts always reduces the squared error.",
           .choices = {"gini", "entropy"}},
          {.name = "min_leaf_rows",
           .type = ParameterSpec::Type::kInteger,
           .default_value = std::move(min_leaf_rows),
           .help = "The fewest rows in a leaf.",
           .min = 1,
           .max = 1e9}};
}

ImpurityOptions ImpurityOptions::Of(const Parameters& parameters, const Targets& targets) {
  const Impurity of_labels =
      parameters.Text("criterion") == "gini" ? Impurity::kGini : Impurity::kEntropy;
  return {targets.labels.empty() ? Impurity::kVariance : of_labels,
          static_cast<uint32_t>(parameters.Integer("min_leaf_rows"))};
}

ImpuritySplitter::ImpuritySplitter(const BinnedRows& rows, const RowPanels* panels,
                                   const Targets& targets, ImpurityOptions options,
                                   const Interruption& interruption)
    : binned_(rows),
      panels_(panels),
      targets_(targets),
      options_(options),
      interruption_(interruption),
      columns_(rows.columns().size()),
      columns_wanted_(std::max(
          1L, std::lround(options.column_fraction * static_cast<double>(columns_.size())))),
      label_weights_(Padded(targets.labels.size())),
      new_labels_(targets.labels.size()),
      label_sums_(targets.labels.size()),
      bin_labels_(257 * label_weights_.size()) {
  tallies_.label_weights = bin_labels_.data();
}

std::unique_ptr<RowPanels> ImpuritySplitter::PanelsFor(const BinnedRows& rows) {
  if (rows.rows() * rows.columns().size() <= kCachedBytes) return nullptr;
  return std::make_unique<RowPanels>(rows);
}

void ImpuritySplitter::Reset(std::span<const uint8_t> repeats, uint64_t seed) {
  random_ = QuickRandom(seed);
  repeats_ = repeats;
  std::iota(columns_.begin(), columns_.end(), 0);
  rows_.resize(repeats.size());
  uint32_t count = 0;
  for (uint32_t row = 0; row < repeats.size(); ++row) {
    const uint32_t label = targets_.classes.empty() ? 0 : targets_.classes[row];
    rows_[count] = kernels::Weighted(row, label, repeats[row]);
    count += repeats[row] > 0 ? 1 : 0;
  }
  nodes_ = {{0, count, static_cast<uint32_t>(targets_.labels.size())}};
  scratch_.resize(std::max<size_t>(count, scratch_.size()));
  if (targets_.weights.empty()) return;
  const auto weight_of = [&](WeightedRow row) {
    return WeightOf(row) * targets_.weights[RowOf(row)];
  };
  double total = 0;
  double largest = 0;
  for (const WeightedRow row : RowsOf(0)) {
    total += weight_of(row);
    largest = std::max(largest, weight_of(row));
  }
  weight_unit_ = std::ldexp(
      1, std::max(std::ilogb(total) - 29, std::ilogb(largest) + 2 - kernels::kWeightBits));
  for (WeightedRow& row : RowsOf(0)) {
    row = kernels::Weighted(RowOf(row), LabelOf(row),
                            std::max(std::lround(weight_of(row) / weight_unit_), 1L));
  }
}

Cut ImpuritySplitter::SearchRoot() { return Search(0); }

std::array<Cut, 2> ImpuritySplitter::Divide(uint32_t node, const Cut& cut, uint32_t left,
                                            bool search) {
  const uint32_t count = Partition(RowsOf(node), scratch_.data(), binned_.bins(), cut);
  const auto [begin, size, labels] = nodes_[node];
  nodes_.push_back({begin, count, labels});
  nodes_.push_back({begin + count, size - count, labels});
  if (!search) return {};
  return {Search(left), Search(left + 1)};
}

std::optional<double> ImpuritySplitter::SurveyLabels(uint32_t node, kernels::ImpureNode& impure) {
  uint32_t& labels = nodes_[node].labels;
  int32_t* weights = label_weights_.data();
  const auto [present, total, squares] = kernels::SumLabels(impure.rows, {weights, Padded(labels)});
  if (present == 1) {
    labels = 1;
    return std::nullopt;
  }
  impure.weight = total;
  // Deep nodes have few labels, and numbering those afresh shortens every vector.
  if (Padded(present) < Padded(labels)) {
    for (uint32_t label = 0, next = 0; label < labels; ++label) {
      new_labels_[label] = next;
      const int32_t weight = std::exchange(weights[label], 0);
      weights[next] = weight;
      next += weight > 0 ? 1 : 0;
    }
    for (WeightedRow& row : RowsOf(node)) {
      row = kernels::Weighted(RowOf(row), new_labels_[LabelOf(row)], WeightOf(row));
    }
    labels = present;
  }
  impure.label_weights = {weights, Padded(labels)};
  if (options_.impurity == Impurity::kGini) return double{squares} / total;
  double score = -TimesLogarithm(impure.weight);
  for (const int32_t weight : impure.label_weights) score += TimesLogarithm(weight);
  return score;
}

std::optional<double> ImpuritySplitter::SurveyValues(kernels::ImpureNode& impure) {
  deviations_.resize(std::max(deviations_.size(), impure.rows.size()));
  const double origin = targets_.values[RowOf(impure.rows[0])];
  double sum = 0;
  bool varied = false;
  for (size_t i = 0; i < impure.rows.size(); ++i) {
    const WeightedRow row = impure.rows[i];
    deviations_[i] = WeightOf(row) * (targets_.values[RowOf(row)] - origin);
    varied |= deviations_[i] != 0;
    sum += deviations_[i];
    impure.weight += WeightOf(row);
  }
  if (!varied) return std::nullopt;
  const double mean = sum / impure.weight;
  for (size_t i = 0; i < impure.rows.size(); ++i) deviations_[i] -= WeightOf(impure.rows[i]) * mean;
  impure.deviations = deviations_.data();
  return 0;
}

size_t ImpuritySplitter::DrawColumns(size_t first, size_t wanted,
                                     const kernels::ImpureNode& impure) {
  const size_t rows = impure.rows.size();
  const bool few = rows <= kernels::kFewRows;
  size_t count = std::min(wanted, rows * drawn_.size() > kCachedBytes / 4 ? 4 : drawn_.size());
  // Some columns will have one bin for all of a few rows.
  if (few) count = std::min(wanted + wanted / 2 + 1, kernels::kFewColumns);
  count = std::min(count, columns_.size() - first);
  // The rows of a small node lie far apart in a column, but each has its bins together in a panel.
  const bool by_panel = panels_ != nullptr && 16 * rows < binned_.rows();
  drawn_step_ = by_panel ? (*panels_)[0].stride : 1;
  for (size_t i = first; i < first + count; ++i) {
    std::swap(columns_[i], columns_[i + random_.Below(columns_.size() - i)]);
    drawn_[i - first] =
        by_panel ? panels_->column(columns_[i]) : binned_.bins().column(columns_[i]);
  }
  gathered_.resize(std::max(gathered_.size(), count * rows));
  if (few) {
    kernels::BestCutsOfFewRows(impure, {drawn_.data(), count}, drawn_step_, few_);
  } else {
    kernels::GatherBins(impure.rows, {drawn_.data(), count}, drawn_step_, gathered_.data());
  }
  return first + count;
}

void ImpuritySplitter::TryColumn(size_t index, const BinColumn& column, kernels::ImpureNode& impure,
                                 kernels::ImpurityCut& cut) {
  uint8_t* bins = &gathered_[index * impure.rows.size()];
  if (impure.rows.size() <= kernels::kFewRows) {
    if (!column.categories && few_.lowest_bins[index] != kernels::kMissingBin) {
      cut.score = few_.scores[index] * few_.unit;
      cut.left_weight = few_.left_weights[index];
      cut.bins = 2;
      cut.left_bins = cut.left_weight > 0 ? 1 : 0;
      cut.order[0] = few_.last_left_bins[index];
      cut.order[1] = few_.first_right_bins[index];
      return;
    }
    kernels::GatherBins(impure.rows, {&drawn_[index], 1}, drawn_step_, bins);
  }
  if (column.categories) {
    impure.ordering_label =
        std::ranges::max_element(impure.label_weights) - impure.label_weights.begin();
  }
  kernels::BestImpurityCut(impure, bins, column.bins(), column.categories, tallies_, cut);
}

Cut ImpuritySplitter::Search(uint32_t node) {
  constexpr size_t kCellsBetweenChecks = 1 << 18;
  kernels::ImpureNode impure{options_.impurity, RowsOf(node), 0, options_.min_leaf_rows};
  if (impure.rows.size() < 2 * size_t{options_.min_leaf_rows}) return {};
  const std::optional<double> whole =
      options_.impurity == Impurity::kVariance ? SurveyValues(impure) : SurveyLabels(node, impure);
  if (!whole) return {};

  size_t wanted = columns_wanted_;
  const size_t rows = impure.rows.size();
  std::array<kernels::ImpurityCut, 2> cuts;
  kernels::ImpurityCut* best = cuts.data();
  kernels::ImpurityCut* tried = best + 1;
  double best_score = -INFINITY;
  double best_gap = 0;
  Cut cut;
  for (size_t i = 0, first = 0, end = 0, cells = 0; i < columns_.size() && wanted > 0; ++i) {
    if ((cells += rows) > kCellsBetweenChecks) {
      if (interruption_.Happened()) return {};
      cells = 0;
    }
    if (i == end) first = std::exchange(end, DrawColumns(i, wanted, impure));
    const BinColumn& column = binned_.columns()[columns_[i]];
    TryColumn(i - first, column, impure, *tried);
    if (tried->left_bins == 0) continue;
    --wanted;
    const double gap = Gap(*tried, column);
    if ((tried->score < best_score) | ((tried->score == best_score) & (gap <= best_gap))) continue;
    best_score = tried->score;
    best_gap = gap;
    std::swap(best, tried);
    cut.column = columns_[i];
  }
  if (best->left_bins == 0) return {};
  // A cut that gains nothing may lead to one that does, as with exclusive or.
  cut.gain = std::max((best->score - *whole) * weight_unit_, std::numeric_limits<double>::min());
  cut.cover = {static_cast<float>(best->left_weight * weight_unit_),
               static_cast<float>((impure.weight - best->left_weight) * weight_unit_)};
  SetRule(*best, binned_.columns()[cut.column].categories, cut);
  return cut;
}

std::optional<uint32_t> ImpuritySplitter::KnownLabel(uint32_t node) const {
  const auto [begin, size, labels] = nodes_[node];
  if (labels == 0 || (labels > 1 && size > 1)) return std::nullopt;
  return targets_.classes[RowOf(rows_[begin])];
}

double ImpuritySplitter::AppendOutcome(uint32_t node, std::vector<LeafValue>& values) {
  const std::span<const WeightedRow> rows = RowsOf(node);
  const size_t first = values.size();
  const double origin = targets_.values.empty() ? 0 : targets_.values[RowOf(rows[0])];
  double total = 0;
  double sum = 0;
  for (const WeightedRow row : rows) {
    const double weight = targets_.weights.empty()
                              ? WeightOf(row)
                              : repeats_[RowOf(row)] * targets_.weights[RowOf(row)];
    total += weight;
    if (targets_.labels.empty()) {
      sum += weight * (targets_.values[RowOf(row)] - origin);
      continue;
    }
    const uint32_t label = targets_.classes[RowOf(row)];
    if (label_sums_[label] == 0) values.push_back({label});
    label_sums_[label] += weight;
  }
  for (auto& [label, share] : std::span(values).subspan(first)) {
    share = std::exchange(label_sums_[label], 0) / total;
  }
  if (targets_.labels.empty()) values.push_back({0, origin + sum / total});
  return total;
}

}  // namespace learnd::trees
