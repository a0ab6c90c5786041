#pragma once

#include "core/evaluate/trials.h"
#include "server/app/datasets.h"

// On a shared store, a job offers its trials there and idle servers run some of them.

namespace learnd {

// The offering side, for one job. The arguments must outlive it.
class SharedTrials final : public TrialHelpers {
 public:
  // `data` has all of `reader`'s rows. Trials on any other data set stay here.
  SharedTrials(App& app, uint64_t job, const DataReader& reader, const Dataset& data)
      : app_(app), job_(job), reader_(reader), data_(data) {}

  // Null unless there can be other servers.
  TrialHelpers* IfShared() { return app_.database().shared() ? this : nullptr; }
  // What the job may need. A server with less does not help.
  void SetMemory(uint64_t bytes) { memory_bytes_ = bytes; }

  std::unique_ptr<TrialOffer> Offer(const Dataset& data, const TrialPlan& plan) override;

 private:
  std::string Describe(const TrialPlan& plan) const;

  App& app_;
  const uint64_t job_;
  const DataReader& reader_;
  const Dataset& data_;
  uint64_t memory_bytes_ = 0;
};

// The helping side. It works only while this server has no job of its own.
std::jthread StartTrialHelper(App& app);

}  // namespace learnd
