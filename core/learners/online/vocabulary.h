#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/data/table.h"
#include "core/model/parameters.h"
#include "core/model/state.h"

namespace learnd {

// `bits`: the capacity of a model's vocabulary, as a power of two.
ParameterSpec BitsParameter();

// Numbers the categories, words and sparse indices of a model in order of first appearance. Its
// memory follows what it has seen, up to a capacity; later features share the ids by their hashes.
class Vocabulary {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // A feature of a keyed input: by the input's type, a category, or an index or word hash.
  struct Term {
    uint32_t input = 0;
    uint32_t index = 0;
    absl::string_view category;
  };

  Vocabulary(Schema keyed_inputs, int bits)
      : inputs_(std::move(keyed_inputs)), capacity_(size_t{1} << bits), direct_(inputs_.size()) {}

  size_t size() const { return entries_.size(); }
  bool full() const { return size() == capacity_; }
  // The id of `term`, or kAbsent.
  uint32_t Find(const Term& term) const;
  // Find's answers for the first indices of a sparse input, valid until the vocabulary changes.
  std::span<const uint32_t> direct_ids(uint32_t input) const { return direct_[input]; }
  // The id that `term` has to share when there is no room for it.
  uint32_t SharedId(const Term& term) const;
  // The id of `term`, which Find did not find.
  uint32_t Add(const Term& term);
  // Forgets all but the first `size` terms.
  void Truncate(size_t size);

  Term term(uint32_t id) const;
  // Of the first `count` ids, such as "colour=red" or "features[17]". Empty for a word, of which
  // only the hash is known.
  std::vector<std::string> Names(size_t count) const;

  void Save(StateWriter state) const;
  // Into an empty vocabulary.
  absl::Status Load(const StateReader& state);
  size_t MemoryBytes() const;

 private:
  struct Entry {
    uint32_t input;
    uint32_t index;  // For a category, into categories_.
  };

  bool IsCategory(uint32_t input) const { return inputs_[input].type == ColumnType::kCategory; }
  bool IsDirect(const Term& term) const;
  uint64_t Key(const Term& term) const;

  Schema inputs_;
  size_t capacity_;
  std::vector<std::vector<uint32_t>> direct_;    // By input, then by index.
  absl::flat_hash_map<uint64_t, uint32_t> ids_;  // Of the other terms, by Key.
  std::vector<Entry> entries_;
  std::vector<std::string> categories_;
};

}  // namespace learnd
