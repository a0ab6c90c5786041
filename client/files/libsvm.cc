// LIBSVM: a label, then INDEX:VALUE pairs, with optional "qid:" and "# comment".

#include <charconv>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/files/formats.h"
#include "client/files/plain_number.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr char kFeaturesColumn[] = "features";

bool IsSpace(char byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }

absl::string_view WordAt(const char* at) {
  size_t size = 0;
  while (!IsSpace(at[size]) && at[size] != '\n' && at[size] != '#') ++size;
  return {at, size};
}

// One line's label, as written, and entries.
struct Line {
  // `text` is followed by its line feed, and has kPadding after that.
  absl::Status Read(absl::string_view text) {
    indices.clear();
    values.clear();
    const char* at = text.begin();
    while (IsSpace(*at)) ++at;
    label = WordAt(at);
    if (absl::StrContains(label, ':')) label = "";
    for (at += label.size();;) {
      while (IsSpace(*at)) ++at;
      if (*at == '\n' || *at == '#') return absl::OkStatus();
      uint32_t index = 0;
      double value = 0;
      const auto [colon, error] = std::from_chars(at, text.end(), index);
      const char* stop = nullptr;
      if (error == std::errc() && *colon == ':') {
        stop = ScanNumber(colon + (colon[1] == '+' ? 2 : 1), text.end() + 1, '.', value);
      }
      if (stop != nullptr && (IsSpace(*stop) || *stop == '\n' || *stop == '#')) {
        indices.push_back(index);
        values.push_back(static_cast<float>(value));
        at = stop;
        continue;
      }
      const absl::string_view word = WordAt(at);
      if (!absl::StartsWith(word, "qid:")) {
        return Invalid(Quoted(word), " is not INDEX:VALUE, a whole number below 2^32 and a number");
      }
      at += word.size();
    }
  }
  bool empty() const { return label.empty() && indices.empty(); }

  absl::string_view label;
  std::vector<uint32_t> indices;
  std::vector<float> values;
};

auto LinesOf(absl::string_view text) {
  return absl::StrSplit(text.substr(0, text.size() - 1), '\n');
}

class LibsvmFormat : public TextFormat {
 public:
  absl::Status Parse(absl::string_view text, BlockBuilder& block) const override {
    if (text.empty()) return absl::OkStatus();
    ColumnReader& labels = block.columns()[0];
    ColumnReader& features = block.columns()[1];
    Line line;
    for (const absl::string_view written : LinesOf(text)) {
      RETURN_IF_ERROR(line.Read(written));
      if (line.empty()) {
        block.SkipLine();
        continue;
      }
      if (absl::Status status = labels.SetCell(block.row(), line.label); !status.ok()) {
        return block.Blame(labels, status);
      }
      if (absl::Status status = features.SetSparse(block.row(), line.indices, line.values);
          !status.ok()) {
        return block.Blame(features, status);
      }
      block.EndRow(written);
    }
    return absl::OkStatus();
  }
};

}  // namespace

bool LooksLikeLibsvm(absl::string_view text) {
  if (text.empty()) return false;
  Line line;
  for (const absl::string_view written : LinesOf(text)) {
    if (!line.Read(written).ok()) return false;
    if (!line.label.empty() && !ReadNumber(line.label, {})) return false;
    if (!line.indices.empty()) return true;
  }
  return false;
}

absl::StatusOr<TextLayout> InspectLibsvm(const Prefix& prefix, const ReadOptions& options) {
  TextLayout layout = {.format = std::make_unique<LibsvmFormat>(),
                       .rules = {.missing = options.missing, .literal = options.literal},
                       .default_target = kLabelColumn};
  ASSIGN_OR_RETURN(layout.plans,
                   PlanColumns(prefix.file, {kLabelColumn, kFeaturesColumn}, options));
  if (!layout.plans[1].type) layout.plans[1].type = ColumnType::kSparse;
  std::vector<Sample> samples(2);
  Line line;
  for (const absl::string_view written : LinesOf(prefix.text)) {
    if (line.Read(written).ok()) samples[0].push_back(line.label);
  }
  GuessTypes(samples, layout.rules, layout.plans, layout.notes);
  return layout;
}

}  // namespace learnd::client
