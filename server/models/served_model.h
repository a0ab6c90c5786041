#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/model/trained_model.h"
#include "server/models/monitor.h"

namespace learnd {

// Which state of a model answered.
struct ModelState {
  std::string name;
  uint32_t version = 0;  // 0 for the live head.
  uint64_t position = 0;
};

class SplitModel;

// A model in memory that requests can read. Thread-safe.
class ServedModel {
 public:
  using Reader = absl::FunctionRef<void(const Model&, const ModelState&)>;

  ServedModel(ModelState state, TrainedModel trained)
      : state_(std::move(state)),
        trained_(std::move(trained)),
        signature_(trained_.model->signature()) {}
  virtual ~ServedModel() = default;

  const std::string& name() const { return state_.name; }
  const Recipe& recipe() const { return trained_.recipe; }
  const Signature& signature() const { return signature_; }

  // Calls `read` with a state that does not change during the call. A live head cannot learn
  // meanwhile, so long work belongs on a decoded copy.
  virtual void Read(Reader read) const { read(*trained_.model, state_); }
  // The bytes that DecodeModel reads, and the state that they hold.
  virtual std::string Export(ModelState& state) const {
    state = state_;
    return Encode(trained_);
  }

  virtual Monitor& monitor() const { return monitor_; }
  // If not null, what answers Predict in this model's place.
  virtual std::shared_ptr<const ServedModel> StandIn() const { return nullptr; }
  virtual const SplitModel* split() const { return nullptr; }

  ModelState state() const {
    ModelState copy;
    Read([&](const Model&, const ModelState& current) { copy = current; });
    return copy;
  }

 protected:
  // For a subclass that reads another's model.
  explicit ServedModel(const ServedModel* other)
      : state_(other->state()), trained_{other->recipe()}, signature_(other->signature()) {}

  ModelState state_;
  TrainedModel trained_;

 private:
  const Signature signature_;  // A copy, because a live head may exchange its model.
  mutable Monitor monitor_{signature_};
};

}  // namespace learnd
