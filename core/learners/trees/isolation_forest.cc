// Liu, Ting and Zhou's isolation forest. Each tree cuts a small sample at random until its rows
// stand alone, and a row's score is  2^(-mean depth / c(sample size)),  where c(n) is the mean
// depth in such a tree of n rows. Thresholds are drawn between values rather than bins, because
// quantile bins would hide how far out an extreme value lies.

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/column_choice.h"
#include "core/features/supervised.h"
#include "core/learners/trees/learners.h"
#include "core/learners/trees/supervised_trees.h"
#include "core/math/parallel.h"
#include "core/math/random.h"

namespace learnd {
namespace trees {
namespace {

constexpr char kName[] = "isolation_forest";

double MeanDepth(size_t rows) {
  if (rows <= 2) return rows == 2 ? 1 : 0;
  const auto n = static_cast<double>(rows);
  return 2 * (std::log(n - 1) + std::numbers::egamma) - 2 * (n - 1) / n;
}

// A Cut's column is the index of its test.
class RandomSplitter final : public Splitter {
 public:
  RandomSplitter(const Features& features, const FeatureValues& values, std::vector<uint32_t> rows,
                 Random& random)
      : features_(features),
        values_(values),
        random_(random),
        rows_(std::move(rows)),
        order_(features.size()),
        nodes_{rows_} {
    std::iota(order_.begin(), order_.end(), 0);
  }

  Cut SearchRoot() override { return Search(0); }

  std::array<Cut, 2> Divide(uint32_t node, const Cut& cut, uint32_t left, bool search) override {
    const Test& test = tests_[cut.column];
    const std::span<uint32_t> rows = nodes_[node];
    const size_t count =
        std::ranges::stable_partition(rows,
                                      [&](uint32_t row) {
                                        return !test.GoesRight(features_[test.feature],
                                                               values_.At(test.feature, row));
                                      })
            .begin() -
        rows.begin();
    nodes_.insert(nodes_.end(), {rows.first(count), rows.subspan(count)});
    if (!search) return {};
    return {Search(left), Search(left + 1)};
  }

  std::vector<Test>& tests() { return tests_; }
  size_t size(uint32_t node) const { return nodes_[node].size(); }

 private:
  Cut Search(uint32_t node) {
    const std::span<const uint32_t> rows = nodes_[node];
    for (size_t i = 0; rows.size() > 1 && i < order_.size(); ++i) {
      std::swap(order_[i], order_[i + random_.Below(order_.size() - i)]);
      Test test{.feature = order_[i]};
      const Feature& feature = features_[test.feature];
      seen_.clear();
      for (const uint32_t row : rows) seen_.push_back(values_.At(test.feature, row));
      const size_t missing = std::erase_if(seen_, [](double value) { return std::isnan(value); });
      if (seen_.empty()) continue;
      const auto [least, most] = std::ranges::minmax(seen_);
      if (least == most) continue;
      feature.has_levels() ? DrawLevels(test) : DrawThreshold(least, most, test);
      size_t right = std::ranges::count_if(
          seen_, [&](double value) { return test.GoesRight(feature, value); });
      // A missing value is not in itself strange.
      test.missing_right = 2 * right > seen_.size();
      right += test.missing_right ? missing : 0;
      tests_.push_back(std::move(test));
      // Under a limit on leaves, the largest node is split first.
      return {.gain = static_cast<double>(rows.size()),
              .column = static_cast<uint32_t>(tests_.size() - 1),
              .cover = {static_cast<float>(rows.size() - right), static_cast<float>(right)}};
    }
    return {};
  }

  void DrawThreshold(double least, double most, Test& test) {
    const double share = random_.Uniform();
    const double drawn = least * (1 - share) + most * share;
    test.threshold = least <= drawn && drawn < most ? drawn : least;
    if (most == INFINITY) test.threshold = std::numeric_limits<double>::max();
  }

