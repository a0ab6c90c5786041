#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "core/math/kernels/vectors.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

// Vector registers of bytes, integers and floats at the CPU level being built, and the few
// operations on them that the compiler's operators lack. Only for the kernels' own sources.

namespace learnd::kernels {

using ByteVector = int8_t __attribute__((vector_size(kVectorBytes)));
using UnsignedByteVector = uint8_t __attribute__((vector_size(kVectorBytes)));
using IntVector = int32_t __attribute__((vector_size(kVectorBytes)));
using FloatVector = float __attribute__((vector_size(kVectorBytes)));

inline constexpr size_t kLanes = kVectorBytes / sizeof(float);
using LaneIndices = std::make_index_sequence<kLanes>;

template <class Vector>
inline Vector Load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <class Vector>
inline void Store(Vector vector, void* to) {
  std::memcpy(to, &vector, sizeof(vector));
}

inline FloatVector ToFloats(IntVector values) {
  return __builtin_convertvector(values, FloatVector);
}

// Lane i of the result is lane Source(i) of `a` followed by `b`.
template <auto Source, class Vector, size_t... Lane>
inline Vector Shuffle(Vector a, Vector b, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, Source(Lane)...);
}

// Every other lane of `a` followed by `b`.
inline IntVector EvenLanes(IntVector a, IntVector b) {
  return Shuffle<[](size_t lane) { return 2 * lane; }>(a, b, LaneIndices());
}
inline IntVector OddLanes(IntVector a, IntVector b) {
  return Shuffle<[](size_t lane) { return 2 * lane + 1; }>(a, b, LaneIndices());
}

// Every lane gets all lanes combined.
template <size_t Distance = kLanes / 2, class Vector, class Combine>
inline Vector Fold(Vector values, Combine combine) {
  if constexpr (Distance == 0) {
    return values;
  } else {
    constexpr auto kPartner = [](size_t lane) { return lane ^ Distance; };
    return Fold<Distance / 2>(combine(values, Shuffle<kPartner>(values, values, LaneIndices())),
                              combine);
  }
}

// Each lane gets the sum of itself and those before it.
template <size_t Distance = 1>
inline IntVector RunningSums(IntVector values) {
  if constexpr (Distance == kLanes) {
    return values;
  } else {
    constexpr auto kEarlier = [](size_t lane) { return lane + kLanes - Distance; };
    return RunningSums<2 * Distance>(values +
                                     Shuffle<kEarlier>(IntVector{}, values, LaneIndices()));
  }
}

// Bit i is the top bit of byte i, of 64.
inline uint64_t TopBits(const uint8_t* bytes) {
  uint64_t bits = 0;
#if defined(__AVX512BW__)
  bits = _mm512_movepi8_mask(Load<__m512i>(bytes));
#elif defined(__SSE2__)
  for (size_t i = 0; i < 64; i += 16) {
    bits |= static_cast<uint64_t>(_mm_movemask_epi8(Load<__m128i>(bytes + i))) << i;
  }
#else
  for (size_t i = 0; i < 64; ++i) bits |= static_cast<uint64_t>(bytes[i] >> 7) << i;
#endif
  return bits;
}

