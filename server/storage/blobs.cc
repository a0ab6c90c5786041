#include "server/storage/blobs.h"

#include <xxhash.h>
#if defined(__x86_64__)
#include <xxh_x86dispatch.h>
#endif

namespace learnd {
namespace {

void AddChunk(Sql& sql, int64_t blob, int64_t number, int64_t checksum, absl::string_view data) {
  sql.Run("INSERT INTO chunks VALUES ($1, $2, $3, $4)", blob, number, checksum, Binary{data});
}

int64_t AddTransientBlob(Sql& sql, int64_t server) {
  return sql
      .Integer("INSERT INTO blobs (state, server) VALUES ('transient', $1) RETURNING id", server)
      .value_or(0);
}

}  // namespace

int64_t Checksum(absl::string_view bytes) {
  return static_cast<int64_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

absl::StatusOr<std::unique_ptr<BlobWriter>> BlobWriter::Start(Database& database) {
  const auto add = [&](Sql& sql) { return AddTransientBlob(sql, database.server_id()); };
  ASSIGN_OR_RETURN(const int64_t id, database.WriteValue(add, WriteScope::OwnRows()));
  return std::unique_ptr<BlobWriter>(new BlobWriter(database, id));
}

absl::StatusOr<std::unique_ptr<BlobWriter>> BlobWriter::Of(Database& database,
                                                           absl::string_view bytes) {
  if (bytes.size() < kChunkBytes) {
    std::unique_ptr<BlobWriter> writer(new BlobWriter(database, 0));
    writer->unwritten_ = std::string(bytes);
    writer->chunks_ = 1;
    writer->bytes_ = static_cast<int64_t>(bytes.size());
    return writer;
  }
  ASSIGN_OR_RETURN(std::unique_ptr<BlobWriter> writer, Start(database));
  for (size_t begin = 0; begin < bytes.size(); begin += kChunkBytes) {
    RETURN_IF_ERROR(writer->Append(std::string(bytes.substr(begin, kChunkBytes))));
  }
  RETURN_IF_ERROR(writer->Flush());
  return writer;
}

BlobWriter::~BlobWriter() {
  if (id_ != 0) AbandonBlob(database_, id_);
}

absl::Status BlobWriter::Append(std::string chunk) {
  constexpr size_t kMostPending = 4;
  RETURN_IF_ERROR(WaitUntilPending(kMostPending - 1));
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  pending_.push_back(outcome->get_future());
  bytes_ += static_cast<int64_t>(chunk.size());
  const int64_t checksum = Checksum(chunk);
  database_.Submit(
      [id = id_, number = chunks_++, checksum, data = std::move(chunk)](Sql& sql) {
        AddChunk(sql, id, number, checksum, data);
        return absl::OkStatus();
      },
      [outcome](const absl::Status& status) { outcome->set_value(status); }, WriteScope::OwnRows());
  return absl::OkStatus();
}

absl::Status BlobWriter::WaitUntilPending(size_t most) {
  for (; pending_.size() > most; pending_.pop_front()) status_.Update(pending_.front().get());
  return status_;
}

int64_t BlobWriter::Keep(Sql& sql) const {
  LEARND_CHECK(pending_.empty() && status_.ok());
  const int64_t id = id_ != 0 ? id_ : AddTransientBlob(sql, database_.server_id());
  if (id_ == 0) AddChunk(sql, id, 0, Checksum(unwritten_), unwritten_);
  KeepBlob(sql, id);
  sql.Run("UPDATE blobs SET chunks = $2, bytes = $3 WHERE id = $1", id, chunks_, bytes_);
  return id;
}

absl::StatusOr<bool> ReadChunk(Database& database, int64_t blob, int64_t number,
                               absl::FunctionRef<absl::Status(absl::string_view)> visit) {
  return database.ReadValue([&](Sql& sql) -> absl::StatusOr<bool> {
    const auto chunks =
        sql.Integer("SELECT chunks FROM blobs WHERE id = $1 AND state != 'discarded'", blob);
    if (!chunks) return absl::NotFoundError("it was deleted or replaced while in use");
    if (number >= *chunks) return false;
    Rows chunk = sql.Query("SELECT checksum, data FROM chunks WHERE blob = $1 AND number = $2",
                           blob, number);
    if (!chunk.Next() || chunk.Integer(0) != Checksum(chunk.Bytes(1))) {
      return absl::DataLossError("its stored bytes are damaged");
    }
    RETURN_IF_ERROR(visit(chunk.Bytes(1)));
    return true;
  });
}

absl::StatusOr<std::string> ReadBlob(Database& database, int64_t blob) {
  ASSIGN_OR_RETURN(const int64_t size, database.ReadValue([&](Sql& sql) {
    return sql.Integer("SELECT bytes FROM blobs WHERE id = $1", blob).value_or(0);
  }));
  std::string bytes;
  bytes.reserve(size);
  const auto append = [&](absl::string_view chunk) {
    bytes.append(chunk.data(), chunk.size());
    return absl::OkStatus();
  };
  for (int64_t number = 0;; ++number) {
    ASSIGN_OR_RETURN(const bool found, ReadChunk(database, blob, number, append));
    if (!found) return bytes;
  }
}

std::vector<int64_t> ListChecksums(Sql& sql, int64_t blob) {
  std::vector<int64_t> checksums;
  Rows rows = sql.Query("SELECT checksum FROM chunks WHERE blob = $1 ORDER BY number", blob);
  while (rows.Next()) checksums.push_back(rows.Integer(0));
  return checksums;
}

void DiscardBlob(Sql& sql, int64_t blob) {
  sql.Run("UPDATE blobs SET state = 'discarded' WHERE id = $1", blob);
}

void KeepBlob(Sql& sql, int64_t blob) {
  if (!sql.Integer(
          "UPDATE blobs SET state = 'kept' WHERE id = $1 AND state = 'transient' RETURNING id",
          blob)) {
    sql.Fail(absl::UnavailableError("this server lost touch with the store for too long"));
  }
}

void MarkBlobTransient(Sql& sql, int64_t blob, int64_t server) {
  sql.Run("UPDATE blobs SET state = 'transient', server = $2 WHERE id = $1", blob, server);
}

void AbandonBlob(Database& database, int64_t blob) {
  database.Eventually(
      [blob, server = database.server_id()](Sql& sql) {
        sql.Run(
            "UPDATE blobs SET state = 'discarded' WHERE id = $1 AND state = 'transient' "
            "AND server = $2",
            blob, server);
      },
      WriteScope::OwnRows());
}

bool SweepBlobs(Sql& sql) {
  const auto blob = sql.Integer("SELECT id FROM blobs WHERE state = 'discarded' LIMIT 1");
  if (!blob) return false;
  sql.Run(
      "DELETE FROM chunks WHERE blob = $1 AND number IN "
      "(SELECT number FROM chunks WHERE blob = $1 LIMIT 8)",
      *blob);
  sql.Run("DELETE FROM blobs WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM chunks WHERE blob = $1)",
          *blob);
  return true;
}

}  // namespace learnd