  // The larger side is listed, so that a level which the sample lacks goes with the smaller.
  void DrawLevels(Test& test) {
    std::vector<uint32_t> levels(seen_.begin(), seen_.end());
    std::ranges::sort(levels);
    levels.erase(std::ranges::unique(levels).begin(), levels.end());
    random_.Shuffle(std::span(levels));
    const auto middle =
        levels.begin() + 1 + static_cast<ptrdiff_t>(random_.Below(levels.size() - 1));
    std::sort(levels.begin(), middle);
    std::sort(middle, levels.end());
    const size_t before = std::ranges::count_if(
        seen_, [&](double level) { return std::binary_search(levels.begin(), middle, level); });
    2 * before >= seen_.size() ? test.levels.assign(levels.begin(), middle)
                               : test.levels.assign(middle, levels.end());
  }

  const Features& features_;
  const FeatureValues& values_;
  Random& random_;
  std::vector<uint32_t> rows_;
  std::vector<uint32_t> order_;
  std::vector<std::span<uint32_t>> nodes_;
  std::vector<double> seen_;
  std::vector<Test> tests_;
};

// Different rows; or if there are weights, given as running sums, rows drawn by weight.
std::vector<uint32_t> DrawRows(size_t rows, std::span<const double> running_weights, size_t count,
                               Random& random) {
  std::vector<uint32_t> drawn;
  absl::flat_hash_map<uint32_t, uint32_t> moved;  // Where a shuffle of all rows differs.
  moved.reserve(2 * count);
  for (uint32_t i = 0; i < count; ++i) {
    if (running_weights.empty()) {
      const uint32_t place = i + random.Below(rows - i);
      const uint32_t displaced = moved.try_emplace(i, i).first->second;
      drawn.push_back(std::exchange(moved.try_emplace(place, place).first->second, displaced));
    } else {
      const double at = random.Uniform() * running_weights.back();
      drawn.push_back(std::ranges::lower_bound(running_weights, at) - running_weights.begin());
    }
  }
  return drawn;
}

struct IsolatingTree {
  GrownTree tree;
  std::vector<Test> tests;
  std::vector<uint32_t> sizes;  // By node.
};

class IsolationForest final : public Learner {
 public:
  explicit IsolationForest(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseColumns(data, AnomalyTask(), result.notes));
    ASSIGN_OR_RETURN(Table table, Bind(data.table, signature.inputs));
    ASSIGN_OR_RETURN(std::vector<double> weights, RowWeights(data));
    if (!weights.empty()) {
      std::vector<uint32_t> kept;
      for (size_t row = 0; row < weights.size(); ++row) {
        if (weights[row] > 0) kept.push_back(row);
      }
      table = table.Select(std::move(kept));
      std::erase(weights, 0);
      if (std::ranges::adjacent_find(weights, std::not_equal_to()) == weights.end())
        weights.clear();
      std::partial_sum(weights.begin(), weights.end(), weights.begin());
      if (!weights.empty() && std::isinf(weights.back())) {
        return Invalid("the weights are too large to add up; rescale them");
      }
    }
    result.rows = table.rows();
    if (result.rows < 2) return Invalid("an isolation forest needs two rows with a weight above 0");
    ASSIGN_OR_RETURN(Features features,
                     Features::Fit(table, signature.inputs, FeatureOptions::Of(parameters_),
                                   context, result.notes));
    TreeModelParts model{kName, std::move(signature), {}, std::move(features)};
    RETURN_IF_ERROR(Grow(table, weights, context, model));
    ASSIGN_OR_RETURN(result.model, MakeTreeModel(std::move(model)));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const FeatureOptions options = FeatureOptions::Of(parameters_);
    const size_t rows = data.table.rows();
    const size_t products = options.degree > 1 ? options.CountFeatures(data, AnomalyTask()) : 0;
    return rows * (4 * data.table.columns().size() + sizeof(double) * (1 + products)) +
           200 * parameters_.Integer("trees") * SampleRows(rows);
  }

