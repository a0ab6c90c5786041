#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

namespace learnd::kernels {

// What the spam filter knows of one hashed feature. Whole numbers, so that a step can be taken
// back exactly.
struct EvidenceCell {
  int32_t ham = 0;  // Messages that had the feature.
  int32_t spam = 0;
  int32_t ratio_weight = 0;
  int32_t arow_weight = 0;
};

// A feature's log ratio is  r = log(scale (spam + this->spam) / (ham + this->ham)).
struct RatioPrior {
  float ham = 1;
  float spam = 1;
  float scale = 1;
};

struct EvidenceSums {
  float ratios = 0;    // Of r.
  float sizes = 0;     // Of |r|.
  float weighted = 0;  // Of |r| ratio_weight.
  float arow = 0;      // Of arow_weight.
};

// Sums over the cells at `indices`. A count below 0 is taken as 0.
LEARND_KERNEL EvidenceSums SumEvidence(const EvidenceCell* cells, const uint32_t* indices,
                                       size_t count, RatioPrior prior);

}  // namespace learnd::kernels
