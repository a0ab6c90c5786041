#include "server/app/kept_rows.h"

#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "proto/table_bytes.h"

namespace learnd {
namespace {

constexpr uint32_t kPieceFormat = 1;
// A piece is read whole for the label of any of its rows.
constexpr size_t kUsualPieceBytes = 64 << 10;

// Unguessable, so that only the caller can label the rows. The later pieces of a call follow it,
// which puts them together in the store.
int64_t FirstPieceNumber() {
  thread_local std::random_device random;
  return static_cast<int64_t>((uint64_t{random()} << 32 | random()) >> 2);
}

std::string SavePiece(const KeptRows& rows, size_t begin, size_t end) {
  std::vector<std::string> tables = {SerializeTable(rows.inputs.Slice(begin, end))};
  std::vector<uint32_t> versions;
  for (const auto& [version, output] : rows.answers) {
    versions.push_back(version);
    tables.push_back(SerializeTable(output.Slice(begin, end)));
  }
  StateWriter state;
  state.Scalar("format", kPieceFormat);
  state.Scalar("served", rows.served);
  state.Array("versions", versions);
  state.Texts("tables", tables);
  return std::move(state).Finish();
}

}  // namespace

absl::StatusOr<Column> Keep(App& app, const std::string& model, const KeptRows& rows) {
  const size_t count = rows.inputs.rows();
  size_t bytes = rows.inputs.MemoryBytes();
  for (const KeptRows::Answer& answer : rows.answers) bytes += answer.output.MemoryBytes();
  const size_t step =
      std::clamp<size_t>(kUsualPieceBytes * count / (bytes + 1), 1, kMostRowsInPiece);
  std::map<int64_t, std::string> pieces;
  std::vector<std::string> ids;
  int64_t number = FirstPieceNumber();
  for (size_t begin = 0; begin < count; begin += step, ++number) {
    const size_t end = std::min(begin + step, count);
    pieces[number] = SavePiece(rows, begin, end);
    for (size_t row = 0; row < end - begin; ++row)
      ids.push_back(absl::StrCat("p", absl::Hex(number, absl::kZeroPad16), "-", row));
  }
  Database& database = app.database();
  const auto store = [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord record, FindModel(sql, model));
    KeepPieces(sql, database.server_id(), record.id, pieces);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(database.Write(store, WriteScope::OwnRows()));
  return Column::Text(std::move(ids));
}

std::optional<PredictionId> ParsePredictionId(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "p")) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('-', 1));
  PredictionId id;
  if (!absl::SimpleHexAtoi(parts.first, &id.piece) || !absl::SimpleAtoi(parts.second, &id.row) ||
      id.row >= kMostRowsInPiece) {
    return std::nullopt;
  }
  return id;
}

absl::StatusOr<KeptRows> ParsePiece(absl::string_view content) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(content));
  RETURN_IF_ERROR(state.RequireVersion("format", kPieceFormat));
  KeptRows rows;
  ASSIGN_OR_RETURN(rows.served, state.Scalar<uint32_t>("served"));
  ASSIGN_OR_RETURN(const auto versions, state.Array<uint32_t>("versions"));
  ASSIGN_OR_RETURN(const auto tables, state.Texts("tables", versions.size() + 1));
  if (rows.served >= versions.size()) return state.Damaged("no answer was served");
  ASSIGN_OR_RETURN(rows.inputs, ParseTable(tables[0]));
  for (size_t i = 0; i < versions.size(); ++i) {
    ASSIGN_OR_RETURN(rows.answers.emplace_back(versions[i]).output, ParseTable(tables[i + 1]));
  }
  return rows;
}

}  // namespace learnd
