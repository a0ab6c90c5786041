#pragma once

#include <string>

#include "client/client.h"
#include "client/files/table_reader.h"
#include "core/data/mail_rows.h"

// learnctl's commands. Each writes its result to standard output and notes to standard error.

namespace learnd::client {

// The command line. Each command reads only its own part.
struct Arguments {
  bool json = false;
  std::string model;
  std::string name;  // Of a learner, a data set, an alias or an analysis.
  std::string data;  // A path, "-" or "dataset:NAME".
  std::string file;  // To export to or import from.
  uint64_t job = 0;

  ReadOptions read;
  Recipe recipe;
  LivePolicy live = LivePolicy::kRefuse;
  bool detach = false;
  bool graphviz = false;
  PredictOptions predict;
  uint64_t rows = 10;  // To sample.
  uint64_t seed = 0;
  std::string positive_label;
  std::string producer;
  size_t batch_size = 0;           // 0 means whatever is efficient.
  std::vector<std::string> paths;  // Of mail.
  std::string user;
  std::optional<SpamLabel> label;

  bool late_labels = false;
  RollbackOptions rollback;
  std::optional<double> guard = 2;  // As Client::SetGuard's factor.
  std::optional<double> percent;    // Of an alias's traffic.
  bool shadow = false;
  double confidence = PromoteOptions().confidence;
  double every_seconds = 2;
  uint64_t count = UINT64_MAX;

  std::map<std::string, std::string> analysis;  // Its options.
  std::vector<std::string> stages;              // Of a chain, as MODEL or COLUMN=MODEL.
};

using Command = absl::Status(const Client& client, const Arguments& arguments);

Command RunTrain;
Command RunEvaluate;
Command RunPredict;
Command RunSample;
Command RunStream;
Command RunJobList;
Command RunJobWatch;
Command RunJobCancel;

Command RunAnalysis;  // The one that `name` says.
Command RunTune;
Command RunReport;

Command RunSpamCheck;
Command RunSpamLearn;
Command RunSpamForget;
Command RunSpamReplay;

Command RunStatus;
Command RunLearners;
Command RunDescribe;
Command RunDatasetPut;
Command RunDatasetList;
Command RunDatasetDelete;
Command RunModelList;
Command RunModelShow;
Command RunModelAlias;
Command RunModelExport;
Command RunModelImport;
Command RunModelChain;
Command RunModelDelete;

Command RunWatch;
Command RunModelHistory;
Command RunModelRollback;
Command RunModelFreeze;
Command RunModelGuard;
Command RunModelSplit;
Command RunModelPromote;

// A position, a time in RFC 3339's form, a date, or a duration that has passed, such as 2h.
absl::StatusOr<Moment> ParseMoment(const std::string& text);

}  // namespace learnd::client
