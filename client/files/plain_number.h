#pragma once

#include <fast_float/fast_float.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// Reading numbers is most of the work of reading a table. fast_float branches on the sign and on
// each digit, and in real data those branches are unpredictable, so the commonest form, digits
// with an optional sign and decimal mark, is read here without them. The result is the same.

namespace learnd::client {

#ifdef __SSE2__
namespace plain_number {

// Below 2^64.
inline constexpr unsigned kMostDigits = 19;
// Up to this many digits, the number without its mark is an exact double, as is a power of ten, so
// their quotient is correctly rounded.
inline constexpr unsigned kExactDigits = 15;

template <class T>
inline constexpr std::array<T, kMostDigits + 1> kPowersOfTen = [] {
  std::array<T, kMostDigits + 1> powers = {1};
  for (size_t index = 1; index < powers.size(); ++index) powers[index] = powers[index - 1] * 10;
  return powers;
}();

// Bit i is set if byte i of the 16 at `text` is a digit.
inline uint64_t DigitBits(const char* text) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text));
  const __m128i shifted = _mm_add_epi8(bytes, _mm_set1_epi8(0x80 - '0'));
  return _mm_movemask_epi8(_mm_cmplt_epi8(shifted, _mm_set1_epi8(-0x80 + 10)));
}

// The value of the `count` digits at `text`, from 1 to 8.
inline uint64_t ReadDigits(const char* text, unsigned count) {
  uint64_t word = 0;
  std::memcpy(&word, text, sizeof(word));
  word = (word & 0x0F0F0F0F0F0F0F0F) << (64 - 8 * count);
  word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
  word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
  return word * (1 + (uint64_t{10000} << 32)) >> 32;
}

// `number` with the `count` digits at `text`, at least 1, written after it.
inline uint64_t AppendDigits(uint64_t number, const char* text, unsigned count) {
  for (; count > 8; count -= 8, text += 8) number = number * 100'000'000 + ReadDigits(text, 8);
  return number * kPowersOfTen<uint64_t>[count] + ReadDigits(text, count);
}

// As ScanNumber, but null for every other form too.
[[gnu::always_inline]] inline const char* Scan(const char* text, char decimal_mark, double& value) {
  // A comparison would write one byte of a register, and so wait for the last number's division.
  const uint64_t negative = (uint64_t{static_cast<uint8_t>(*text ^ '-')} - 1) >> 63;
  uint64_t others = (DigitBits(text) | negative) ^ 0xFFFF;
  // Where the next cell starts waits on this, so the second load is made only if it is needed.
  if ((others & (others - 1)) == 0) others |= ~DigitBits(text + 16) << 16;
  const unsigned mark = __builtin_ctzll(others);
  const unsigned whole = mark - negative;
  if (whole == 0) return nullptr;
  uint64_t number = AppendDigits(0, text + negative, whole);
  unsigned end = mark;
  unsigned decimals = 0;
  if (text[mark] == decimal_mark) {
    end = __builtin_ctzll(others & (others - 1));
    decimals = end - mark - 1;
    if (decimals == 0) return nullptr;
    number = AppendDigits(number, text + mark + 1, decimals);
  }
  if (whole + decimals > kMostDigits || (text[end] | 0x20) == 'e') return nullptr;

  double magnitude = 0;
  if (whole + decimals <= kExactDigits) {
    magnitude = static_cast<double>(static_cast<int64_t>(number)) / kPowersOfTen<double>[decimals];
  } else {
    const auto rounded =
        fast_float::compute_float<fast_float::binary_format<double>>(-int64_t{decimals}, number);
    if (rounded.power2 < 0) return nullptr;
    fast_float::to_float(/*negative=*/false, rounded, magnitude);
  }
  value = std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | negative << 63);
  return text + end;
}

}  // namespace plain_number
#endif

// As ScanNumber, for text with no padding.
[[gnu::noinline]] inline const char* ScanAnyNumber(const char* text, const char* end,
                                                   char decimal_mark, double& value) {
  const auto result = fast_float::from_chars_advanced(
      text, end, value, fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  return result.ec == std::errc() ? result.ptr : nullptr;
}

// Reads the number with which `text` begins and returns its end, or null if there is none. The
// byte at `end`, if the text gets that far, is no part of a number, and kPadding can be read there.
[[gnu::always_inline]] inline const char* ScanNumber(const char* text, const char* end,
                                                     char decimal_mark, double& value) {
#ifdef __SSE2__
  if (const char* stop = plain_number::Scan(text, decimal_mark, value)) return stop;
#endif
  return ScanAnyNumber(text, end, decimal_mark, value);
}

}  // namespace learnd::client
