#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/files/column_reader.h"

// What a format of text files implements. Threads, line numbers and hashes are block_reader's job.

namespace learnd::client {

// The first lines of a file, from which its layout and types are worked out.
struct Prefix {
  std::string file;        // Its name.
  absl::string_view text;  // Whole lines.
  bool whole_file = false;
};

// Collects the rows of one block of a file.
class BlockBuilder {
 public:
  // With `header_hash`, rows are hashed.
  BlockBuilder(const ColumnPlans& plans, const CellRules& rules, size_t most_rows,
               std::optional<uint64_t> header_hash);

  std::span<ColumnReader> columns() { return columns_; }
  // The index of the row being read.
  size_t row() const { return lines_.size(); }

  // Ends the row that was written as `text`, which is without its last line feed, and moves on by
  // `lines` lines.
  void EndRow(absl::string_view text, size_t lines = 1);
  // Moves on by a line that is no row.
  void SkipLine() { ++line_; }
  // Returns `status`, and has the error name `column`.
  absl::Status Blame(const ColumnReader& column, absl::Status status) {
    blamed_ = column.plan().name;
    return status;
  }

 private:
  friend struct ParsedBlock;

  std::vector<ColumnReader> columns_;
  std::optional<uint64_t> header_hash_;
  uint64_t line_ = 0;  // From the block's first.
  std::vector<uint64_t> lines_;
  std::vector<uint64_t> hashes_;
  std::optional<std::string> blamed_;
};

// Immutable and thread-safe.
class TextFormat {
 public:
  virtual ~TextFormat() = default;

  // The length of the whole rows with which `text` begins.
  virtual size_t WholeRows(absl::string_view text) const { return text.rfind('\n') + 1; }
  // A bound on the rows in `bytes` of text, if the format has a better one than its lines.
  virtual size_t MostRows(size_t bytes) const { return bytes; }
  // Reads `text`, which ends in a line feed and has kPadding after it, up to the first bad row.
  // An error gives cause and remedy; `block` knows the place.
  virtual absl::Status Parse(absl::string_view text, BlockBuilder& block) const = 0;
};

// What a file's prefix shows.
struct TextLayout {
  std::unique_ptr<const TextFormat> format;
  ColumnPlans plans;
  CellRules rules;
  size_t header_bytes = 0;  // All that comes before the first row.
  std::string header;       // The names as written, which rows' hashes depend on.
  std::string default_target;
  std::vector<std::string> notes;
};

}  // namespace learnd::client
