#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/data/dataset.h"
#include "core/data/feedback.h"

// What the client sends and receives. proto/learnd/v1 documents the fields of the same names.

namespace learnd::client {

// Gives the next rows, or nothing at the end. Every table has the same columns.
using TableSource = std::function<absl::StatusOr<std::optional<Table>>()>;

struct StoredDataset {
  std::string name;
};

// Rows of any size: in memory, produced piece by piece, or already on the server.
using Data = std::variant<Table, TableSource, StoredDataset>;

struct Recipe {
  std::string learner;  // Empty lets the server choose.
  std::map<std::string, std::string> parameters;
  std::vector<Recipe> children;
};

struct Signature {
  std::string task;
  Schema inputs;
  std::map<std::string, Field> roles;
  std::vector<std::string> optional_roles;
};

// The state of a model that answered.
struct ModelState {
  std::string name;
  uint32_t version = 0;  // 0 for the live head.
  uint64_t position = 0;
};

struct Metrics {
  struct Class {
    std::string label;
    double precision = 0;
    double recall = 0;
    double f1 = 0;
    double support = 0;
  };
  // A cell of the confusion matrix that is not zero. The indices are into `classes`.
  struct Confusion {
    uint32_t actual = 0;
    uint32_t predicted = 0;
    double weight = 0;
  };

  uint64_t rows = 0;
  std::map<std::string, double> values;
  std::vector<Class> classes;
  std::vector<Confusion> confusion;
  std::string positive_label;
};

// What a new version does to the live head of its name.
enum class LivePolicy : uint8_t { kRefuse, kReplace, kKeep };

struct TrainOptions {
  Recipe recipe;
  ColumnUse columns;
  LivePolicy live = LivePolicy::kRefuse;
};

struct Job {
  enum class State : uint8_t { kUnknown, kQueued, kRunning, kSucceeded, kFailed, kCancelled };

  uint64_t id = 0;
  std::string model;
  State state = State::kUnknown;
  absl::Time created;
  std::string learner;
  std::string stage;
  double fraction = 0;
  double seconds = 0;
  uint32_t version = 0;
  std::string task;
  uint64_t rows = 0;
  std::vector<std::string> notes;
  std::string error;
  std::string findings;
};

struct AnalyzeOptions {
  std::string model;  // To examine, or whose recipe to use.
  Recipe recipe;
  ColumnUse columns;
  std::map<std::string, std::string> options;
};

struct ChainStage {
  std::string model;
  std::string column;  // As which later stages read its prediction. Empty for the last.
};

struct PredictOptions {
  uint64_t min_position = 0;  // Refuse unless the live head reflects this position.
  double interval = 0;        // If not 0, add "lower" and "upper" with this coverage.
  bool explain = false;       // Add columns that say why.
  bool keep = false;          // Store the rows for late labels, and add "prediction_id".
  uint32_t top = 0;           // If not 0, how many items to suggest.
  // For a model of sequences or baskets, GroupColumn of its roles: no request then splits a group.
  std::string group_column;
};

struct Prediction {
  ModelState state;
  // "prediction" and, from a classifier, the vector "probabilities", whose element names are the
  // labels.
  Table table;
};

struct EvaluateOptions {
  std::map<std::string, std::string> roles;
  std::string positive_label;
};

struct Evaluation {
  ModelState state;
  Metrics metrics;
};

struct UpdateOptions {
  std::string producer;  // Names the source of the rows, whose progress the model remembers.
  // For creating the model. If it exists, whatever these two set must agree with it.
  Recipe recipe;
  ColumnUse columns;
  // For creating the model: the first rows, up to kSampleRows. They are not learned.
  Table sample;
  // The most batches that may be sent and not yet acknowledged.
  size_t window = 16;
  // Batches have "prediction_id" and labels, in place of whole rows.
  bool late_labels = false;
};
inline constexpr size_t kSampleRows = 1000;

// Where a producer resumes, and the model that it feeds.
struct UpdateStart {
  uint64_t next_sequence = 0;
  uint64_t rows = 0;
  std::string cursor;
  uint64_t position = 0;
  Recipe recipe;
  Signature signature;
  std::vector<std::string> notes;
};

struct Acknowledgement {
  struct Refusal {
    uint32_t row = 0;
    std::string reason;
  };

