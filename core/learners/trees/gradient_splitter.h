#pragma once

#include <vector>

#include "core/learners/trees/grower.h"
#include "core/math/kernels/tree_gradients.h"
#include "core/math/quick_random.h"

namespace learnd::trees {

struct GradientOptions {
  double l1 = 0;
  double l2 = 0;
  double min_gain = 0;
  double min_leaf_rows = 1;
  double row_fraction = 1;
  double column_fraction = 1;
  double split_noise = 0;
  bool keeps_leaf_rows = false;
};

// Splits to reduce a second-order approximation of a loss. Histograms of gradients are built for
// the smaller child of a split, and taken from the parent's for the other. Threads share the rows
// if there are many, and otherwise the panels; the sums are exact, so the tree is the same.
// Serves one tree after another.
class GradientSplitter final : public Splitter {
 public:
  // The references must outlive it.
  GradientSplitter(const BinnedRows& rows, const RowPanels& panels, GradientOptions options,
                   size_t threads, const Interruption& interruption);

  // Begins a tree on a sample of the rows that are not `left_out`, which may be null.
  void Reset(const float* gradients, const float* hessians, kernels::GradientSizes sizes,
             const uint8_t* left_out, uint64_t seed);
  Cut SearchRoot() override;
  std::array<Cut, 2> Divide(uint32_t node, const Cut& cut, uint32_t left, bool search) override;

  // The penalised Newton step for a node's rows.
  double Step(uint32_t node) const;
  // Of a leaf, only with keeps_leaf_rows.
  std::vector<uint32_t> RowsOf(uint32_t node) const;

 private:
  using Pair = kernels::GradientPair;

  struct Node {
    Pair total = 0;
    Pair left = 0;  // Of its best cut.
    size_t rows = 0;
    Pair* histograms = nullptr;
  };
  // The best cut of a node among some columns.
  struct Candidate {
    double merit = 0;
    Pair left = 0;
    Cut cut;
  };
  // What the columns of one node share.
  struct Search {
    uint32_t node = 0;
    bool wanted = false;
    kernels::Penalties penalties;
    double hessian_of_row = 0;
    double score = 0;             // Of the node left whole.
    std::vector<uint32_t> tried;  // By panel: a bit for each column to try.
    std::vector<float> luck;      // By column: what is added to its gain.
    std::vector<Candidate> best;  // By panel.
  };

  std::span<uint32_t>& Segment(uint32_t node, size_t shard) {
    return segments_[node * shards_ + shard];
  }
  Pair* TakeHistograms();
  void Release(uint32_t node);
  void Prepare(uint32_t node, Search& search);
  void DrawColumns(Search& search);
  void Build(uint32_t node, size_t shard, size_t panel, Pair* histograms);
  // Builds the histograms of the first search's node. If the second node has some, they are its
  // parent's, and the first's are taken from them. Then searches both.
  void BuildAndSearch(Search& built, Search* other);
  void SearchPanel(size_t panel, Search& search) const;
  void TryNumbers(uint32_t column, const Search& search, Candidate& best) const;
  void TryCategories(uint32_t column, const Search& search, Candidate& best) const;
  // Takes over `best` if `found` is better, and says whether it did.
  bool Improves(const kernels::GradientCut& found, uint32_t column, const Search& search,
                double handicap, Candidate& best) const;
  Cut Conclude(const Search& search);

  const BinnedRows& binned_;
  const RowPanels& panels_;
  const GradientOptions options_;
  const Interruption& interruption_;
  const size_t threads_;
  const size_t shards_;
  size_t total_bins_ = 0;
  QuickRandom random_{0};
  double gradient_scale_ = 1;
  double hessian_scale_ = 1;
  double gain_unit_ = 1;   // The gain that a score of 1 stands for.
  double dispersion_ = 0;  // What a split of pure noise gains on average.
  std::vector<uint32_t> shuffled_columns_;
  BufferWriter<Pair> pairs_;
  BufferWriter<uint32_t> rows_;
  BufferWriter<uint32_t> scratch_;
  std::vector<Node> nodes_;
  std::vector<std::span<uint32_t>> segments_;  // By node and shard.
  std::vector<BufferWriter<Pair>> histograms_;
  std::vector<Pair*> spare_histograms_;
  std::vector<Pair*> shard_histograms_;  // For each shard but the first.
  std::array<Search, 2> searches_;
};

// The most that one splitter keeps of histograms that it could build again.
inline constexpr size_t kMostHistogramBytes = 256 << 20;

}  // namespace learnd::trees
