#pragma once

#include <variant>

#include "server/app/app.h"
#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"

namespace learnd {

// Stores a data set chunk by chunk. Nothing is stored unless Finish succeeds. Not thread-safe.
class DatasetUpload {
 public:
  // With no `name`, the data set is temporary: it serves one Train or Evaluate.
  static absl::StatusOr<std::unique_ptr<DatasetUpload>> Start(App& app, const std::string& name,
                                                              ColumnUse use);
  // `chunk` must own its cells.
  absl::Status Add(const Table& chunk);
  absl::StatusOr<DatasetRecord> Finish();

 private:
  DatasetUpload(App& app, std::string name, ColumnUse use)
      : app_(app), name_(std::move(name)), use_(std::move(use)) {}
  absl::Status AdoptColumns(const Table& chunk);
  absl::Status Store(const Table& rows);
  absl::Status MoveToStore();

  App& app_;
  const std::string name_;
  const ColumnUse use_;
  // The rows are in one of these.
  std::unique_ptr<HeldUploads::Upload> held_;
  std::unique_ptr<BlobWriter> blob_;
  Schema schema_;
  std::vector<bool> settled_;  // Whether a column has had a value, which fixes its type.
  uint64_t rows_ = 0;
};

// A table that came with the request, or the name of a stored data set.
using DataSource = std::variant<Table, std::string>;

// Reads either kind of source. Opening a temporary data set claims it, and it is deleted with the
// reader. Not thread-safe.
class DataReader {
 public:
  static absl::StatusOr<std::unique_ptr<DataReader>> Open(App& app, DataSource source);
  // Reads the data that SaveSharedData names.
  static absl::StatusOr<std::unique_ptr<DataReader>> OpenShared(App& app, const StateReader& state);
  ~DataReader();

  // Has `record()` lead to the rows from any server, which means storing an inline table.
  absl::Status Share();
  // The blob of data that has no name, or else 0.
  int64_t temporary_blob() const;

  // For an inline table, only `rows` and `bytes` are set.
  const DatasetRecord& record() const { return record_; }
  // What was stored with the data set about its columns.
  const ColumnUse& use() const { return use_; }

  // Its name, if it has one, and its digest. Call it before Next.
  absl::StatusOr<Lineage> Identify() const;

  // The next rows, or nothing at the end.
  absl::StatusOr<std::optional<Table>> Next();
  // All the rows, instead of Next.
  absl::StatusOr<Table> ReadAll(FitContext& context);

 private:
  explicit DataReader(App& app) : app_(app) {}
  absl::Status Find(const std::string& name);
  absl::StatusOr<std::optional<Table>> Chunk(int64_t number) const;
  absl::StatusOr<Table> Load(FitContext& context) const;

  App& app_;
  DatasetRecord record_;
  ColumnUse use_;
  std::optional<Table> inline_;
  std::unique_ptr<HeldUploads::Upload> held_;
  int64_t next_chunk_ = 0;
};

// `record` is a reader's, after Share.
void SaveSharedData(const DatasetRecord& record, StateWriter state);

absl::StatusOr<std::vector<DatasetRecord>> ListDatasets(App& app, const std::string& after);
absl::Status DeleteDataset(App& app, const std::string& name);

}  // namespace learnd
