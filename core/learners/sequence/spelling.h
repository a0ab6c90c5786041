#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/data/builders.h"
#include "core/model/catalog.h"

namespace learnd {

// Guesses the state of a word from its ending, its shape, and the states of the known words that
// differ from it only in letter case or a short ending. It is a logistic regression.
class Spelling {
 public:
  // `counts` has how often each of `words` had each state. The words must outlive the result, and
  // with fewer than two states among them, it has no opinion.
  static absl::StatusOr<Spelling> Fit(const Dictionary& words, std::span<const double> counts,
                                      size_t states, const Catalog& catalog, FitContext& context);
  static absl::StatusOr<Spelling> Load(const StateReader& state, const Dictionary& words,
                                       size_t states, const Catalog& catalog);
  void Save(StateWriter state) const;

  // For each of `texts`, a probability above 0 for each state.
  absl::StatusOr<std::vector<double>> Guess(std::span<const std::string> texts) const;
  size_t MemoryBytes() const { return usual_states_.size() + (model_ ? model_->MemoryBytes() : 0); }

 private:
  Spelling(const Dictionary& words, size_t states) : words_(&words), states_(states) {}
  void AddClues(absl::string_view word, SparseBuilder& clues) const;

  const Dictionary* words_;
  size_t states_;
  std::vector<uint8_t> usual_states_;  // By word.
  std::shared_ptr<const Model> model_;
};

}  // namespace learnd
