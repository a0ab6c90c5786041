#pragma once

#include <string>
#include <vector>

#include "core/data/builders.h"
#include "core/data/table.h"
#include "core/model/state.h"

namespace learnd {

// The labels of an online classifier. Classes are numbered in order of first appearance, so that
// a new label moves no other; outputs list them in LabelLess order, as every classifier's do.
class LabelSet {
 public:
  // Which new labels a stream may bring. The values are stored in models.
  enum class Policy : uint8_t {
    kOpen,
    kClosed,   // The user listed them all.
    kGuessed,  // The task was guessed from a few whole numbers, and only such may follow.
  };

  LabelSet() = default;
  // With `numeric`, labels that spell the same number are one label.
  LabelSet(Policy policy, bool numeric, size_t most)
      : policy_(policy), numeric_(numeric), most_(most) {}
  static absl::StatusOr<LabelSet> Load(const StateReader& state, bool numeric, size_t most);
  void Save(StateWriter state) const;

  size_t size() const { return dictionary_.size(); }
  const std::string& label(size_t index) const { return dictionary_.entries()[index]; }
  const std::vector<std::string>& in_order() const { return dictionary_.entries(); }
  const Strings& sorted() const { return sorted_; }
  // The place of a class in sorted().
  int32_t rank(size_t index) const { return ranks_[index]; }

  // The class of `label`: size() if it is new, or the reason why it may not be added.
  absl::StatusOr<size_t> Resolve(absl::string_view label) const;
  // Adds a label that Resolve found to be new.
  void Add(absl::string_view label);
  // Adds the labels that are known before the first row, whatever the policy.
  absl::Status AddInitial(std::span<const std::string> labels);

 private:
  std::string Spelling(absl::string_view label) const;
  void Insert(const std::string& label);

  Policy policy_ = Policy::kOpen;
  bool numeric_ = false;
  size_t most_ = 0;
  Dictionary dictionary_;
  Strings sorted_;
  std::vector<int32_t> ranks_;
};

// Collects what a classifier predicts for successive rows, while its labels may grow.
class ProbabilityRows {
 public:
  ProbabilityRows(size_t rows, size_t classes) : values_(rows * classes) { widths_.reserve(rows); }
  // Rows that all have `classes` probabilities.
  static ProbabilityRows Whole(std::vector<double> values, size_t classes) {
    ProbabilityRows rows(0, classes);
    rows.widths_.assign(values.size() / classes, classes);
    rows.used_ = values.size();
    rows.values_ = std::move(values);
    return rows;
  }

  // Room for the next row's probabilities, by class. Keep makes them count.
  std::span<double> Next(size_t classes) {
    if (used_ + classes > values_.size()) values_.resize(2 * (used_ + classes));
    return {values_.data() + used_, classes};
  }
  void Keep(size_t classes) {
    used_ += classes;
    widths_.push_back(classes);
  }

  // The outputs of ClassificationTask, for `labels`, of which there is at least one. A label that
  // came after a row has a missing probability there.
  Table Finish(const LabelSet& labels) const;

 private:
  std::vector<double> values_;
  size_t used_ = 0;
  std::vector<uint32_t> widths_;
};

}  // namespace learnd
