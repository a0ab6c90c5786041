#include "client/cli/text.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace learnd::client {
namespace {

// One very long cell does not push its whole column apart.
constexpr size_t kMostColumnWidth = 60;

// The character at `offset`, which moves past it. Negative if the bytes are not UTF-8.
UChar32 NextCharacter(absl::string_view text, size_t& offset) {
  UChar32 character = 0;
  U8_NEXT(reinterpret_cast<const uint8_t*>(text.data()), offset, text.size(), character);
  return character;
}

size_t DisplayWidth(absl::string_view text) {
  size_t width = 0;
  for (size_t offset = 0; offset < text.size();) {
    const UChar32 character = NextCharacter(text, offset);
    if ((U_GET_GC_MASK(character) & (U_GC_MN_MASK | U_GC_ME_MASK | U_GC_CF_MASK)) != 0) continue;
    const int32_t kind = u_getIntPropertyValue(character, UCHAR_EAST_ASIAN_WIDTH);
    width += kind == U_EA_WIDE || kind == U_EA_FULLWIDTH ? 2 : 1;
  }
  return width;
}

}  // namespace

std::string Printable(absl::string_view text, absl::string_view kept) {
  std::string printable;
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    const UChar32 character = NextCharacter(text, offset);
    const absl::string_view bytes = text.substr(start, offset - start);
    const bool obeyed = character < 0 || u_charType(character) == U_CONTROL_CHAR ||
                        u_hasBinaryProperty(character, UCHAR_BIDI_CONTROL) != 0;
    if (!obeyed || absl::StrContains(kept, bytes)) {
      printable.append(bytes.data(), bytes.size());
    } else if (character == '\n' || character == '\t') {
      printable += character == '\n' ? "\\n" : "\\t";
    } else {
      for (const unsigned char byte : bytes) absl::StrAppendFormat(&printable, "\\x%02x", byte);
    }
  }
  return printable;
}

std::string Grouped(uint64_t number) {
  if (number < 1000) return absl::StrCat(number);
  return absl::StrFormat("%s,%03d", Grouped(number / 1000), number % 1000);
}

std::string Count(uint64_t count, absl::string_view noun) {
  return absl::StrCat(Grouped(count), " ", noun, count == 1 ? "" : "s");
}

std::string ByteSize(uint64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  auto size = static_cast<double>(bytes) / 1000;
  const char* prefix = "kMGTPE";
  for (; size >= 1000; ++prefix) size /= 1000;
  return absl::StrFormat("%.1f %cB", size, *prefix);
}

std::string Rounded(double number) {
  const bool whole =
      std::abs(number) < 1e15 && (number == std::floor(number) || std::abs(number) >= 1e5);
  return whole ? absl::StrFormat("%.0f", number) : absl::StrFormat("%.6g", number);
}

Grid::Grid(std::vector<std::string> header) : header_rows_(1) { Add(std::move(header)); }

void Grid::Add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = Printable(cell);
  rows_.push_back(std::move(row));
}

bool Grid::IsNumeric(size_t column) const {
  return header_rows_ > 0 && column > 0 &&
         std::all_of(rows_.begin() + 1, rows_.end(), [column](const auto& row) {
           return column >= row.size() ||
                  row[column].find_first_not_of("0123456789.,+-e kMGTB") == std::string::npos;
         });
}

std::string Grid::Render(size_t indent) const {
  if (rows_.size() == header_rows_) return "";
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(DisplayWidth(row[column]), widths[column], kMostColumnWidth);
    }
  }
  std::vector<bool> numeric;
  for (size_t column = 0; column < widths.size(); ++column) numeric.push_back(IsNumeric(column));

  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent, ' ');
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string& cell = row[column];
      const std::string gap(widths[column] - std::min(widths[column], DisplayWidth(cell)), ' ');
      absl::StrAppend(&line, numeric[column] ? gap + cell : cell + gap, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace learnd::client
