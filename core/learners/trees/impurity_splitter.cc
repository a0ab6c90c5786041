#include "core/learners/trees/impurity_splitter.h"

#include <cmath>
#include <numeric>

namespace learnd::trees {
namespace {

using kernels::Impurity;
using kernels::kLabelGroup;
using kernels::WeightedRow;

size_t Padded(size_t labels) { return (labels + kLabelGroup - 1) / kLabelGroup * kLabelGroup; }

double TimesLogarithm(double x) { return x > 0 ? x * std::log2(x) : 0; }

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

ImpuritySplitter::ImpuritySplitter(const BinnedRows& rows, const Targets& targets,
                                   ImpurityOptions options, const Interruption& interruption)
    : binned_(rows),
      targets_(targets),
      options_(options),
      interruption_(interruption),
      columns_(rows.columns().size()),
      label_weights_(Padded(targets.labels.size())),
      new_labels_(targets.labels.size()),
      label_sums_(targets.labels.size()),
      bin_labels_(257 * label_weights_.size()) {
  tallies_.label_weights = bin_labels_.data();
}

void ImpuritySplitter::Reset(std::span<const uint8_t> repeats, uint64_t seed) {
  random_ = Random(seed);
  repeats_ = repeats;
  std::iota(columns_.begin(), columns_.end(), 0);
  rows_.resize(repeats.size());
  uint32_t count = 0;
  for (uint32_t row = 0; row < repeats.size(); ++row) {
    const uint32_t label = targets_.classes.empty() ? 0 : targets_.classes[row];
    rows_[count] = {row, repeats[row], label};
    count += repeats[row] > 0 ? 1 : 0;
  }
  nodes_ = {{0, count, static_cast<uint32_t>(targets_.labels.size())}};
  scratch_.resize(std::max<size_t>(count, scratch_.size()));
  if (targets_.weights.empty()) return;
  double total = 0;
  for (const WeightedRow& row : RowsOf(0)) total += row.weight * targets_.weights[row.row];
  weight_unit_ = std::ldexp(1, std::ilogb(total) - 29);
  for (WeightedRow& row : RowsOf(0)) {
    const double weight = row.weight * targets_.weights[row.row] / weight_unit_;
    row.weight = std::max<uint32_t>(std::lround(weight), 1);
  }
}

Cut ImpuritySplitter::SearchRoot() { return Search(0); }

std::array<Cut, 2> ImpuritySplitter::Divide(uint32_t node, const Cut& cut, uint32_t left,
                                            bool search) {
  const uint32_t count = Partition(RowsOf(node), scratch_.data(), binned_.bins(), cut,
                                   [](WeightedRow row) { return row.row; });
  const auto [begin, size, labels] = nodes_[node];
  nodes_.push_back({begin, count, labels});
  nodes_.push_back({begin + count, size - count, labels});
  if (!search) return {};
  return {Search(left), Search(left + 1)};
}

std::optional<double> ImpuritySplitter::SurveyLabels(uint32_t node, kernels::ImpureNode& impure) {
  uint32_t& labels = nodes_[node].labels;
  int32_t* weights = label_weights_.data();
  std::fill_n(weights, Padded(labels), 0);
  for (const WeightedRow& row : impure.rows) weights[row.label] += static_cast<int32_t>(row.weight);
  uint32_t present = 0;
  double squares = 0;
  for (size_t label = 0; label < Padded(labels); ++label) {
    present += weights[label] > 0 ? 1 : 0;
    impure.weight += weights[label];
  }
  if (present == 1) return std::nullopt;
  // Deep nodes have few labels, and numbering those afresh shortens every vector.
  if (Padded(present) < Padded(labels)) {
    for (uint32_t label = 0, next = 0; label < labels; ++label) {
      new_labels_[label] = next;
      const int32_t weight = std::exchange(weights[label], 0);
      weights[next] = weight;
      next += weight > 0 ? 1 : 0;
    }
    for (WeightedRow& row : RowsOf(node)) row.label = new_labels_[row.label];
    labels = present;
  }
  impure.label_weights = {weights, Padded(labels)};
  if (options_.impurity == Impurity::kGini) {
    for (size_t label = 0; label < labels; ++label) {
      squares += static_cast<double>(weights[label]) * weights[label];
    }
    return squares / impure.weight;
  }
  double score = -TimesLogarithm(impure.weight);
  for (const int32_t weight : impure.label_weights) score += TimesLogarithm(weight);
  return score;
}

std::optional<double> ImpuritySplitter::SurveyValues(kernels::ImpureNode& impure) {
  deviations_.resize(std::max(deviations_.size(), impure.rows.size()));
  const double origin = targets_.values[impure.rows[0].row];
  double sum = 0;
  bool varied = false;
  for (size_t i = 0; i < impure.rows.size(); ++i) {
    const WeightedRow& row = impure.rows[i];
    deviations_[i] = row.weight * (targets_.values[row.row] - origin);
    varied |= deviations_[i] != 0;
    sum += deviations_[i];
    impure.weight += row.weight;
  }
  if (!varied) return std::nullopt;
  const double mean = sum / impure.weight;
  for (size_t i = 0; i < impure.rows.size(); ++i) deviations_[i] -= impure.rows[i].weight * mean;
  impure.deviations = deviations_.data();
  return 0;
}

Cut ImpuritySplitter::Search(uint32_t node) {
  constexpr size_t kCellsBetweenChecks = 1 << 18;
  kernels::ImpureNode impure{options_.impurity, RowsOf(node), 0, options_.min_leaf_rows};
  if (impure.rows.size() < 2 * size_t{options_.min_leaf_rows}) return {};
  const std::optional<double> whole =
      options_.impurity == Impurity::kVariance ? SurveyValues(impure) : SurveyLabels(node, impure);
  if (!whole) return {};

  const auto wanted = static_cast<size_t>(
      std::max(1L, std::lround(options_.column_fraction * static_cast<double>(columns_.size()))));
  std::array<kernels::ImpurityCut, 2> cuts;
  kernels::ImpurityCut* best = cuts.data();
  kernels::ImpurityCut* tried = best + 1;
  Cut cut;
  size_t cells = 0;
  for (size_t i = 0; i < columns_.size() && (i < wanted || best->left_bins == 0); ++i) {
    if ((cells += impure.rows.size()) > kCellsBetweenChecks) {
      if (interruption_.Happened()) return {};
      cells = 0;
    }
    if (wanted < columns_.size()) {
      std::swap(columns_[i], columns_[i + random_.Below(columns_.size() - i)]);
    }
    const BinColumn& column = binned_.columns()[columns_[i]];
    if (column.categories) {
      impure.ordering_label =
          std::ranges::max_element(impure.label_weights) - impure.label_weights.begin();
    }
    kernels::BestImpurityCut(impure, binned_.bins().column(columns_[i]), column.bins(),
                             column.categories, tallies_, *tried);
    if (tried->left_bins == 0 || (best->left_bins > 0 && tried->score <= best->score)) continue;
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

double ImpuritySplitter::AppendOutcome(uint32_t node, std::vector<LeafValue>& values) {
  const std::span<const WeightedRow> rows = RowsOf(node);
  const size_t first = values.size();
  const double origin = targets_.values.empty() ? 0 : targets_.values[rows[0].row];
  double total = 0;
  double sum = 0;
  for (const WeightedRow& row : rows) {
    const double weight =
        targets_.weights.empty() ? row.weight : repeats_[row.row] * targets_.weights[row.row];
    total += weight;
    if (targets_.labels.empty()) {
      sum += weight * (targets_.values[row.row] - origin);
      continue;
    }
    const uint32_t label = targets_.classes[row.row];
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
