#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Text for people to read.

namespace learnd::client {

// `text` with anything that a terminal would obey, other than the bytes in `kept`, spelt as an
// escape such as \x1b.
std::string Printable(absl::string_view text, absl::string_view kept = "");

// "1 row", "12,345 rows".
std::string Count(uint64_t count, absl::string_view noun);
// "12,345".
std::string Grouped(uint64_t number);
// "1.5 MB".
std::string ByteSize(uint64_t bytes);
// To six significant digits; whole numbers in full.
std::string Rounded(double number);

// Cells lined up in columns. Columns of numbers are set to the right.
class Grid {
 public:
  Grid() = default;
  explicit Grid(std::vector<std::string> header);

  // The cells are made Printable.
  void Add(std::vector<std::string> row);
  // Empty if no row has been added.
  std::string Render(size_t indent = 0) const;

 private:
  bool IsNumeric(size_t column) const;

  std::vector<std::vector<std::string>> rows_;
  size_t header_rows_ = 0;
};

}  // namespace learnd::client
