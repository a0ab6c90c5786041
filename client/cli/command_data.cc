#include "client/cli/command_data.h"

#include <xxhash.h>

#include <numeric>

#include "absl/strings/strip.h"
#include "client/cli/terminal.h"
#include "client/cli/text.h"
#include "core/data/column_use.h"
#include "core/data/groups.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

uint64_t HashBytes(const void* bytes, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed + size);
}

// A missing cell hashes alike in every type, since a chunk in which a column is empty may type it
// otherwise.
uint64_t HashCell(const Column& column, size_t row, uint64_t hash) {
  if (column.type() != ColumnType::kVector && column.missing(row)) return HashBytes("", 0, hash);
  if (column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector) {
    for (size_t element = 0; element < column.width(); ++element) {
      const double value = column.number(row, element);
      hash = HashBytes(&value, sizeof(value), hash);
    }
    return hash;
  }
  if (column.type() == ColumnType::kSparse) {
    const auto [indices, values] = column.sparse(row);
    return HashBytes(values.data(), values.size_bytes(),
                     HashBytes(indices.data(), indices.size_bytes(), hash));
  }
  if (column.type() == ColumnType::kList) {
    const Column items = column.list(row);
    for (size_t item = 0; item < items.rows(); ++item) hash = HashCell(items, item, hash);
    return HashBytes("", 0, hash);
  }
  return HashBytes(column.text(row).data(), column.text(row).size(), hash);
}

std::vector<uint64_t> HashRows(const Table& table) {
  uint64_t header = 0;
  for (const auto& [name, column] : table.columns())
    header = HashBytes(name.data(), name.size(), header);
  std::vector<uint64_t> hashes(table.rows(), header);
  for (const auto& [name, column] : table.columns()) {
    for (size_t row = 0; row < hashes.size(); ++row)
      hashes[row] = HashCell(column, row, hashes[row]);
  }
  return hashes;
}

class StoredReader : public TableReader {
 public:
  StoredReader(Client::DatasetContent content, bool hash_rows)
      : content_(std::move(content)), hash_rows_(hash_rows) {}

  absl::StatusOr<std::optional<RowBatch>> Next() override {
    ASSIGN_OR_RETURN(const std::optional<Table> table, content_.rows());
    if (!table) return std::nullopt;
    std::vector<uint64_t> places(table->rows());
    std::iota(places.begin(), places.end(), rows_read_ + 1);
    rows_read_ += table->rows();
    return RowBatch{*table, std::move(places), hash_rows_ ? HashRows(*table) : Buffer<uint64_t>()};
  }

  std::string Locate(uint64_t place) const override {
    return absl::StrCat("dataset:", content_.info.name, " row ", place);
  }
  std::optional<double> fraction() const override {
    return static_cast<double>(rows_read_) / std::max(1.0, static_cast<double>(content_.info.rows));
  }

 private:
  Client::DatasetContent content_;
  bool hash_rows_;
  uint64_t rows_read_ = 0;
};

}  // namespace

std::optional<std::string> StoredName(const std::string& data) {
  absl::string_view name = data;
  if (!absl::ConsumePrefix(&name, "dataset:")) return std::nullopt;
  return std::string(name);
}

absl::StatusOr<OpenedData> OpenData(const Client& client, const std::string& data,
                                    const ReadOptions& options) {
  OpenedData opened = {.use = options.use};
  if (const std::optional<std::string> name = StoredName(data)) {
    ASSIGN_OR_RETURN(Client::DatasetContent content, client.GetDataset(*name));
    if (!options.model) opened.use = Overlaid(content.info.columns, options.use);
    opened.reader = std::make_unique<StoredReader>(std::move(content), options.hash_rows);
    return opened;
  }
  ASSIGN_OR_RETURN(opened.reader, OpenTable(data, options));
  for (const std::string& note : opened.reader->notes()) Note(note);
  // The reader leaves ignored columns out, so the server never hears of them.
  for (const std::string& name : std::exchange(opened.use.ignored, {}))
    opened.use.types.erase(name);
  const std::string target = opened.reader->default_target();
  if (!options.model && !target.empty() && !std::ranges::contains(options.use.ignored, target)) {
    opened.use.roles.emplace(kTargetRole, target);
  }
  return opened;
}

ModelColumns InputsOf(const ModelInfo& model, bool suggests) {
  const std::map<std::string, Field>& roles = model.signature.roles;
  ModelColumns columns = {.model = model.state.name, .required = model.signature.inputs};
  if (suggests && roles.contains(kUserRole) && roles.contains(kItemRole)) {
    std::erase(columns.required, roles.at(kItemRole));
  }
  // A prediction may depend on these.
  for (const char* role : {kUserRole, kSequenceRole, kBasketRole, kSeedRole}) {
    if (roles.contains(role)) columns.optional.push_back(roles.at(role));
  }
  return columns;
}

ModelColumns InputsAndRolesOf(const ModelInfo& model,
                              const std::map<std::string, std::string>& roles) {
  ModelColumns columns = {.model = model.state.name, .required = model.signature.inputs};
  std::map<std::string, Field> fields = model.signature.roles;
  // A model that learned without labels can still be evaluated on some.
  if (roles.contains(kTargetRole)) fields.try_emplace(kTargetRole, "", ColumnType::kCategory);
  for (auto [role, field] : fields) {
    if (const auto named = roles.find(role); named != roles.end()) field.name = named->second;
    if (role == kTargetRole) columns.target = field.name;
    const bool needed =
        role == kTargetRole &&
        (roles.contains(role) || !std::ranges::contains(model.signature.optional_roles, role));
    (needed ? columns.required : columns.optional).push_back(field);
  }
  return columns;
}

void AddInputsOf(const ModelInfo& model, ModelColumns& columns) {
  for (const Field& input : model.signature.inputs) {
    if (!std::ranges::contains(columns.required, input.name, &Field::name) &&
        !std::ranges::contains(columns.optional, input.name, &Field::name)) {
      columns.optional.push_back(input);
    }
  }
}

TableSource RowsWithProgress(TableReader& reader) {
  return [&reader, rows = RowsOf(reader), count = uint64_t{0}]() mutable {
    absl::StatusOr<std::optional<Table>> next = rows();
    if (next.ok() && *next) count += (*next)->rows();
    ShowProgress(Count(count, "row") + " read", reader.fraction());
    return next;
  };
}

}  // namespace learnd::client
