#include "client/files/table_reader.h"

#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/files/block_reader.h"
#include "client/files/formats.h"
#include "client/files/input.h"
#include "core/data/concatenate.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

// Names for --format, and extensions.
constexpr std::pair<const char*, FileFormat> kFormatNames[] = {
    {"csv", FileFormat::kCsv},         {"tsv", FileFormat::kTsv},
    {"jsonl", FileFormat::kJsonLines}, {"ndjson", FileFormat::kJsonLines},
    {"json", FileFormat::kJsonLines},  {"libsvm", FileFormat::kLibsvm},
    {"svm", FileFormat::kLibsvm},      {"idx", FileFormat::kIdx},
    {"baskets", FileFormat::kBaskets}};

constexpr std::pair<const char*, const char*> kForeignSignatures[] = {
    {"PK\3\4", "a zip archive or a spreadsheet"},
    {"\xD0\xCF\x11\xE0", "a spreadsheet"},
    {"PAR1\x15", "a Parquet file"},
    {"BZh91AY", "compressed with bzip2"},
    {"\xFD"
     "7zXZ",
     "compressed with xz"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd"}};

std::optional<FileFormat> FormatOfPath(const std::string& path) {
  const std::filesystem::path name(
      std::string(absl::StripSuffix(absl::AsciiStrToLower(path), ".gz")));
  const absl::StatusOr<FileFormat> format =
      ParseFileFormat(absl::StripPrefix(name.extension().string(), "."));
  return format.ok() ? std::optional(*format) : std::nullopt;
}

FileFormat FormatOfText(absl::string_view prefix) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(prefix);
  if (absl::StartsWith(start, "{") || absl::StartsWith(start, "[{") ||
      absl::StartsWith(start, "[\n")) {
    return FileFormat::kJsonLines;
  }
  return LooksLikeLibsvm(prefix) ? FileFormat::kLibsvm : FileFormat::kCsv;
}

absl::StatusOr<TextLayout> Inspect(FileFormat format, const Prefix& prefix,
                                   const ReadOptions& options) {
  if (format == FileFormat::kJsonLines) return InspectJsonLines(prefix, options);
  if (format == FileFormat::kLibsvm) return InspectLibsvm(prefix, options);
  if (format == FileFormat::kBaskets || (!options.format && LooksLikeBaskets(prefix, options))) {
    return InspectBaskets(prefix, options);
  }
  return InspectCsv(prefix, format == FileFormat::kTsv ? '\t' : ',', options);
}

}  // namespace

absl::StatusOr<FileFormat> ParseFileFormat(absl::string_view name) {
  for (const auto& [known, format] : kFormatNames) {
    if (name == known) return format;
  }
  return Invalid("unknown format ", Quoted(name),
                 "; the formats are csv, tsv, jsonl, libsvm, idx, baskets");
}

absl::StatusOr<std::unique_ptr<TableReader>> OpenTable(const std::string& path,
                                                       const ReadOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Input> input, OpenInput(path));
  for (const auto& [signature, description] : kForeignSignatures) {
    if (absl::StartsWith(input->data(), signature)) {
      return Invalid(input->name(), " is ", description, "; save it as CSV, plain or gzipped");
    }
  }
  const std::optional<FileFormat> format = options.format ? options.format : FormatOfPath(path);
  if (format ? *format == FileFormat::kIdx : LooksLikeIdx(input->data())) {
    return OpenIdx(std::move(input), options);
  }
  if (!options.labels.empty()) {
    return Invalid("--labels is for IDX files, and ", input->name(), " is not one");
  }
  ASSIGN_OR_RETURN(input, DecodeText(std::move(input), options.encoding));
  ASSIGN_OR_RETURN(const Prefix prefix, ReadPrefix(*input, /*patient=*/!options.model));
  ASSIGN_OR_RETURN(TextLayout layout,
                   Inspect(format ? *format : FormatOfText(prefix.text), prefix, options));
  return ReadInBlocks(std::move(input), prefix, std::move(layout), options.hash_rows);
}

TableSource RowsOf(TableReader& reader) {
  return [&reader]() -> absl::StatusOr<std::optional<Table>> {
    ASSIGN_OR_RETURN(std::optional<RowBatch> batch, reader.Next());
    if (!batch) return std::nullopt;
    return std::move(batch->table);
  };
}

absl::StatusOr<Table> ReadTable(const std::string& path, const ReadOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<TableReader> reader, OpenTable(path, options));
  std::vector<Table> parts;
  while (true) {
    ASSIGN_OR_RETURN(std::optional<RowBatch> batch, reader->Next());
    if (!batch) return Concatenate(parts);
    parts.push_back(std::move(batch->table));
  }
}

}  // namespace learnd::client