// Appends each of `count` items to one side or the other, by the top bit of its byte in `sides`,
// whose size is a multiple of 64. `left` may be at or before `items`, which have 4 or 8 bytes each.
// Each side needs room for them all.
template <class Item>
inline void Deal(const Item* items, const uint8_t* sides, size_t count, Item*& left, Item*& right) {
#ifdef __AVX512F__
  constexpr size_t kItems = kVectorBytes / sizeof(Item);
  const auto append = [](Item*& to, uint32_t chosen, __m512i loaded) {
    const int size = std::popcount(chosen);
    const uint32_t written = (1U << size) - 1;
    if constexpr (sizeof(*to) == sizeof(uint32_t)) {
      _mm512_mask_storeu_epi32(to, written, _mm512_maskz_compress_epi32(chosen, loaded));
    } else {
      _mm512_mask_storeu_epi64(to, written, _mm512_maskz_compress_epi64(chosen, loaded));
    }
    to += size;
  };
  for (size_t i = 0; i < count; i += kItems) {
    const size_t size = std::min(kItems, count - i);
    const uint32_t present = (1U << size) - 1;
    const uint32_t bits = TopBits(sides + i / 64 * 64) >> i % 64;
    const __m512i loaded = _mm512_maskz_loadu_epi32((1U << size * sizeof(Item) / 4) - 1, items + i);
    append(left, ~bits & present, loaded);
    append(right, bits & present, loaded);
  }
#else
  size_t i = 0;
#ifdef __AVX2__
  constexpr size_t kItems = kVectorBytes / sizeof(Item);
  constexpr uint32_t kAll = (1U << kItems) - 1;
  // For each choice of items, their lanes.
  static constexpr auto kChosenLanes = [] {
    std::array<std::array<uint8_t, kLanes>, kAll + 1> table{};
    for (size_t choice = 0; choice <= kAll; ++choice) {
      for (size_t lane = 0, next = 0; lane < kLanes; ++lane) {
        if ((choice >> (lane * kItems / kLanes) & 1) != 0) table[choice][next++] = lane;
      }
    }
    return table;
  }();
  const auto append = [](Item*& to, uint32_t chosen, __m256i loaded) {
    const __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadu_si64(kChosenLanes[chosen].data()));
    Store(_mm256_permutevar8x32_epi32(loaded, lanes), to);
    to += std::popcount(chosen);
  };
  for (; i + kItems <= count; i += kItems) {
    const uint32_t bits = _mm_movemask_epi8(_mm_loadu_si64(sides + i / 8 * 8)) >> i % 8 & kAll;
    const auto loaded = Load<__m256i>(items + i);
    append(left, bits ^ kAll, loaded);
    append(right, bits, loaded);
  }
#endif
  for (; i < count; ++i) {
    // Both are written, because the processor could not predict a branch.
    *left = *right = items[i];
    left += 1 - (sides[i] >> 7);
    right += sides[i] >> 7;
  }
#endif
}

// table[index] for each index, which is below 16.
inline UnsignedByteVector LookUp(const uint8_t* table, UnsignedByteVector indices) {
#if defined(__AVX512BW__)
  return reinterpret_cast<UnsignedByteVector>(
      _mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xFFFF, Load<__m128i>(table)),
                          reinterpret_cast<__m512i>(indices)));
#elif defined(__AVX2__)
  return reinterpret_cast<UnsignedByteVector>(_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(Load<__m128i>(table)), reinterpret_cast<__m256i>(indices)));
#else
  for (size_t i = 0; i < kVectorBytes; ++i) indices[i] = table[indices[i]];
  return indices;
#endif
}

// Not 0 in the lanes whose byte is in the set of 256 `bits`.
inline UnsignedByteVector Members(const uint8_t* bits, UnsignedByteVector bytes) {
  static constexpr std::array<uint8_t, 16> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
  const UnsignedByteVector index = (bytes >> 3) & 15;
  const UnsignedByteVector eight =
      reinterpret_cast<ByteVector>(bytes) < 0 ? LookUp(bits + 16, index) : LookUp(bits, index);
  return eight & LookUp(kBits.data(), bytes & 7);
}

// IsAbove for each lane, moved by 128 because only signed bytes can be compared at every level.
inline auto AreAbove(uint32_t rule, UnsignedByteVector bins) {
  return reinterpret_cast<ByteVector>(bins - static_cast<uint8_t>((rule >> 8) + 128)) >
         static_cast<int8_t>(rule + 128);
}

// How many of 16 `values` are at most `x`.
inline size_t CountUpTo(const double* values, double x) {
  uint32_t bits = 0;
#if defined(__AVX512F__)
  const auto up_to = [&](size_t i) {
    return _mm512_cmp_pd_mask(_mm512_set1_pd(x), _mm512_loadu_pd(values + i), _CMP_GE_OQ);
  };
  bits = _mm512_kunpackb(up_to(8), up_to(0));
#elif defined(__AVX2__)
  const auto up_to = [&](size_t i) {
    return reinterpret_cast<__m256i>(LoadDoubles(values + i) <= x);
  };
  // Packing leaves two bytes of each comparison, of which one is counted.
  bits = _mm256_movemask_epi8(_mm256_packs_epi16(_mm256_packs_epi32(up_to(0), up_to(4)),
                                                 _mm256_packs_epi32(up_to(8), up_to(12)))) &
         0x55555555;
#else
  for (size_t i = 0; i < 16; ++i) bits |= static_cast<uint32_t>(values[i] <= x) << i;
#endif
  return std::popcount(bits);
}

}  // namespace learnd::kernels
