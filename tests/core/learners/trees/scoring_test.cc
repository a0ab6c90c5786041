// Random trees, scored and explained both by the product and by the definitions. ctest runs these
// once at each CPU level.

#include <bit>
#include <cmath>

#include "core/evaluate/tasks.h"
#include "core/learners/trees/tree_model.h"
#include "tests/core/learners/trees/fixtures.h"

namespace learnd::trees {
namespace {

struct Shape {
  size_t trees = 0;
  size_t leaves = 0;
  size_t values = 0;  // How many different thresholds, and categories, a feature has.
  bool float_sums = false;
  uint32_t outputs = 1;
  bool mixed_leaves = false;  // Whether one tree adds to several outputs.
};

// Three numbers and two category codes.
constexpr size_t kColumns = 5;
bool IsCode(size_t column) { return column >= 3; }
using Row = std::array<double, kColumns>;

class RandomTrees {
 public:
  RandomTrees(Shape shape, uint64_t seed) : shape_(shape), random_(seed) {
    trees_.float_sums = shape.float_sums;
    trees_.offset = 3;
    trees_.scale = 0.7;
    for (size_t k = 0; k < shape.outputs; ++k) trees_.starts.push_back(random_.Normal());
    for (size_t tree = 0; tree < shape.trees; ++tree) {
      trees_.roots.push_back(Grow(1 + random_.Below(shape.leaves), tree % shape.outputs));
    }
  }

  // From the trees as they are stored and loaded.
  std::unique_ptr<Model> MakeModel() const {
    Signature signature{shape_.outputs > 1 ? &ClassificationTask() : &RegressionTask()};
    std::vector<Feature> features;
    for (uint32_t c = 0; c < kColumns; ++c) {
      signature.inputs.push_back({absl::StrCat("x", c)});
      features.push_back(
          {.kind = IsCode(c) ? Feature::Kind::kCode : Feature::Kind::kNumber, .input = c});
    }
    std::vector<std::string> labels;
    while (shape_.outputs > 1 && labels.size() < shape_.outputs)
      labels.push_back(absl::StrCat(labels.size()));
    StateWriter state;
    trees_.Save(state.Child("trees"));
    const std::string stored = std::move(state).Finish();
    return Must(MakeTreeModel(
        {kBoostedTrees, signature, labels, Features(features, std::vector<Levels>(kColumns)),
         Must(Ensemble::Load(Must(StateReader::Open(stored)).Child("trees")))}));
  }

  // Thresholds, their neighbours and odd values.
  Row DrawRow() {
    constexpr std::array<double, 6> kOdd = {NAN, NAN, INFINITY, -INFINITY, -0.0, -1};
    Row row;
    for (size_t c = 0; c < kColumns; ++c) {
      const double value =
          IsCode(c) ? static_cast<double>(random_.Below(shape_.values + 2)) : Threshold();
      const double near = std::nextafter(value, value + static_cast<double>(random_.Below(3)) - 1);
      row[c] = random_.Below(5) == 0 ? kOdd[random_.Below(kOdd.size())] : IsCode(c) ? value : near;
    }
    return row;
  }

  template <class Sum>
  double PlainWalk(const Row& row, uint32_t output) const {
    auto sum = static_cast<Sum>(trees_.starts[output]);
    for (uint32_t place : trees_.roots) {
      while (place < kLeaf) place = trees_.splits[place].next[Side(place, row)];
      sum += static_cast<Sum>(ValueOf(place, output));
    }
    return trees_.offset + trees_.scale * sum;
  }

  // The score when only the columns whose bits are in `known` are known.
  double Expected(const Row& row, uint32_t output, unsigned known) const {
    double sum = trees_.starts[output];
    for (const uint32_t root : trees_.roots) sum += ExpectedBelow(root, row, output, known);
    return trees_.offset + trees_.scale * sum;
  }

 private:
  double Threshold() { return (static_cast<double>(random_.Below(shape_.values)) - 3) / 7; }

  uint32_t Grow(size_t leaves, uint32_t output) {
    if (leaves == 1) {
      std::vector<LeafValue> values;
      for (uint32_t k = 0; k < shape_.outputs; ++k) {
        if (shape_.mixed_leaves ? random_.Below(2) == 0 : k == output)
          values.push_back({k, random_.Normal()});
      }
      return trees_.AddLeaf(values);
    }
    Test test{static_cast<uint32_t>(random_.Below(kColumns)), random_.Below(2) == 0, Threshold()};
    for (uint32_t level = 0; IsCode(test.feature) && level < shape_.values; ++level) {
      if (random_.Below(2) == 0) test.levels.push_back(level);
    }
    const uint32_t index = trees_.splits.size();
    trees_.tests.push_back(test);
    trees_.splits.push_back(
        {index,
         {},
         {static_cast<float>(random_.Below(20)), static_cast<float>(1 + random_.Below(20)) / 4}});
    const size_t left = 1 + random_.Below(leaves - 1);
    const std::array<uint32_t, 2> next = {Grow(left, output), Grow(leaves - left, output)};
    trees_.splits[index].next = next;
    return index;
  }

  bool Side(uint32_t place, const Row& row) const {
    const Test& test = trees_.tests[trees_.splits[place].test];
    const double value = row[test.feature];
    if (std::isnan(value)) return test.missing_right;
    if (!IsCode(test.feature)) return value > test.threshold;
    return std::binary_search(test.levels.begin(), test.levels.end(), value);
  }

