#pragma once

#include "core/learners/online/example_reader.h"
#include "core/model/model.h"

namespace learnd {

// `bits`, `degree` and `scale`, for a model that reads DenseRows and is the same at any scale.
std::vector<ParameterSpec> DenseRowParameters();

// The rows of a stream as vectors that grow: the numbers, and then a value for each category, word
// and sparse index so far. NaN is missing.
class DenseRows {
 public:
  static absl::StatusOr<DenseRows> Choose(const Schema& inputs, const Table& sample,
                                          const Parameters& parameters);
  static absl::StatusOr<DenseRows> Load(const StateReader& state, const Schema& inputs,
                                        const Parameters& parameters);
  void Save(StateWriter state) const;

  const FeatureLayout& layout() const { return layout_; }
  size_t width() const { return layout_.number_names().size() + vocabulary_.size(); }
  // What the width can grow to.
  size_t most_width() const { return most_width_; }
  std::vector<std::string> Names() const;
  size_t MemoryBytes() const { return vocabulary_.MemoryBytes() + 64 * width(); }

  // The features, and then the columns of `roles` as ExtractRoles has them.
  absl::StatusOr<Table> Extract(const Table& rows, const Signature& signature,
                                std::span<const Field> roles) const;

  class Reader {
   public:
    // The arguments must outlive it.
    Reader(const DenseRows& rows, const Features& features)
        : rows_(rows), features_(features), reader_(rows.layout_, rows.vocabulary_, features) {}

    // Makes values() those of `row`, less its new features. Rows are read in rising order.
    absl::Status Read(size_t row);
    // Adds those features to `rows`, the reader's own, and to values().
    void Admit(DenseRows& rows);
    std::span<const double> values() const { return values_; }
    uint64_t unseen_categories() const { return reader_.unseen_categories(); }

   private:
    void Fill(bool with_new);

    const DenseRows& rows_;
    const Features& features_;
    ExampleReader reader_;
    size_t row_ = 0;
    std::vector<double> widened_;
    std::span<const double> values_;
  };

 private:
  DenseRows(FeatureLayout layout, int bits);

  FeatureLayout layout_;
  Vocabulary vocabulary_;
  size_t most_width_;
};

// Whether a model that has learned `rows` rows, `fresh` of them since it last factorised a matrix
// of side `width`, should do so again.
inline bool FactorisationIsDue(uint64_t rows, uint64_t fresh, size_t width) {
  return fresh > std::max<uint64_t>(std::min<uint64_t>(rows / 16, 4096), width * width / 8192);
}

}  // namespace learnd