 private:
  size_t SampleRows(size_t rows) const {
    return std::min<size_t>(parameters_.Integer("sample_rows"), rows);
  }

  absl::Status Grow(const Table& table, std::span<const double> running_weights,
                    FitContext& context, TreeModelParts& model) const {
    const size_t sample = SampleRows(table.rows());
    const TreeLimits limits = {parameters_.IsAuto("max_depth")
                                   ? std::bit_width(sample - 1)
                                   : static_cast<size_t>(parameters_.Integer("max_depth")),
                               static_cast<size_t>(parameters_.Integer("max_leaves"))};
    const FeatureValues values(model.features, table, 0, table.rows());
    std::vector<IsolatingTree> forest(parameters_.Integer("trees"));
    std::vector<uint64_t> seeds(forest.size());
    Random seeder(parameters_.Integer("seed"));
    for (uint64_t& seed : seeds) seed = seeder.Below(UINT64_MAX);
    const Interruption interruption(context);
    std::atomic<size_t> done = 0;
    ParallelFor(forest.size(), [&](size_t index) {
      if (interruption.Happened()) return;
      Random random(seeds[index]);
      RandomSplitter splitter(model.features, values,
                              DrawRows(table.rows(), running_weights, sample, random), random);
      auto& [tree, tests, sizes] = forest[index];
      tree = GrowTree(splitter, limits, interruption);
      tests = std::move(splitter.tests());
      for (size_t node = 0; node < tree.nodes(); ++node) sizes.push_back(splitter.size(node));
      context.ReportProgress("growing trees", static_cast<double>(++done) / forest.size());
    });
    RETURN_IF_ERROR(interruption.status());

    Ensemble& ensemble = model.ensemble;
    ensemble.starts = {0};
    ensemble.scale = -std::numbers::ln2 / (MeanDepth(sample) * static_cast<double>(forest.size()));
    ensemble.float_sums = true;
    ensemble.link = Link::kExponential;
    for (IsolatingTree& grown : forest) {
      const auto test_of = [&](size_t split) -> uint32_t {
        ensemble.tests.push_back(std::move(grown.tests[grown.tree.splits[split].column]));
        return ensemble.tests.size() - 1;
      };
      const auto leaf_of = [&](uint32_t node, size_t depth) {
        const double expected = static_cast<double>(depth) + MeanDepth(grown.sizes[node]);
        return ensemble.AddLeaf(std::array{LeafValue{0, expected}});
      };
      AppendTree(grown.tree, test_of, leaf_of, ensemble);
    }
    model.facts.push_back({"sample_rows", static_cast<double>(sample)});
    return absl::OkStatus();
  }

  const Parameters parameters_;
};

}  // namespace
}  // namespace trees

CatalogEntry IsolationForestEntry() {
  CatalogEntry entry = {
      .name = trees::kName,
      .summary = "Scores how few random splits set a row apart, from 0 to 1. It needs no target.",
      .tasks = {&AnomalyTask()},
      .parameters = {trees::TreesParameter("200", "How many trees to average."),
                     {.name = "sample_rows",
                      .type = ParameterSpec::Type::kInteger,
                      .default_value = "256",
                      .help = "How many rows each tree is grown on.",
                      .min = 2,
                      .max = 1e6},
                     trees::MaxDepthParameter("auto", " auto is log2 of sample_rows."),
                     trees::MaxLeavesParameter("0")},
      .create = [](const Parameters& parameters,
                   Learners /*children*/) -> absl::StatusOr<std::unique_ptr<Learner>> {
        return std::make_unique<trees::IsolationForest>(parameters);
      },
      .load = trees::LoadTreeModel};
  entry.parameters.push_back(TaskParameter(entry.tasks));
  std::ranges::move(trees::FeatureOptions::Declare(), std::back_inserter(entry.parameters));
  return entry;
}

}  // namespace learnd