  uint64_t sequence = 0;
  uint64_t position = 0;
  uint32_t applied = 0;
  uint32_t duplicates = 0;
  uint32_t refused = 0;
  std::vector<Refusal> refusals;   // The first 100.
  Metrics metrics;                 // Over the whole stream so far.
  std::vector<Feedback> feedback;  // For each row, from a model that recognises rows.
};

struct DatasetInfo {
  std::string name;
  uint64_t rows = 0;
  uint64_t bytes = 0;
  uint32_t column_count = 0;
  ColumnUse columns;
  absl::Time created;
};

struct ModelSummary {
  std::string name;
  std::string learner;
  std::string task;
  uint32_t versions = 0;
  uint32_t latest_version = 0;
  bool live = false;
  uint64_t position = 0;
};

struct Guard {
  double factor = 0;
  uint32_t stand_in = 0;
};

struct Lineage {
  std::map<std::string, std::string> facts;
  std::map<std::string, double> metrics;
};

struct Monitoring {
  struct Drift {
    absl::Time time;
    uint64_t position = 0;
    double loss_before = 0;
    double loss_after = 0;
  };
  struct Quality {
    Metrics metrics;
    std::optional<Drift> drift;
  };
  struct Input {
    std::string name;
    double missing_rate = 0;
    std::optional<absl::Time> drift_time;
  };

  Quality learned;
  Quality served;
  std::vector<Input> columns;
  double missing_rate = 0;
  double unseen_categories_per_row = 0;
  bool errors_drifting = false;
  bool inputs_drifting = false;
};

struct Split {
  struct Side {
    uint32_t version = 0;
    uint64_t calls = 0;
    uint64_t rows = 0;
    uint64_t failures = 0;
    double seconds = 0;
    double loss = 0;
  };

  std::string alias;
  double percent = 0;
  bool shadow = false;
  Side incumbent;
  Side candidate;
  uint64_t labelled_rows = 0;
};

struct ModelInfo {
  struct Version {
    uint32_t number = 0;
    std::string learner;
    std::string task;
    uint64_t rows = 0;
    uint64_t bytes = 0;
    absl::Time created;
    std::string origin;
  };
  struct LiveHead {
    std::string learner;
    std::string task;
    uint64_t position = 0;
    uint64_t rows_learned = 0;
    uint32_t base_version = 0;
    std::string quarantine;
    Guard guard;
  };

  ModelState state;
  Recipe recipe;
  Signature signature;
  std::vector<Version> versions;
  std::map<std::string, uint32_t> aliases;
  std::optional<LiveHead> live;
  std::vector<Split> splits;
  std::optional<Lineage> lineage;
  Monitoring monitoring;
};

// A position in a live head's log, or a time.
using Moment = std::variant<uint64_t, absl::Time>;

// Set `to`, or `undo`, or some of the four that choose rows.
struct RollbackOptions {
  std::optional<Moment> to;
  bool undo = false;
  std::string without_producer;
  std::string without_user;
  std::optional<Moment> since;
  std::optional<Moment> until;
  bool preview = false;
};

struct RollbackResult {
  ModelState state;
  uint64_t rows_left_out = 0;
  std::vector<std::string> notes;
};

struct History {
  struct Event {
    absl::Time time;
    std::string actor;
    uint64_t position = 0;
    std::string what;
  };
  struct Producer {
    std::string name;
    std::string actor;
    absl::Time time;
    uint64_t rows = 0;
    uint64_t first_position = 0;
    uint64_t last_position = 0;
  };

  std::vector<Event> events;
  std::vector<Producer> producers;
  std::optional<absl::Time> earliest_time;  // If there is a live head.
  uint64_t earliest_position = 0;
  uint64_t position = 0;
};

struct PromoteOptions {
  std::optional<Data> data;  // Without it, the late labels of the alias's split decide.
  std::map<std::string, std::string> roles;
  double confidence = 0.95;
};

struct Promotion {
  bool promoted = false;
  ModelState incumbent;
  ModelState candidate;
  uint64_t rows = 0;
  std::string measure;
  double incumbent_loss = 0;
  double candidate_loss = 0;
  double gain = 0;
  double gain_lower = 0;
  double gain_upper = 0;
  double confidence = 0;
};

struct Description {
  ModelState state;
  std::string json;
};

struct ServerStatus {
  std::string version;
  std::string cpu_level;
  uint32_t threads = 0;
  double uptime_seconds = 0;
  uint64_t resident_bytes = 0;
  uint64_t memory_limit_bytes = 0;
  uint64_t models = 0;
  uint64_t datasets = 0;
  uint64_t active_jobs = 0;
};

struct LearnerInfo {
  struct Parameter {
    std::string name;
    std::string type;
    std::string default_value;
    std::string allowed;
    std::string help;
  };

  std::string name;
  std::string summary;
  std::vector<std::string> tasks;
  bool online = false;
  std::vector<Parameter> parameters;
};

}  // namespace learnd::client
