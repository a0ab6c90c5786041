#pragma once

#include <vector>

#include "core/learners/online/example.h"
#include "core/learners/online/feature_layout.h"
#include "core/learners/online/vocabulary.h"

namespace learnd {

// Turns the rows of Features into examples. Its arguments must outlive it.
class ExampleReader {
 public:
  ExampleReader(const FeatureLayout& layout, const Vocabulary& vocabulary,
                const Features& features);

  // Makes example() that of `row`. Rows are read in rising order. A number that is too large is
  // an error that names its column.
  absl::Status Read(size_t row) {
    if (row >= end_) Widen(row);
    example_.numbers = {numbers_.data() + (row - begin_) * stride_, stride_};
    if (may_be_too_large_) RETURN_IF_ERROR(CheckNumbers());
    return features_.keyed.empty() ? absl::OkStatus() : ReadKeyed(row);
  }
  const Example& example() const { return example_; }

  // Gives ids to the features of this row that `vocabulary`, the reader's own, lacks.
  void AddNewFeatures(Vocabulary& vocabulary) {
    for (const auto& [position, term] : new_) keyed_[position].id = vocabulary.Add(term);
  }
  // Cells of the rows read so far whose category the vocabulary lacked.
  uint64_t unseen_categories() const { return unseen_categories_; }

 private:
  void Widen(size_t first_row);
  absl::Status CheckNumbers() const;
  absl::Status ReadKeyed(size_t row);
  uint32_t LookUp(const Vocabulary::Term& term, KeyedFeature& feature);

  const FeatureLayout& layout_;
  const Vocabulary& vocabulary_;
  const Features& features_;
  size_t stride_;
  std::vector<double> numbers_;  // Of rows [begin_, end_).
  size_t begin_ = 0;
  size_t end_ = 0;
  bool may_be_too_large_ = false;
  std::vector<KeyedFeature> keyed_;  // Long enough for every row so far.
  // For each input of categories, if it repeats them enough: the ids found so far, by code.
  std::vector<std::vector<uint32_t>> ids_by_code_;
  std::vector<std::pair<size_t, Vocabulary::Term>> new_;  // With their positions in keyed_.
  uint64_t unseen_categories_ = 0;
  Example example_;
};

}  // namespace learnd
