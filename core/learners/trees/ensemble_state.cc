// Writing a forest takes a good part of the time that growing it does, so whole numbers are stored
// as LEB128, and places as distances, which makes a split about 7 bytes instead of 20.

#include <bit>

#include "core/learners/trees/ensemble.h"

namespace learnd::trees {
namespace {

constexpr uint32_t kTreesVersion = 1;

class NumberWriter {
 public:
  explicit NumberWriter(size_t most) : bytes_(most * kMostBytes), next_(bytes_.data()) {}

  void Add(uint64_t number) {
    for (; number >= 128; number >>= 7) *next_++ = number | 128;
    *next_++ = number;
  }
  std::span<const uint8_t> bytes() const { return {bytes_.data(), next_}; }

 private:
  static constexpr size_t kMostBytes = 5;  // No number has over 35 bits.

  BufferWriter<uint8_t> bytes_;
  uint8_t* next_;
};

class NumberReader {
 public:
  explicit NumberReader(std::span<const uint8_t> bytes) : rest_(bytes) {}

  // 0 past the end.
  uint64_t Take() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const uint8_t byte = rest_.front();
      rest_ = rest_.subspan(1);
      number |= uint64_t{byte & 127U} << shift;
      if (byte < 128) return number;
    }
    failed_ = true;
    return 0;
  }
  // The length of a list whose items follow, and so cannot outnumber the bytes left.
  size_t TakeCount() {
    const uint64_t count = Take();
    failed_ |= count > rest_.size();
    return failed_ ? 0 : count;
  }
  bool ended_cleanly() const { return rest_.empty() && !failed_; }

 private:
  std::span<const uint8_t> rest_;
  bool failed_ = false;
};

// A split is told by its distance from its parent, and a leaf by that from the last leaf.
class PlaceCoder {
 public:
  uint64_t Encode(uint32_t parent, uint32_t place) {
    const bool leaf = place >= kLeaf;
    const uint32_t distance = place - (leaf ? last_leaf_ : parent);
    last_leaf_ = leaf ? place : last_leaf_;
    const uint32_t zigzag = distance << 1 ^ -(distance >> 31);
    return uint64_t{zigzag} << 1 | static_cast<uint64_t>(leaf);
  }
  uint32_t Decode(uint32_t parent, uint64_t code) {
    const auto zigzag = static_cast<uint32_t>(code >> 1);
    const uint32_t distance = zigzag >> 1 ^ -(zigzag & 1);
    return (code & 1) != 0 ? last_leaf_ += distance : parent + distance;
  }

 private:
  uint32_t last_leaf_ = kLeaf;
};

// Most covers are counts of rows. Any other is its bits.
uint64_t EncodeCover(float cover) {
  const auto whole = static_cast<uint32_t>(std::min(cover, 1e9F));
  return static_cast<float>(whole) == cover ? uint64_t{whole} << 1
                                            : uint64_t{std::bit_cast<uint32_t>(cover)} << 1 | 1;
}
float DecodeCover(uint64_t code) {
  const auto number = static_cast<uint32_t>(code >> 1);
  return (code & 1) != 0 ? std::bit_cast<float>(number) : static_cast<float>(number);
}

void SaveTests(std::span<const Test> tests, StateWriter& state) {
  std::vector<double> thresholds;
  size_t levels = 0;
  for (const Test& test : tests) levels += test.levels.size();
  NumberWriter numbers(3 * tests.size() + levels);
  for (const Test& test : tests) {
    thresholds.push_back(test.threshold);
    numbers.Add(test.feature);
    numbers.Add(test.missing_right ? 1 : 0);
    numbers.Add(test.levels.size());
    uint32_t last = 0;
    for (const uint32_t level : test.levels) numbers.Add(level - std::exchange(last, level));
  }
  state.Array("thresholds", thresholds);
  state.Array("tests", numbers.bytes());
}

absl::Status LoadTests(const StateReader& state, std::vector<Test>& tests) {
  ASSIGN_OR_RETURN(const auto thresholds, state.Array<double>("thresholds"));
  ASSIGN_OR_RETURN(const auto bytes, state.Array<uint8_t>("tests"));
  NumberReader numbers(bytes);
  tests.reserve(thresholds.size());
  for (const double threshold : thresholds) {
    Test& test = tests.emplace_back(Test{.threshold = threshold});
    test.feature = numbers.Take();
    test.missing_right = numbers.Take() != 0;
    test.levels.resize(numbers.TakeCount());
    uint32_t last = 0;
    for (uint32_t& level : test.levels) level = last += numbers.Take();
  }
  return numbers.ended_cleanly() ? absl::OkStatus() : state.Damaged("its tests are malformed");
}

