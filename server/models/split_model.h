#pragma once

#include "server/models/served_model.h"
#include "server/storage/splits.h"

namespace learnd {

// An alias whose traffic is split. To everything but Predict it is the version that it points at.
class SplitModel final : public ServedModel {
 public:
  // The counts are of this server's calls, since the split was set or loaded.
  struct Side {
    const std::shared_ptr<const ServedModel> model;
    mutable std::atomic<uint64_t> calls = 0;
    mutable std::atomic<uint64_t> rows = 0;
    mutable std::atomic<uint64_t> failures = 0;
    mutable std::atomic<double> seconds = 0;
  };

  SplitModel(SplitRecord record, std::shared_ptr<const ServedModel> incumbent,
             std::shared_ptr<const ServedModel> candidate)
      : ServedModel(incumbent.get()),
        record_(std::move(record)),
        incumbent_{std::move(incumbent)},
        candidate_{std::move(candidate)} {}

  void Read(Reader read) const override { incumbent_.model->Read(read); }
  std::string Export(ModelState& state) const override { return incumbent_.model->Export(state); }
  Monitor& monitor() const override { return incumbent_.model->monitor(); }
  const SplitModel* split() const override { return this; }

  // Its losses are out of date.
  const SplitRecord& record() const { return record_; }
  const Side& incumbent() const { return incumbent_; }
  const Side& candidate() const { return candidate_; }

  // Whether the next call is one of the candidate's. They are spread evenly, in no short cycle.
  bool TakeTurn() const {
    const uint64_t draw = ++turns_ * 0x9E3779B97F4A7C15;
    return static_cast<double>(draw >> 11) * 0x1p-53 < record_.percent / 100;
  }

 private:
  const SplitRecord record_;
  const Side incumbent_;
  const Side candidate_;
  mutable std::atomic<uint64_t> turns_ = 0;
};

}  // namespace learnd