  double ValueOf(uint32_t leaf, uint32_t output) const {
    for (const LeafValue& own : trees_.leaf(leaf)) {
      if (own.output == output) return own.value;
    }
    return 0;
  }

  double ExpectedBelow(uint32_t place, const Row& row, uint32_t output, unsigned known) const {
    if (place >= kLeaf) return ValueOf(place, output);
    const auto& [test, next, cover] = trees_.splits[place];
    if ((known >> trees_.tests[test].feature & 1) != 0) {
      return ExpectedBelow(next[Side(place, row)], row, output, known);
    }
    return (cover[0] * ExpectedBelow(next[0], row, output, known) +
            cover[1] * ExpectedBelow(next[1], row, output, known)) /
           (cover[0] + cover[1]);
  }

  Shape shape_;
  Random random_;
  Ensemble trees_;
};

Table TableOf(std::span<const Row> rows) {
  std::vector<NamedColumn> columns;
  for (size_t c = 0; c < kColumns; ++c) {
    columns.push_back(
        {absl::StrCat("x", c), Drawn(rows.size(), [&](size_t r) { return rows[r][c]; })});
  }
  return Table(columns);
}

TEST(TreeScoring, EqualsAPlainWalkBitForBit) {
  const std::vector<Shape> shapes = {{40, 32, 10, true},
                                     {40, 64, 254, true},
                                     {20, 300, 255, true},
                                     {20, 300, 900, false},
                                     {30, 20, 900, true, 3},
                                     {4, 3000, 2, false},
                                     {10, 100, 40, false, 4, true},
                                     {1500, 3, 17, true},
                                     {3, 1, 5, true}};
  for (size_t index = 0; index < shapes.size(); ++index) {
    const Shape shape = shapes[index];
    RandomTrees trees(shape, index);
    const std::unique_ptr<Model> model = trees.MakeModel();
    for (const size_t count : {1, 15, 16, 257, 1030}) {
      std::vector<Row> rows(count);
      for (Row& row : rows) row = trees.DrawRow();
      const Column scores = Predicted(*model, TableOf(rows)).columns().back().column;
      for (size_t r = 0; r < count; ++r) {
        for (uint32_t k = 0; k < shape.outputs; ++k) {
          ASSERT_EQ(scores.number(r, k), shape.float_sums ? trees.PlainWalk<float>(rows[r], k)
                                                          : trees.PlainWalk<double>(rows[r], k))
              << "shape " << index << ", row " << r << " of " << count;
        }
      }
    }
  }
}

TEST(TreeShap, EqualsShapleyValuesByTheirDefinition) {
  constexpr std::array<double, kColumns + 1> kFactorials = {1, 1, 2, 6, 24, 120};
  for (const Shape shape :
       {Shape{6, 60, 6}, Shape{6, 30, 6, false, 3}, Shape{3, 30, 6, false, 3, true}}) {
    RandomTrees trees(shape, 1);
    std::vector<Row> rows(shape.outputs == 1 ? 40 : 12);
    for (Row& row : rows) row = trees.DrawRow();
    const Table outputs = Predicted(*trees.MakeModel(), TableOf(rows), true);
    for (size_t r = 0; r < rows.size(); ++r) {
      const uint32_t output = shape.outputs == 1 ? 0 : outputs.column(0).code(r);
      const auto value_of = [&](unsigned known) { return trees.Expected(rows[r], output, known); };
      EXPECT_NEAR(outputs.Find("baseline")->number(r), value_of(0), 1e-12);
      for (size_t c = 0; c < kColumns; ++c) {
        double shapley = 0;
        for (unsigned known = 0; known < 1U << kColumns; ++known) {
          if ((known >> c & 1) != 0) continue;
          const size_t size = std::popcount(known);
          shapley += kFactorials[size] * kFactorials[kColumns - 1 - size] / kFactorials[kColumns] *
                     (value_of(known | 1U << c) - value_of(known));
        }
        EXPECT_NEAR(outputs.Find("shap")->number(r, c), shapley, 1e-12);
      }
    }
  }
}

// Unwinding a path, as the published algorithm does, loses all digits long before this depth.
TEST(TreeShap, AddsUpInATreeOfDepth400) {
  constexpr uint32_t kDepth = 400;
  Ensemble chain{.roots = {0}, .starts = {0}};
  std::vector<Feature> features;
  for (uint32_t i = 0; i < kDepth; ++i) {
    features.push_back({.element = i});
    chain.tests.push_back({i});
    const uint32_t leaf = chain.AddLeaf(std::array{LeafValue{0, std::sin(i)}});
    chain.splits.push_back(
        {i, {i + 1 < kDepth ? i + 1 : kLeaf, leaf}, {static_cast<float>(kDepth - i), 1}});
  }
  const auto model = Must(MakeTreeModel({kBoostedTrees,
                                         {&RegressionTask(), {{"x", ColumnType::kVector, kDepth}}},
                                         {},
                                         Features(features, {Levels()}),
                                         chain}));
  std::vector<double> row(kDepth);
  row[390] = 1;
  const Table outputs =
      Predicted(*model, Table({{"x", Column::Vectors(Buffer<double>(row), kDepth)}}), true);
  double sum = outputs.Find("baseline")->number(0);
  for (size_t i = 0; i < kDepth; ++i) sum += outputs.Find("shap")->number(0, i);
  EXPECT_NEAR(sum, std::sin(390), 1e-11);
}

}  // namespace
}  // namespace learnd::trees
