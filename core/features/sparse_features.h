#pragma once

#include <span>

#include "absl/container/flat_hash_map.h"
#include "core/features/encoding_options.h"
#include "core/features/levels.h"
#include "core/math/matrix.h"

namespace learnd {

// Gives a feature to each category, word and sparse index that occurs in training, so that the
// width follows the data however large its hashes or indices are. Every table given to it is bound
// to the schema.
class SparseFeatures {
 public:
  // `columns` are the schema's category, text and sparse columns that it should read. Sets `rows`
  // to the features of `table`, as Read would.
  static absl::StatusOr<SparseFeatures> Fit(const Table& table, const Schema& schema,
                                            std::span<const size_t> columns, Scale scale,
                                            const FitContext& context, SparseRows& rows);
  static absl::StatusOr<SparseFeatures> Load(const StateReader& state, const Schema& schema,
                                             std::span<const size_t> columns);
  void Save(StateWriter state) const;

  size_t width() const { return sources_.empty() ? 0 : sources_.back().end(); }

  // Sets `out` to rows [begin, end), and returns how many cells had an unseen category.
  size_t Read(const Table& table, size_t begin, size_t end, SparseRows& out) const;

  std::string Name(const Schema& schema, size_t feature) const;
  // The factor by which the input was multiplied.
  double Factor(size_t feature) const;
  size_t MemoryBytes() const;

 private:
  // The features of one column.
  struct Source {
    size_t column = 0;
    ColumnType type = ColumnType::kCategory;
    uint64_t seed = 0;  // Text.
    size_t first = 0;
    Levels levels;                                   // Category.
    std::vector<uint32_t> keys;                      // Text and sparse: hashes or indices.
    absl::flat_hash_map<uint32_t, uint32_t> places;  // The inverse of keys.
    std::vector<double> factors;                     // Sparse.

    size_t end() const { return first + levels.size() + keys.size(); }
    // Adds the keys of the column, and sets `rows` to its features, numbered from `first`.
    absl::Status Learn(const Column& cells, const FitContext& context, SparseRows& rows);
    absl::Status ScaleValues(const std::string& name, Scale scale, SparseRows& rows);
    size_t Read(const Column& cells, size_t begin, size_t end, SparseRows& out) const;
  };

  Source& AddSource(const Schema& schema, size_t column);
  const Source& SourceOf(size_t feature) const;

  std::vector<Source> sources_;
};

}  // namespace learnd
