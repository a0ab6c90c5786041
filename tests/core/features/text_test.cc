#include "core/features/text.h"

#include "tests/support/status.h"

namespace learnd {
namespace {

std::vector<uint32_t> Words(absl::string_view text, uint64_t seed = 0) {
  std::vector<uint32_t> hashes;
  HashWords(text, seed, hashes);
  return hashes;
}

std::vector<uint32_t> Tokens(std::initializer_list<absl::string_view> tokens) {
  std::vector<uint32_t> hashes;
  for (const absl::string_view token : tokens) hashes.push_back(StableHash(token));
  return hashes;
}

TEST(StableHash, IsXxh3) { EXPECT_EQ(StableHash(""), 0x2d06800538d394c2); }

TEST(HashWords, SplitsAtPunctuationAndKeepsRepeats) {
  EXPECT_EQ(Words(" Win, win...NOW 4u!"), Tokens({"win", "win", "now", "4u"}));
  EXPECT_EQ(Words("--"), Tokens({}));
  EXPECT_NE(Words("win", 1), Words("win", 2));
}

TEST(HashWords, IgnoresCaseInAnyScript) {
  EXPECT_EQ(Words("ÉTÉ—Привет «ΟΔΟΣ»"), Words("été привет οδος"));
  EXPECT_EQ(Words("été").size(), 1);
}

TEST(HashWords, MakesWordsOfCurrencySignsAndPictographs) {
  EXPECT_EQ(Words("£100 or $5🎁"), Tokens({"£", "100", "or", "$", "5", "🎁"}));
}

TEST(HashWords, GivesCharactersAndPairsWhereWordsAreNotSpaced) {
  EXPECT_EQ(Words("免费vip领取。奖"),
            Tokens({"免", "费", "免费", "vip", "领", "取", "领取", "奖"}));
}

TEST(HashWords, SeesThroughInvisibleCharactersAndSurvivesBadBytes) {
  EXPECT_EQ(Words("fr\u200bee\u00ad"), Words("free"));
  EXPECT_EQ(Words("one\xff two\xe4\xb8"), Words("one two"));
}

}  // namespace
}  // namespace learnd
