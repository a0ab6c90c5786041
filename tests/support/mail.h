#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/math/random.h"
#include "tests/support/process.h"
#include "tests/support/real_data.h"

namespace learnd {

struct LabelledMail {
  std::string bytes;
  bool spam = false;
};

// Words of a made-up language. Each topic has 300 of its own, of which a third of the words are.
inline std::string Prose(uint64_t topic, size_t words, Random& random) {
  std::string text;
  for (size_t i = 1; i <= words; ++i) {
    uint64_t code =
        (random.Below(3) == 0 ? 1000 * (topic + 1) : 0) + random.Below(1 + random.Below(300));
    code = (code + 1) * 0x9E3779B97F4A7C15 >> 20;
    for (size_t left = 3 + code % 5; left > 0; --left)
      text += static_cast<char>('a' + (code /= 26) % 26);
    text += i % 10 == 0 || i == words ? '\n' : ' ';
  }
  return text;
}

// A different message for each number. Topic 0 is ham and 1 is spam.
inline std::string MadeUpMail(uint64_t topic, uint64_t number) {
  Random random(number * 16 + topic);
  const std::string subject = Prose(topic, 4, random);
  return absl::StrCat("From: sender", random.Below(50),
                      "@example.org\nTo: reader@example.net\nSubject: ", subject, "Message-ID: <",
                      random.Below(1'000'000'000), "@example.org>\n\n", Prose(topic, 60, random));
}

// Unpacks the SpamAssassin corpus and gives the path of its index.
inline std::string UnpackCorpus(const TemporaryFolder& folder) {
  const std::string archive = RealData("mail/spamassassin.tar.xz");
  EXPECT_EQ(Process({"/bin/tar", "-xJf", archive, "-C", folder.Path("")}).Wait().err, "");
  return folder.Path("index");
}

// That corpus, in an order that `seed` decides.
inline std::vector<LabelledMail> ShuffledCorpus(uint64_t seed) {
  const TemporaryFolder folder;
  const std::string index = ReadFile(UnpackCorpus(folder));
  std::vector<LabelledMail> corpus;
  for (const absl::string_view line : absl::StrSplit(index, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> words = absl::StrSplit(line, ' ');
    corpus.push_back({ReadFile(folder.Path(words.second)), words.first == "spam"});
  }
  Random(seed).Shuffle(std::span(corpus));
  return corpus;
}

}  // namespace learnd
