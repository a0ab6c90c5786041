#pragma once

#include <memory>
#include <span>

#include "core/learners/online/example.h"
#include "core/learners/online/feature_layout.h"
#include "core/learners/online/label_set.h"
#include "core/learners/online/vocabulary.h"
#include "core/model/model.h"

namespace learnd {

// What a model knows that its rule needs only for Describe.
struct RuleNames {
  const FeatureLayout& layout;
  const Vocabulary& vocabulary;
  const LabelSet& labels;
};

// The mathematics of an online classifier or regressor. SupervisedOnlineModel does the rest.
//
// An `output` is one value for regression, and otherwise a probability for each class so far.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  // How many classes fit in memory.
  virtual size_t MaxClasses() const = 0;
  // Adds a class that has no rows yet.
  virtual void AddClass() = 0;

  // Writes a finite output, or fails with the reason.
  virtual absl::Status Score(const Example& example, std::span<double> output) const = 0;
  // Writes what Score would and then learns, adding the target's class if it is new. On failure,
  // which gives the reason, nothing has changed.
  virtual absl::Status Learn(const Example& example, const Target& target,
                             std::span<double> output) = 0;

  // Fit makes Passes(rows) passes over an archive, in which a row needs no score and has no new
  // class, and then calls EndArchive. Nothing else is called in between.
  virtual bool DependsOnOrder() const = 0;
  virtual size_t Passes(size_t /*rows*/) const { return 1; }
  virtual absl::Status LearnFromArchive(const Example& example, const Target& target,
                                        size_t pass) = 0;
  virtual void EndArchive() {}

  // A rule that can generate rows appends a column for each input that it can, sets the class of
  // each row, and returns true.
  virtual bool Sample(const RuleNames& /*names*/, Random& /*random*/,
                      std::span<int32_t> /*classes*/, std::vector<NamedColumn>& /*columns*/) const {
    return false;
  }

  // Adds to the object `description`.
  virtual void Describe(const RuleNames& names, Json& description) const = 0;
  virtual void Save(StateWriter state) const = 0;
  // Into a new rule of `classes` classes, which have not been added.
  virtual absl::Status Load(const StateReader& state, size_t classes) = 0;
  virtual size_t MemoryBytes() const = 0;
};

}  // namespace learnd
