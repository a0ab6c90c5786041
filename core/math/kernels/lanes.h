#pragma once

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

}  // namespace learnd::kernels
