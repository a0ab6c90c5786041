#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/types.h"
#include "core/data/dataset.h"

// Data files as tables. docs/files.md gives the rules.

namespace learnd::client {

enum class FileFormat : uint8_t { kCsv, kTsv, kJsonLines, kLibsvm, kIdx, kBaskets };

// "csv", "tsv", "jsonl", "libsvm", "idx" or "baskets".
absl::StatusOr<FileFormat> ParseFileFormat(absl::string_view name);

// The columns that an existing model reads, with their types.
struct ModelColumns {
  std::string model;  // Its name, for errors.
  Schema required;
  Schema optional;
  std::string target;  // Which of them is the target, if any.
};

// Whatever is left unset is worked out from the file's name and first lines.
struct ReadOptions {
  std::optional<FileFormat> format;
  std::string encoding;  // A name that ICU knows. Empty means Unicode.
  std::string labels;    // IDX: the path of the labels.
  std::optional<char> delimiter;
  std::optional<char> decimal_mark;
  std::string date_order;  // "dmy", "mdy" or "ymd".
  std::optional<bool> quotes;
  std::optional<size_t> header_line;  // From 1; 0 if there is no header.
  std::vector<std::string> missing;   // More spellings of a missing value.
  std::vector<std::string> literal;   // Usual spellings that are values here.

  // Every column that this names must exist, perhaps in another letter case. Ignored columns are
  // left out of the tables.
  ColumnUse use;
  // If set, only these columns and those with a role in `use` are read.
  std::optional<ModelColumns> model;

  // If not empty, what seems to be CSV or TSV is baskets unless its first line has all these names.
  std::vector<std::string> baskets_unless_named;

  bool keep_empty_rows = false;  // Rows in which every cell is empty.
  bool hash_rows = false;
};

struct RowBatch {
  Table table;
  // For each row, the number to give TableReader::Locate.
  Buffer<uint64_t> places;
  // With `hash_rows`: for each row, a hash of it and the header as written, less line ends.
  Buffer<uint64_t> hashes;
};

// Reads a table from start to end in constant memory. For one thread at a time, Locate apart.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // The next rows, or nothing at the end. There is at least one batch, which is empty only if the
  // file has no rows. A bad row is an error that comes after the rows before it. From a pipe, gives
  // the rows that have arrived without waiting for more. A column that has had no value yet is of
  // type number; otherwise types never change.
  virtual absl::StatusOr<std::optional<RowBatch>> Next() = 0;

  // Such as "houses.csv line 212".
  virtual std::string Locate(uint64_t place) const = 0;
  // How much has been read, from 0 to 1, if the size is known.
  virtual std::optional<double> fraction() const = 0;
  // Guesses that the user should know of, as sentences.
  virtual std::vector<std::string> notes() const { return {}; }
  // The target column, in a format that has one.
  virtual std::string default_target() const { return ""; }
};

// Opens `path`, or standard input for "-", gzipped or not.
absl::StatusOr<std::unique_ptr<TableReader>> OpenTable(const std::string& path,
                                                       const ReadOptions& options = {});

// `reader`, which must outlive the result, as data for a Client.
TableSource RowsOf(TableReader& reader);

// A whole file in memory.
absl::StatusOr<Table> ReadTable(const std::string& path, const ReadOptions& options = {});

}  // namespace learnd::client
