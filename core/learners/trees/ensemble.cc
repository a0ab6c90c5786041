#include "core/learners/trees/ensemble.h"

#include <algorithm>
#include <cmath>

namespace learnd::trees {
namespace {

constexpr uint32_t kTreesVersion = 1;

absl::Status CheckTests(const Ensemble& ensemble, const Features& features) {
  for (const Test& test : ensemble.tests) {
    if (test.feature >= features.size()) return Invalid("a split tests a feature that is absent");
    if (std::isnan(test.threshold)) return Invalid("a threshold is not a number");
    const bool named = features[test.feature].kind == Feature::Kind::kCategory;
    if (std::ranges::adjacent_find(test.levels, std::greater_equal()) != test.levels.end() ||
        (named && !test.levels.empty() &&
         test.levels.back() >= features.levels(test.feature).size())) {
      return Invalid("a split lists a category that is unknown or out of order");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const Ensemble& ensemble) {
  if (ensemble.leaf_starts.empty() || ensemble.leaf_starts[0] != 0 ||
      !std::ranges::is_sorted(ensemble.leaf_starts) ||
      ensemble.leaf_starts.back() != ensemble.leaf_values.size()) {
    return Invalid("the leaves do not match their values");
  }
  // So that no sum of them overflows.
  const double most = (ensemble.float_sums ? 1e38 : 1e200) / (ensemble.roots.size() + 1);
  const auto moderate = [&](double value) { return std::abs(value) <= most; };
  bool finite = std::ranges::all_of(ensemble.starts, moderate) &&
                std::abs(ensemble.offset) <= 1e200 && std::abs(ensemble.scale) <= 1e101;
  for (const auto& [output, value] : ensemble.leaf_values) {
    if (output >= ensemble.outputs()) return Invalid("a leaf adds to an output that is absent");
    finite &= moderate(value);
  }
  return finite ? absl::OkStatus() : Invalid("a leaf's value is not finite, or too large to add");
}

template <class T, class Items, class Get>
void SaveEach(StateWriter& state, absl::string_view name, const Items& items, const Get& get) {
  std::vector<T> values(items.size());
  std::ranges::transform(items, values.begin(), get);
  state.Array(name, values);
}

template <class T, class Items, class Set>
absl::Status LoadEach(const StateReader& state, absl::string_view name, bool sets_size,
                      Items& items, const Set& set) {
  ASSIGN_OR_RETURN(const std::vector<T> values,
                   state.Array<T>(name, sets_size ? std::nullopt : std::optional(items.size())));
  items.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) std::invoke(set, items[i]) = values[i];
  return absl::OkStatus();
}

// Calls visit(a value of the stored type, name, whether it is the first of its list, list, member)
// for each field of the tests, splits and leaves.
template <class Trees, class Visit>
void ForEachField(Trees& trees, const Visit& visit) {
  visit(uint32_t{}, "feature", true, trees.tests, &Test::feature);
  visit(uint8_t{}, "missing_right", false, trees.tests, &Test::missing_right);
  visit(double{}, "threshold", false, trees.tests, &Test::threshold);
  visit(uint32_t{}, "test", true, trees.splits, &Split::test);
  for (const size_t side : {0, 1}) {
    visit(uint32_t{}, absl::StrCat("next", side), false, trees.splits,
          [=](auto& split) -> auto& { return split.next[side]; });
    visit(float{}, absl::StrCat("cover", side), false, trees.splits,
          [=](auto& split) -> auto& { return split.cover[side]; });
  }
  visit(uint32_t{}, "output", true, trees.leaf_values, &LeafValue::output);
  visit(double{}, "value", false, trees.leaf_values, &LeafValue::value);
}

}  // namespace

uint32_t Ensemble::AddLeaf(std::span<const LeafValue> values) {
  leaf_values.insert(leaf_values.end(), values.begin(), values.end());
  leaf_starts.push_back(leaf_values.size());
  return kLeaf + leaves() - 1;
}

absl::StatusOr<size_t> Ensemble::Check(const Features& features) const {
  RETURN_IF_ERROR(CheckTests(*this, features));
  RETURN_IF_ERROR(CheckValues(*this));
  std::vector<uint16_t> depths(splits.size());  // 0 until reached.
  const auto reach = [&](uint32_t place, uint16_t depth) {
    if (place >= kLeaf) return place - kLeaf < leaves();
    return place < splits.size() && std::exchange(depths[place], depth) == 0;
  };
  bool sound = true;
  for (const uint32_t root : roots) sound &= reach(root, 1);
  for (size_t index = 0; sound && index < splits.size(); ++index) {
    const Split& split = splits[index];
    if (depths[index] > kMaxDepth) return Invalid("a tree is deeper than the limit of ", kMaxDepth);
    if (!(std::min(split.cover[0], split.cover[1]) >= 0) ||
        !std::isfinite(split.cover[0] + split.cover[1])) {
      return Invalid("a node's share of the training rows is negative or not finite");
    }
    sound = depths[index] > 0 && split.test < tests.size() &&
            reach(split.next[0], depths[index] + 1) && reach(split.next[1], depths[index] + 1);
  }
  if (!sound) return Invalid("its nodes do not form trees");
  return depths.empty() ? 0 : std::ranges::max(depths);
}

void Ensemble::Save(StateWriter state) const {
  state.Scalar("version", kTreesVersion);
  ForEachField(*this, [&]<class T>(T, absl::string_view name, bool, auto& items, auto member) {
    SaveEach<T>(state, name, items, member);
  });
  SaveEach<uint32_t>(state, "level_counts", tests, [](const Test& t) { return t.levels.size(); });
  std::vector<uint32_t> levels;
  for (const Test& test : tests)
    levels.insert(levels.end(), test.levels.begin(), test.levels.end());
  state.Array("levels", levels);
  state.Array("roots", roots);
  state.Array("leaf_starts", leaf_starts);
  state.Array("starts", starts);
  state.Scalar("offset", offset);
  state.Scalar("scale", scale);
  state.Scalar<uint8_t>("float_sums", float_sums);
  state.Scalar("link", static_cast<uint8_t>(link));
}

absl::StatusOr<Ensemble> Ensemble::Load(const StateReader& state) {
  RETURN_IF_ERROR(state.RequireVersion("version", kTreesVersion));
  Ensemble trees;
  absl::Status status;
  ForEachField(trees,
               [&]<class T>(T, absl::string_view name, bool first, auto& items, auto member) {
                 status.Update(LoadEach<T>(state, name, first, items, member));
               });
  RETURN_IF_ERROR(status);
  ASSIGN_OR_RETURN(const auto counts, state.Array<uint32_t>("level_counts", trees.tests.size()));
  ASSIGN_OR_RETURN(const auto levels, state.Array<uint32_t>("levels"));
  std::span<const uint32_t> rest = levels;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > rest.size()) return state.Damaged("a split lacks its categories");
    trees.tests[i].levels.assign(rest.begin(), rest.begin() + counts[i]);
    rest = rest.subspan(counts[i]);
  }
  ASSIGN_OR_RETURN(trees.roots, state.Array<uint32_t>("roots"));
  ASSIGN_OR_RETURN(trees.leaf_starts, state.Array<uint32_t>("leaf_starts"));
  ASSIGN_OR_RETURN(trees.starts, state.Array<double>("starts"));
  ASSIGN_OR_RETURN(trees.offset, state.Scalar<double>("offset"));
  ASSIGN_OR_RETURN(trees.scale, state.Scalar<double>("scale"));
  ASSIGN_OR_RETURN(trees.float_sums, state.Scalar<uint8_t>("float_sums"));
  ASSIGN_OR_RETURN(const uint8_t link, state.Scalar<uint8_t>("link"));
  trees.link = static_cast<Link>(link);
  if (trees.link > Link::kExponential) return state.Damaged("its link is unknown");
  return trees;
}

size_t Ensemble::MemoryBytes() const {
  size_t bytes = tests.size() * sizeof(Test) + splits.size() * sizeof(Split) +
                 (roots.size() + leaf_starts.size()) * sizeof(uint32_t) +
                 leaf_values.size() * sizeof(LeafValue);
  for (const Test& test : tests) bytes += test.levels.size() * sizeof(uint32_t);
  return bytes;
}

}  // namespace learnd::trees
