#include "core/math/kernels/spam_evidence.h"

#include <algorithm>
#include <array>
#include <cmath>

#if defined(__AVX2__) && !defined(__clang__)
// glibc has a vector form of this, but declares it only under -ffast-math.
extern "C" __attribute__((simd("notinbranch"))) float logf(float) noexcept;
#endif

namespace learnd::kernels {

EvidenceSums SumEvidence(const EvidenceCell* cells, const uint32_t* indices, size_t count,
                         RatioPrior prior) {
  constexpr size_t kBlock = 128;
  alignas(64) std::array<EvidenceCell, kBlock> block;
  float ratios = 0;
  float sizes = 0;
  float weighted = 0;
  float arow = 0;
  for (size_t begin = 0; begin < count; begin += kBlock) {
    // Copying first lets the cache misses overlap, and leaves a loop that vectorises.
    const size_t size = std::min(kBlock, count - begin);
    for (size_t i = 0; i < size; ++i) {
      __builtin_prefetch(cells + indices[std::min(begin + i + kBlock, count - 1)]);
      block[i] = cells[indices[begin + i]];
    }
#pragma omp simd reduction(+ : ratios, sizes, weighted, arow)
    for (size_t i = 0; i < size; ++i) {
      const float spam = static_cast<float>(block[i].spam > 0 ? block[i].spam : 0) + prior.spam;
      const float ham = static_cast<float>(block[i].ham > 0 ? block[i].ham : 0) + prior.ham;
      const float ratio = logf(prior.scale * spam / ham);
      ratios += ratio;
      sizes += std::abs(ratio);
      weighted += std::abs(ratio) * static_cast<float>(block[i].ratio_weight);
      arow += static_cast<float>(block[i].arow_weight);
    }
  }
  return {ratios, sizes, weighted, arow};
}

}  // namespace learnd::kernels
