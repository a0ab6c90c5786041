#include "server/app/datasets.h"

#include <random>

#include "absl/strings/match.h"
#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/math/parallel.h"
#include "proto/table_bytes.h"
#include "server/app/names.h"

namespace learnd {
namespace {

constexpr int kPageSize = 500;

bool IsTemporary(absl::string_view name) { return absl::StartsWith(name, kTemporaryPrefix); }

absl::Status CheckNamedColumns(const Table& table, const ColumnUse& use) {
  std::vector<std::string> named = use.ignored;
  for (const auto& [role, name] : use.roles) named.push_back(name);
  for (const auto& [name, type] : use.types) named.push_back(name);
  for (const std::string& name : named) {
    if (table.Find(name) == nullptr) return AbsentColumnError(table, name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<DatasetUpload>> DatasetUpload::Start(App& app,
                                                                    const std::string& name,
                                                                    ColumnUse use) {
  std::string stored_name = name;
  if (name.empty()) {
    std::random_device random;
    stored_name = absl::StrCat(kTemporaryPrefix, absl::Hex(random()), absl::Hex(random()),
                               absl::Hex(random()));
  } else {
    RETURN_IF_ERROR(CheckName("a data set", name));
  }
  std::unique_ptr<DatasetUpload> upload(new DatasetUpload(app, stored_name, std::move(use)));
  // With a shared store, the call that uses it may reach another replica.
  if (name.empty() && !app.database().shared()) {
    upload->held_ = std::make_unique<HeldUploads::Upload>(app.uploads());
  } else {
    RETURN_IF_ERROR(upload->MoveToStore());
  }
  return upload;
}

absl::Status DatasetUpload::MoveToStore() {
  ASSIGN_OR_RETURN(blob_, BlobWriter::Start(app_.database()));
  const std::unique_ptr<HeldUploads::Upload> held = std::move(held_);
  while (const std::optional<Table> chunk = held == nullptr ? std::nullopt : held->Take()) {
    RETURN_IF_ERROR(blob_->Append(SerializeTable(*chunk)));
  }
  return absl::OkStatus();
}

absl::Status DatasetUpload::Add(const Table& chunk) {
  if (chunk.rows() == 0) return absl::OkStatus();
  absl::Status status = AdoptColumns(chunk);
  const absl::StatusOr<Table> bound = status.ok() ? Bind(chunk, schema_) : status;
  if (!bound.ok()) {
    return WithContext(rows_ == 0 ? "the upload" : absl::StrCat("the chunk after row ", rows_),
                       bound.status());
  }
  rows_ += chunk.rows();
  return Store(*bound);
}

absl::Status DatasetUpload::AdoptColumns(const Table& chunk) {
  if (rows_ == 0) {
    RETURN_IF_ERROR(CheckNamedColumns(chunk, use_));
    schema_ = chunk.schema();
    settled_.assign(schema_.size(), false);
  }
  if (chunk.columns().size() > schema_.size()) {
    return Invalid("it has ", chunk.columns().size(), " columns and the first had ",
                   schema_.size());
  }
  for (size_t i = 0; i < chunk.columns().size(); ++i) {
    if (settled_[i]) continue;
    const bool in_place = chunk.columns()[i].name == schema_[i].name;
    const Column* column = in_place ? &chunk.column(i) : chunk.Find(schema_[i].name);
    if (column == nullptr || column->AllMissing()) continue;
    schema_[i] = {schema_[i].name, column->type(), column->width()};
    settled_[i] = true;
  }
  return absl::OkStatus();
}

// In pieces that a client can read back within gRPC's default limit.
absl::Status DatasetUpload::Store(const Table& rows) {
  std::string bytes = SerializeTable(rows);
  if (bytes.size() <= 3 * kChunkBytes || rows.rows() == 1) {
    if (held_ != nullptr && held_->Add(rows, bytes)) return absl::OkStatus();
    if (held_ != nullptr) RETURN_IF_ERROR(MoveToStore());
    return blob_->Append(std::move(bytes));
  }
  const size_t step = std::max<size_t>(1, rows.rows() / (bytes.size() / (2 * kChunkBytes) + 1));
  bytes = std::string();
  for (size_t begin = 0; begin < rows.rows(); begin += step) {
    RETURN_IF_ERROR(Store(rows.Slice(begin, std::min(begin + step, rows.rows()))));
  }
  return absl::OkStatus();
}

absl::StatusOr<DatasetRecord> DatasetUpload::Finish() {
  if (rows_ == 0) return Invalid("the data has no rows");
  if (held_ != nullptr) {
    DatasetRecord record(name_, 0, rows_, schema_.size(), SerializeColumnUse(use_), UnixMicros(),
                         held_->record.bytes);
    held_->record = record;
    app_.uploads().Put(std::move(held_));
    return record;
  }
  RETURN_IF_ERROR(blob_->Flush());
  return app_.database().WriteValue([&](Sql& sql) {
    PutDataset(sql, DatasetRecord(name_, blob_->Keep(sql), rows_, schema_.size(),
                                  SerializeColumnUse(use_)));
    return FindDataset(sql, name_);
  });
}

absl::StatusOr<std::unique_ptr<DataReader>> DataReader::Open(App& app, DataSource source) {
  std::unique_ptr<DataReader> reader(new DataReader(app));
  if (Table* table = std::get_if<Table>(&source)) {
    reader->record_ = {.rows = table->rows(), .bytes = table->MemoryBytes()};
    reader->inline_ = std::move(*table);
    return reader;
  }
  RETURN_IF_ERROR(reader->Find(std::get<std::string>(source)));
  return reader;
}

void SaveSharedData(const DatasetRecord& record, StateWriter state) {
  state.Text("name", record.name);
  state.Text("columns", record.column_use);
  state.Scalar<uint64_t>("blob", record.blob);
  state.Scalar<uint64_t>("rows", record.rows);
  state.Scalar<uint64_t>("bytes", record.bytes);
}

absl::StatusOr<std::unique_ptr<DataReader>> DataReader::OpenShared(App& app,
                                                                   const StateReader& state) {
  std::unique_ptr<DataReader> reader(new DataReader(app));
  DatasetRecord& record = reader->record_;
  ASSIGN_OR_RETURN(record.name, state.Text("name"));
  ASSIGN_OR_RETURN(record.column_use, state.Text("columns"));
  ASSIGN_OR_RETURN(record.blob, state.Scalar<uint64_t>("blob"));
  ASSIGN_OR_RETURN(record.rows, state.Scalar<uint64_t>("rows"));
  ASSIGN_OR_RETURN(record.bytes, state.Scalar<uint64_t>("bytes"));
  ASSIGN_OR_RETURN(reader->use_, ParseColumnUse(record.column_use));
  return reader;
}

absl::Status DataReader::Find(const std::string& name) {
  Database& database = app_.database();
  const auto claim = [&](Sql& sql) { return ClaimDataset(sql, name, database.server_id()); };
  const auto find = [&](Sql& sql) { return FindDataset(sql, name); };
  held_ = app_.uploads().Claim(name);
  if (held_ != nullptr) {
    record_ = held_->record;
  } else {
    ASSIGN_OR_RETURN(record_,
                     IsTemporary(name) ? database.WriteValue(claim) : database.ReadValue(find));
  }
  ASSIGN_OR_RETURN(use_, ParseColumnUse(record_.column_use));
  return absl::OkStatus();
}

DataReader::~DataReader() {
  if (temporary_blob() != 0) AbandonBlob(app_.database(), temporary_blob());
}

absl::Status DataReader::Share() {
  if (!inline_) return absl::OkStatus();
  ASSIGN_OR_RETURN(auto upload, DatasetUpload::Start(app_, "", {}));
  RETURN_IF_ERROR(upload->Add(*std::exchange(inline_, std::nullopt)));
  ASSIGN_OR_RETURN(const DatasetRecord stored, upload->Finish());
  upload.reset();  // It would take the claimed blob for one that it had left unfinished.
  return Find(stored.name);
}

int64_t DataReader::temporary_blob() const { return IsTemporary(record_.name) ? record_.blob : 0; }

absl::StatusOr<Lineage> DataReader::Identify() const {
  std::vector<int64_t> checksums;
  if (inline_) {
    checksums = {Checksum(SerializeTable(*inline_))};
  } else if (held_ != nullptr) {
    checksums = held_->checksums();
  } else {
    ASSIGN_OR_RETURN(checksums, app_.database().ReadValue(
                                    [&](Sql& sql) { return ListChecksums(sql, record_.blob); }));
  }
  const bool named = !inline_ && !IsTemporary(record_.name);
  return Lineage{{{"data", named ? "dataset:" + record_.name : "sent with the call"},
                  {"data_digest", DigestText(Checksum(JsonList(checksums)))}}};
}

absl::StatusOr<std::optional<Table>> DataReader::Next() {
  if (record_.name.empty()) return std::exchange(inline_, std::nullopt);
  if (held_ != nullptr) return held_->Take();
  return Chunk(next_chunk_++);
}

absl::StatusOr<std::optional<Table>> DataReader::Chunk(int64_t number) const {
  std::optional<Table> rows;
  const auto parse = [&](absl::string_view bytes) -> absl::Status {
    ASSIGN_OR_RETURN(rows, ParseTable(bytes));
    return absl::OkStatus();
  };
  const absl::Status status = ReadChunk(app_.database(), record_.blob, number, parse).status();
  RETURN_IF_ERROR(WithContext("data set " + Quoted(record_.name), status));
  return rows;
}

absl::StatusOr<Table> DataReader::ReadAll(FitContext& context) {
  if (inline_) return *inline_;
  if (const std::unique_ptr<HeldUploads::Upload> held = std::move(held_)) {
    Concatenator all(record_.rows);
    while (const std::optional<Table> chunk = held->Take()) RETURN_IF_ERROR(all.Add(*chunk));
    return std::move(all).Finish();
  }
  if (std::optional<Table> cached = app_.tables().Find(record_.blob)) return *cached;
  ASSIGN_OR_RETURN(Table table, Load(context));
  if (!IsTemporary(record_.name)) app_.tables().Add(record_.blob, table);
  return table;
}

// Each round reads a few chunks while it joins those of the round before.
absl::StatusOr<Table> DataReader::Load(FitContext& context) const {
  constexpr size_t kChunksAtOnce = 3;
  using Round = std::vector<absl::StatusOr<std::optional<Table>>>;
  Concatenator all(record_.rows);
  size_t rows = 0;
  const auto join = [&](const Round& round) -> absl::Status {
    for (const auto& chunk : round) {
      RETURN_IF_ERROR(chunk.status());
      if (!*chunk && rows < record_.rows) return absl::DataLossError("the data set is cut short");
      if (!*chunk) break;
      RETURN_IF_ERROR(all.Add(**chunk));
      rows += (*chunk)->rows();
    }
    return context.CheckCancelled();
  };
  Round read;
  for (int64_t first = 0; rows < record_.rows; first += kChunksAtOnce) {
    context.ReportProgress("loading",
                           static_cast<double>(rows) / static_cast<double>(record_.rows));
    const Round earlier = std::exchange(read, Round(kChunksAtOnce));
    absl::Status joined;
    ParallelFor(1 + kChunksAtOnce, [&](size_t task) {
      if (task == 0) {
        joined = join(earlier);
      } else {
        read[task - 1] = Chunk(first + static_cast<int64_t>(task) - 1);
      }
    });
    RETURN_IF_ERROR(joined);
  }
  return std::move(all).Finish();
}

absl::StatusOr<std::vector<DatasetRecord>> ListDatasets(App& app, const std::string& after) {
  return app.database().ReadValue([&](Sql& sql) { return ListDatasets(sql, after, kPageSize); });
}

absl::Status DeleteDataset(App& app, const std::string& name) {
  if (app.uploads().Claim(name) != nullptr) return absl::OkStatus();
  return app.database().Write([&](Sql& sql) { return DeleteDataset(sql, name); });
}

}  // namespace learnd
