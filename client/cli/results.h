#pragma once

#include <string>
#include <vector>

#include "client/cli/terminal.h"
#include "client/types.h"

// Each command's result, as text for people and as JSON. Both end in a line feed.

namespace learnd::client {

struct StreamResult {
  struct Message {
    std::string path;
    std::string outcome;
  };
  std::string model;
  std::string producer;
  uint64_t applied = 0;
  uint64_t duplicates = 0;
  uint64_t refused = 0;
  uint64_t position = 0;
  double seconds = 0;
  bool late_labels = false;
  Metrics metrics;
  std::vector<Message> messages;  // Of mail that is learned or forgotten. Only in JSON.

  uint64_t rows() const { return applied + duplicates + refused; }
  void Add(const Acknowledgement& acknowledgement) {
    applied += acknowledgement.applied;
    duplicates += acknowledgement.duplicates;
    refused += acknowledgement.refused;
    position = acknowledgement.position;
    metrics = acknowledgement.metrics;
  }
};

// Something done to the store.
struct Change {
  std::string sentence;
  std::vector<std::pair<std::string, std::variant<std::string, uint64_t, double>>>
      facts;  // For JSON.
};
Change ChangeTo(const ModelState& state, std::string sentence);

// How a model stands, in one line.
struct Glance {
  absl::Time time;
  ModelInfo model;
};

// "name@3", or the bare name for a live head.
std::string Reference(const ModelState& state);
absl::string_view StateName(Job::State state);
std::string TimeText(absl::Time time);

std::string ToText(const ServerStatus& status);
std::string ToText(const LearnerInfo& learner);
std::string ToText(const std::vector<LearnerInfo>& learners);
std::string ToText(const Job& job);
std::string ToText(const std::vector<Job>& jobs);
std::string ToText(const Evaluation& evaluation);
std::string ToText(const StreamResult& result);
std::string ToText(const Description& description);
std::string ToText(const DatasetInfo& dataset);
std::string ToText(const std::vector<DatasetInfo>& datasets);
std::string ToText(const ModelInfo& model);
std::string ToText(const std::vector<ModelSummary>& models);
std::string ToText(const Change& change);
std::string ToText(const Glance& glance);
std::string ToText(const History& history);
std::string ToText(const Promotion& promotion);

std::string ToJson(const ServerStatus& status);
std::string ToJson(const LearnerInfo& learner);
std::string ToJson(const std::vector<LearnerInfo>& learners);
std::string ToJson(const Job& job);
std::string ToJson(const std::vector<Job>& jobs);
std::string ToJson(const Evaluation& evaluation);
std::string ToJson(const StreamResult& result);
std::string ToJson(const Description& description);
std::string ToJson(const DatasetInfo& dataset);
std::string ToJson(const std::vector<DatasetInfo>& datasets);
std::string ToJson(const ModelInfo& model);
std::string ToJson(const std::vector<ModelSummary>& models);
std::string ToJson(const Change& change);
std::string ToJson(const Glance& glance);
std::string ToJson(const History& history);
std::string ToJson(const Promotion& promotion);

// The findings of a job, without the points of their charts.
std::string FindingsText(const std::string& findings);

// `text` as a JSON string, with its quotes.
std::string JsonString(absl::string_view text);

// Writes `result` to standard output, or passes on its error.
template <class Result>
absl::Status Print(bool json, const absl::StatusOr<Result>& result) {
  if (!result.ok()) return result.status();
  return WriteOutput(json ? ToJson(*result) : ToText(*result));
}

}  // namespace learnd::client
