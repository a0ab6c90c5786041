#include "core/features/sparse_features.h"

#include "absl/strings/str_format.h"
#include "core/features/text.h"

namespace learnd {
namespace {

// Calls add(key, value) for each distinct word of a text cell, or each entry of a sparse one.
template <class Add>
void ForEachKey(const Column& cells, size_t row, uint64_t seed, std::vector<uint32_t>& hashes,
                const Add& add) {
  if (cells.type() == ColumnType::kSparse) {
    const auto [indices, values] = cells.sparse(row);
    for (size_t e = 0; e < indices.size(); ++e) {
      if (values[e] != 0 && !std::isnan(values[e])) add(indices[e], values[e]);
    }
    return;
  }
  hashes.clear();
  HashWords(cells.text(row), seed, hashes);
  std::ranges::sort(hashes);
  for (size_t i = 0; i < hashes.size(); ++i) {
    if (i == 0 || hashes[i] != hashes[i - 1]) add(hashes[i], 1.0F);
  }
}

// Sets each row of `out` to that row of every part in turn.
void Interleave(std::span<SparseRows> parts, size_t rows, SparseRows& out) {
  if (parts.size() == 1) {
    out = std::move(parts[0]);
    return;
  }
  size_t entries = 0;
  for (const SparseRows& part : parts) entries += part.indices.size();
  out.offsets.assign(rows + 1, 0);
  out.indices.resize(entries);
  out.values.resize(entries);
  size_t next = 0;
  for (size_t row = 0; row < rows; ++row) {
    for (const SparseRows& part : parts) {
      for (size_t e = part.offsets[row]; e < part.offsets[row + 1]; ++e, ++next) {
        out.indices[next] = part.indices[e];
        out.values[next] = part.values[e];
      }
    }
    out.offsets[row + 1] = next;
  }
}

}  // namespace

absl::Status SparseFeatures::Source::Learn(const Column& cells, const FitContext& context,
                                           SparseRows& rows) {
  rows.Clear();
  if (type == ColumnType::kSparse) {
    size_t entries = 0;
    for (size_t row = 0; row < cells.rows(); ++row) entries += cells.sparse(row).indices.size();
    rows.indices.reserve(entries);
    rows.values.reserve(entries);
  }
  std::vector<uint32_t> hashes;
  for (size_t row = 0; row < cells.rows(); ++row) {
    if (row % 64 == 0) RETURN_IF_ERROR(context.CheckCancelled());
    ForEachKey(cells, row, seed, hashes, [&](uint32_t key, float value) {
      const auto [place, added] = places.try_emplace(key, keys.size());
      if (added) keys.push_back(key);
      rows.indices.push_back(first + place->second);
      rows.values.push_back(value);
    });
    rows.offsets.push_back(rows.indices.size());
  }
  return absl::OkStatus();
}

absl::Status SparseFeatures::Source::ScaleValues(const std::string& name, Scale scale,
                                                 SparseRows& rows) {
  factors.assign(keys.size(), 0);
  for (size_t e = 0; e < rows.values.size(); ++e) {
    double& size = factors[rows.indices[e] - first];
    const double value = rows.values[e];
    size = scale == Scale::kStandard ? size + value * value : std::max(size, std::abs(value));
  }
  for (size_t j = 0; j < keys.size(); ++j) {
    double unit = factors[j];
    if (std::isinf(unit)) {
      return Invalid("column ", Quoted(name), " has an infinite value at index ", keys[j],
                     "; correct it, or leave it out");
    }
    if (scale == Scale::kNone) unit = 1;
    if (scale == Scale::kStandard) unit = std::sqrt(unit / (rows.offsets.size() - 1));
    if (scale == Scale::kExact) unit = std::ldexp(1, std::ilogb(unit));
    factors[j] = 1 / unit;
  }
  for (size_t e = 0; e < rows.values.size(); ++e) {
    rows.values[e] = static_cast<float>(rows.values[e] * factors[rows.indices[e] - first]);
  }
  return absl::OkStatus();
}

size_t SparseFeatures::Source::Read(const Column& cells, size_t begin, size_t end,
                                    SparseRows& out) const {
  out.Clear();
  out.offsets.reserve(end - begin + 1);
  out.indices.reserve(end - begin);
  out.values.reserve(end - begin);
  if (type == ColumnType::kCategory) {
    std::vector<int32_t> found;
    levels.Find(cells, begin, end, found);
    for (const int32_t level : found) {
      if (level >= 0) out.indices.push_back(first + level);
      out.offsets.push_back(out.indices.size());
    }
    out.values.assign(out.indices.size(), 1);
    return std::ranges::count(found, Levels::kUnseen);
  }
  std::vector<uint32_t> hashes;
  for (size_t row = begin; row < end; ++row) {
    ForEachKey(cells, row, seed, hashes, [&](uint32_t key, float value) {
      const auto place = places.find(key);
      if (place == places.end()) return;
      out.indices.push_back(first + place->second);
      out.values.push_back(factors.empty() ? value
                                           : static_cast<float>(value * factors[place->second]));
    });
    out.offsets.push_back(out.indices.size());
  }
  return 0;
}

SparseFeatures::Source& SparseFeatures::AddSource(const Schema& schema, size_t column) {
  const size_t first = width();
  return sources_.emplace_back(column, schema[column].type, StableHash(schema[column].name), first);
}

absl::StatusOr<SparseFeatures> SparseFeatures::Fit(const Table& table, const Schema& schema,
                                                   std::span<const size_t> columns, Scale scale,
                                                   const FitContext& context, SparseRows& rows) {
  SparseFeatures features;
  std::vector<SparseRows> parts(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    RETURN_IF_ERROR(context.CheckCancelled());
    const Column& cells = table.column(columns[i]);
    Source& source = features.AddSource(schema, columns[i]);
    if (source.type == ColumnType::kCategory) {
      source.levels = Levels::Of(cells);
      source.Read(cells, 0, table.rows(), parts[i]);
      continue;
    }
    RETURN_IF_ERROR(source.Learn(cells, context, parts[i]));
    if (source.type == ColumnType::kSparse) {
      RETURN_IF_ERROR(source.ScaleValues(schema[columns[i]].name, scale, parts[i]));
    }
  }
  if (!parts.empty()) Interleave(parts, table.rows(), rows);
  return features;
}

size_t SparseFeatures::Read(const Table& table, size_t begin, size_t end, SparseRows& out) const {
  size_t unseen = 0;
  std::vector<SparseRows> parts(sources_.size());
  for (size_t i = 0; i < sources_.size(); ++i) {
    unseen += sources_[i].Read(table.column(sources_[i].column), begin, end, parts[i]);
  }
  if (!parts.empty()) Interleave(parts, end - begin, out);
  return unseen;
}

const SparseFeatures::Source& SparseFeatures::SourceOf(size_t feature) const {
  return *std::ranges::upper_bound(sources_, feature, {}, &Source::end);
}

std::string SparseFeatures::Name(const Schema& schema, size_t feature) const {
  const Source& source = SourceOf(feature);
  const std::string& name = schema[source.column].name;
  const size_t place = feature - source.first;
  if (source.type == ColumnType::kCategory) return name + "=" + source.levels.names()[place];
  if (source.type == ColumnType::kText) return absl::StrFormat("%s#%08x", name, source.keys[place]);
  return absl::StrCat(name, "[", source.keys[place], "]");
}

double SparseFeatures::Factor(size_t feature) const {
  const Source& source = SourceOf(feature);
  return source.factors.empty() ? 1 : source.factors[feature - source.first];
}

size_t SparseFeatures::MemoryBytes() const {
  size_t bytes = 0;
  for (const Source& source : sources_) {
    bytes += sizeof(source) + source.levels.MemoryBytes() + source.keys.size() * sizeof(uint32_t) +
             source.places.capacity() * 9 + source.factors.size() * sizeof(double);
  }
  return bytes;
}

void SparseFeatures::Save(StateWriter state) const {
  for (const Source& source : sources_) {
    StateWriter own = state.Child(std::to_string(source.column));
    if (source.type == ColumnType::kText) own.Scalar("hashing", kHashingVersion);
    if (source.type == ColumnType::kSparse) own.Array("factors", source.factors);
    if (source.type == ColumnType::kCategory) {
      own.Texts("levels", source.levels.names());
    } else {
      own.Array("keys", source.keys);
    }
  }
}

absl::StatusOr<SparseFeatures> SparseFeatures::Load(const StateReader& state, const Schema& schema,
                                                    std::span<const size_t> columns) {
  SparseFeatures features;
  for (const size_t column : columns) {
    const StateReader own = state.Child(std::to_string(column));
    Source& source = features.AddSource(schema, column);
    if (source.type == ColumnType::kCategory) {
      ASSIGN_OR_RETURN(source.levels, Levels::Load(own, "levels"));
      continue;
    }
    ASSIGN_OR_RETURN(source.keys, own.Array<uint32_t>("keys"));
    source.places.reserve(source.keys.size());
    for (size_t j = 0; j < source.keys.size(); ++j) source.places.emplace(source.keys[j], j);
    if (source.type == ColumnType::kText) {
      RETURN_IF_ERROR(own.RequireVersion("hashing", kHashingVersion));
    } else {
      ASSIGN_OR_RETURN(source.factors, own.Array<double>("factors", source.keys.size()));
      if (!AllFinite(source.factors)) return own.Damaged("a feature's scale is not finite");
    }
  }
  return features;
}

}  // namespace learnd
