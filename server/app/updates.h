#pragma once

#include "server/app/app.h"

namespace learnd {

struct OpenRequest {
  std::string model;
  std::string producer;
  Recipe recipe;
  ColumnUse columns;
  Table sample;
  bool late_labels = false;  // Batches hold the labels of kept predictions.
  std::string actor;
};

struct Acknowledgement {
  uint64_t sequence = 0;
  uint64_t rows = 0;
  UpdateOutcome outcome;
  Metrics metrics;  // Of every row that the session has had learned.
};

// One producer's connection to a live head, or with late labels, to any model. Calls must not
// overlap.
class UpdateSession {
 public:
  // Creates the head if need be, from the latest version or else from the request. If there is a
  // model already, what the request sets must agree with it. May wait for the disk.
  static absl::StatusOr<UpdateSession> Open(App& app, OpenRequest request);

  const ServedModel& model() const { return *model_; }
  bool late_labels() const { return live_ == nullptr; }
  // As it stood at Open.
  const ProducerRecord& producer() const { return producer_; }
  const std::vector<std::string>& notes() const { return notes_; }

  // As LiveModel::Update. Waits for the disk only with late labels, and `rows` is not used after it
  // returns.
  absl::Status Update(uint64_t sequence, const std::string& cursor, const Table& rows,
                      std::function<void(absl::StatusOr<Acknowledgement>)> done);

 private:
  explicit UpdateSession(App& app) : app_(&app) {}
  absl::Status OpenHead(const OpenRequest& request);

  App* app_;
  std::shared_ptr<ServedModel> model_;
  LiveModel* live_ = nullptr;
  Settings roles_;
  std::string actor_;
  std::string producer_name_;
  ProducerRecord producer_;
  std::vector<std::string> notes_;
  std::shared_ptr<UpdateStream> stream_ = std::make_shared<UpdateStream>();
};

}  // namespace learnd
