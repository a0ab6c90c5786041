#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/data/dataset.h"
#include "core/data/feedback.h"
#include "core/model/state.h"
#include "core/model/task.h"

namespace learnd {

using Json = nlohmann::ordered_json;

// What a model reads. It never changes, even while the model learns.
struct Signature {
  const Task* task = nullptr;
  Schema inputs;  // The columns that Predict needs.
  // Role to column, with the type that the column had in the training data. It may also be an
  // input. Predict may read the column of an optional role, if the rows have it.
  std::map<std::string, Field> roles;
};

// Options of one Predict call, and what it noticed.
struct PredictContext {
  // In: if not 0, the coverage of a prediction interval to add as "lower" and "upper". A model
  // that has none leaves them out.
  double interval = 0;
  // In: add columns that say why. A model that cannot leaves them out.
  bool explain = false;
  // In: if not 0, how many suggestions to give as the lists "items" and "scores".
  uint32_t top = 0;
  // In: add the columns that only the task's scorer needs.
  bool for_scoring = false;
  // In: if not 0, decides the random choices of the rows that bring no seed of their own.
  uint64_t entropy = 0;
  // Out, added to: cells whose category the model has never seen.
  uint64_t unseen_categories = 0;
};

class OnlineModel;
class Random;

// A fitted predictor or transform. Const methods are safe to call from many threads at once.
class Model {
 public:
  virtual ~Model() = default;

  // The name of the catalogue entry whose `load` reads what Save writes.
  virtual absl::string_view kind() const = 0;
  virtual const Signature& signature() const = 0;

  // One output row for each row, bit for bit the same in any batch. Binds columns by name and
  // ignores the rest. Runs on the calling thread alone. The result may share cells with `rows`,
  // but stays valid when the model changes or is freed.
  virtual absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const = 0;

  // Roughly the multiplications that predicting one row takes, or 0 if that is about as cheap as
  // reading it. A server shares costly batches between threads.
  virtual size_t WorkPerRow() const { return 0; }

  // `count` synthetic rows, which follow `first` others; or more, to finish a sequence.
  virtual absl::StatusOr<Table> Sample(uint64_t /*first*/, size_t /*count*/,
                                       Random& /*random*/) const {
    return absl::FailedPreconditionError(
        "it cannot generate rows; naive_bayes, bayes_net, gaussian_mixture and hmm can");
  }

  // An object for people to read, under 3 MB as text: a long list keeps its largest entries and
  // says how many it left out.
  virtual Json Describe() const = 0;
  // Equal models write equal bytes. Called through SaveModel.
  virtual void Save(StateWriter& state) const = 0;
  virtual size_t MemoryBytes() const = 0;

  // Null unless this model can go on learning.
  virtual OnlineModel* online() { return nullptr; }
};

struct RefusedRow {
  size_t row = 0;  // Index in the table that was given.
  std::string reason;
};

struct UpdateResult {
  // For the rows that were learned: what the model predicted just before learning each, and
  // their role columns. The pair is what Scorer::Add takes.
  Table predictions;
  Dataset truth;
  std::vector<RefusedRow> refused;  // In row order.
  // One for each row if the model recognises rows that it has seen, and otherwise empty.
  std::vector<Feedback> feedback;
};

// A model that learns row by row, in two stages, so that the first can run outside any lock and
// its output can be logged and replayed.
class OnlineModel : public Model {
 public:
  OnlineModel* online() final { return this; }

  // Binds `rows`, role columns included, and applies the stateless transforms. Gives one row for
  // each row, as compact as it can be, and fails only for the table as a whole. It reads nothing
  // that Update changes, so it may run while Update does.
  virtual absl::StatusOr<Table> Extract(const Table& rows) const = 0;

  // Scores and then learns each row of `features`, a slice of Extract's output. The state after
  // a row depends only on the rows so far, not on how they were split into calls, nor on saving
  // and loading in between. A refused row changes nothing. An error means that `features` did
  // not come from Extract, and nothing changed. Needs exclusive access, Extract apart; callers
  // pass about 200 microseconds of work at a time, so the cost of a call must be small.
  virtual absl::StatusOr<UpdateResult> Update(const Table& features) = 0;
};

}  // namespace learnd
