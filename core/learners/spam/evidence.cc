#include "core/learners/spam/evidence.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include "absl/strings/str_format.h"

namespace learnd {
namespace {

constexpr size_t kMostLines = 12;
constexpr size_t kLongestWord = 48;
constexpr double kSlightest = 0.005;

std::string Readable(absl::string_view text) {
  std::string readable;
  for (size_t end = 0; end < text.size() && readable.size() < kLongestWord;) {
    const size_t begin = end;
    UChar32 code = 0;
    U8_NEXT(text.data(), end, text.size(), code);
    absl::StrAppend(&readable,
                    code >= 0 && u_isgraph(code) ? text.substr(begin, end - begin) : "?");
  }
  return readable;
}

// Credits each feature to the word in which it first begins, and takes it out of `contributions`.
void CreditWords(const Passage& passage, const MailFeatures& features, MailHasher& hasher,
                 std::vector<double>& contributions, std::map<std::string, double>& credit) {
  const absl::string_view text = passage.text;
  std::vector<double> by_offset(text.size() + 1);
  hasher.Trace(passage, [&](size_t offset, uint32_t index) {
    const auto place = std::ranges::lower_bound(features.indices, index) - features.indices.begin();
    by_offset[offset] += std::exchange(contributions[place], 0);
  });
  const std::string prefix = passage.name.empty() ? "" : passage.name + ": ";
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(' ', begin), text.size());
    double& sum = credit[prefix + Readable(text.substr(begin, end - begin))];
    for (; begin <= end; ++begin) sum += by_offset[begin];
  }
}

}  // namespace

std::string DescribeEvidence(const SpamFilter& filter, const SpamFilter::Verdict& verdict,
                             std::span<const Passage> passages, const MailFeatures& features,
                             MailHasher& hasher) {
  std::vector<double> contributions =
      filter.shared().experts().Contributions(features, filter.shared().mixer().weights());
  std::map<std::string, double> credit = {{"(this user's own feedback)", verdict.personal}};
  for (const Passage& passage : passages)
    CreditWords(passage, features, hasher, contributions, credit);
  std::vector<std::pair<std::string, double>> ranked(credit.begin(), credit.end());
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return -std::abs(entry.second); });
  std::string lines;
  for (const auto& [words, weight] : ranked | std::views::take(kMostLines)) {
    if (std::abs(weight) < kSlightest) break;
    absl::StrAppendFormat(&lines, "%s%+.2f %s", lines.empty() ? "" : "\n", weight, words);
  }
  return lines;
}

}  // namespace learnd