void SaveSplits(std::span<const Split> splits, StateWriter& state) {
  NumberWriter numbers(1 + 5 * splits.size());
  PlaceCoder places;
  numbers.Add(splits.size());
  for (uint32_t index = 0; index < splits.size(); ++index) {
    numbers.Add(splits[index].test);
    for (const uint32_t next : splits[index].next) numbers.Add(places.Encode(index, next));
    for (const float cover : splits[index].cover) numbers.Add(EncodeCover(cover));
  }
  state.Array("splits", numbers.bytes());
}

absl::Status LoadSplits(const StateReader& state, std::vector<Split>& splits) {
  ASSIGN_OR_RETURN(const auto bytes, state.Array<uint8_t>("splits"));
  NumberReader numbers(bytes);
  PlaceCoder places;
  splits.resize(std::min(numbers.TakeCount(), bytes.size() / 5));
  for (uint32_t index = 0; index < splits.size(); ++index) {
    splits[index].test = numbers.Take();
    for (uint32_t& next : splits[index].next) next = places.Decode(index, numbers.Take());
    for (float& cover : splits[index].cover) cover = DecodeCover(numbers.Take());
  }
  return numbers.ended_cleanly() ? absl::OkStatus() : state.Damaged("its splits are malformed");
}

void SaveLeaves(const Ensemble& trees, StateWriter& state) {
  NumberWriter numbers(1 + trees.leaves() + trees.leaf_values.size());
  numbers.Add(trees.leaves());
  for (uint32_t leaf = 0; leaf < trees.leaves(); ++leaf)
    numbers.Add(trees.leaf(kLeaf + leaf).size());
  std::vector<double> values;
  values.reserve(trees.leaf_values.size());
  for (const auto& [output, value] : trees.leaf_values) {
    numbers.Add(output);
    values.push_back(value);
  }
  state.Array("leaves", numbers.bytes());
  state.Array("values", values);
}

absl::Status LoadLeaves(const StateReader& state, Ensemble& trees) {
  ASSIGN_OR_RETURN(const auto bytes, state.Array<uint8_t>("leaves"));
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("values"));
  NumberReader numbers(bytes);
  trees.leaf_starts.resize(1 + numbers.TakeCount());
  for (size_t leaf = 0; leaf < trees.leaves(); ++leaf) {
    trees.leaf_starts[leaf + 1] = trees.leaf_starts[leaf] + numbers.Take();
  }
  trees.leaf_values.reserve(values.size());
  for (const double value : values)
    trees.leaf_values.push_back({static_cast<uint32_t>(numbers.Take()), value});
  return numbers.ended_cleanly() ? absl::OkStatus() : state.Damaged("its leaves are malformed");
}

}  // namespace

void Ensemble::Save(StateWriter state) const {
  state.Scalar("version", kTreesVersion);
  SaveTests(tests, state);
  SaveSplits(splits, state);
  SaveLeaves(*this, state);
  state.Array("roots", roots);
  state.Array("starts", starts);
  state.Scalar("offset", offset);
  state.Scalar("scale", scale);
  state.Scalar<uint8_t>("float_sums", float_sums);
  state.Scalar("link", static_cast<uint8_t>(link));
}

absl::StatusOr<Ensemble> Ensemble::Load(const StateReader& state) {
  RETURN_IF_ERROR(state.RequireVersion("version", kTreesVersion));
  Ensemble trees;
  RETURN_IF_ERROR(LoadTests(state, trees.tests));
  RETURN_IF_ERROR(LoadSplits(state, trees.splits));
  RETURN_IF_ERROR(LoadLeaves(state, trees));
  ASSIGN_OR_RETURN(trees.roots, state.Array<uint32_t>("roots"));
  ASSIGN_OR_RETURN(trees.starts, state.Array<double>("starts"));
  ASSIGN_OR_RETURN(trees.offset, state.Scalar<double>("offset"));
  ASSIGN_OR_RETURN(trees.scale, state.Scalar<double>("scale"));
  ASSIGN_OR_RETURN(trees.float_sums, state.Scalar<uint8_t>("float_sums"));
  ASSIGN_OR_RETURN(const uint8_t link, state.Scalar<uint8_t>("link"));
  trees.link = static_cast<Link>(link);
  if (trees.link > Link::kExponential) return state.Damaged("its link is unknown");
  return trees;
}

}  // namespace learnd::trees
