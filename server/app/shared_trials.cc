#include "server/app/shared_trials.h"

#include "core/math/parallel.h"
#include "proto/table_bytes.h"
#include "server/app/source_models.h"
#include "server/app/trial_bytes.h"
#include "server/runtime/log.h"
#include "server/runtime/repeat.h"
#include "server/runtime/version.h"
#include "server/storage/trial_records.h"

namespace learnd {
namespace {

// Trials that are done sooner than this are not worth a write.
constexpr double kSecondsBeforeOffering = 0.2;
constexpr double kSecondsBetweenPolls = 0.1;
constexpr double kSecondsToKeepData = 5;
constexpr size_t kMostMessageBytes = 256 << 20;

class StoredOffer final : public TrialOffer {
 public:
  StoredOffer(Database& database, uint64_t job, size_t count, std::function<std::string()> describe)
      : database_(database), results_(count), ready_(count) {
    poller_ = Repeat(kSecondsBeforeOffering, [this, job, describe = std::move(describe)] {
      if (id_ != 0) {
        Collect();
      } else if (!std::exchange(tried_, true)) {
        Publish(job, describe());
      }
      return kSecondsBetweenPolls;
    });
  }
  ~StoredOffer() override {
    poller_ = {};
    if (id_ != 0) database_.Eventually([id = id_](Sql& sql) { WithdrawOffer(sql, id); });
  }

  const TrialResult* Find(size_t trial) const override {
    return ready_[trial] ? &results_[trial] : nullptr;
  }

 private:
  void Publish(uint64_t job, const std::string& content) {
    if (content.size() > kMostMessageBytes) return;
    const auto offer = [&](Sql& sql) { return OfferTrials(sql, job, results_.size(), content); };
    id_ = database_.WriteValue(offer).value_or(0);
  }

  void Collect() {
    const auto news =
        database_.ReadValue([&](Sql& sql) { return NewTrialResults(sql, id_, known_); });
    if (!news.ok()) return;
    for (const auto& [number, bytes] : *news) {
      known_.push_back(number);
      absl::StatusOr<TrialResult> result = LoadTrialResult(bytes);
      if (!result.ok()) continue;
      results_.at(number) = *std::move(result);
      ready_[number] = true;
    }
  }

  Database& database_;
  bool tried_ = false;
  int64_t id_ = 0;
  std::vector<int64_t> known_;
  std::vector<TrialResult> results_;
  std::vector<std::atomic<bool>> ready_;
  std::jthread poller_;
};

bool IsIdle(App& app) {
  const JobQueue::Counts counts = app.jobs().counts();
  return counts.running + counts.queued == 0;
}

// Cancels when the offer is withdrawn, or this server stops or gets a job.
class HelpContext final : public FitContext {
 public:
  HelpContext(App& app, int64_t offer, std::stop_token stop)
      : stop_(std::move(stop)), watcher_(Repeat(kSecondsBetweenPolls, [this, &app, offer] {
          const auto offered = [&](Sql& sql) { return IsOffered(sql, offer); };
          if (!IsIdle(app) || !app.database().ReadValue(offered).value_or(false)) over_ = true;
          return kSecondsBetweenPolls;
        })) {}

  absl::Status CheckCancelled() const override {
    return over_ || stop_.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  }
  double Seconds() const override { return stopwatch_.Seconds(); }

 private:
  const std::stop_token stop_;
  const Stopwatch stopwatch_;
  std::atomic<bool> over_ = false;
  std::jthread watcher_;
};

// Whatever fails here is left to the job's own server, which then reports it.
class Helper {
 public:
  Helper(App& app, std::stop_token stop) : app_(app), stop_(std::move(stop)) {}

  void Step() {
    if (since_help_.Seconds() > kSecondsToKeepData) Forget();
    if (!IsIdle(app_)) return Forget();
    const auto find = [&](Sql& sql) { return FindOffer(sql, last_offer_); };
    const std::optional<OfferRecord> offer = app_.database().ReadValue(find).value_or(std::nullopt);
    if (!offer) return;
    last_offer_ = offer->id;
    try {
      WithThreadBudget(app_.jobs().budget().threads, [&] { Help(*offer).IgnoreError(); });
    } catch (const std::bad_alloc&) {
      Forget();
    }
    since_help_ = {};
  }

 private:
  void Forget() {
    job_ = 0;
    data_ = {};
  }

  absl::Status Help(const OfferRecord& offer) {
    ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(offer.content));
    ASSIGN_OR_RETURN(const std::string build, state.Text("build"));
    ASSIGN_OR_RETURN(const uint64_t bytes, state.Scalar<uint64_t>("memory"));
    if (build != BuildVersion() || bytes > app_.jobs().budget().memory_bytes) {
      return absl::OkStatus();
    }
    HelpContext help(app_, offer.id, stop_);
    if (job_ != offer.job) {
      Forget();
      ASSIGN_OR_RETURN(const auto reader, DataReader::OpenShared(app_, state.Child("data")));
      ASSIGN_OR_RETURN(data_.table, reader->ReadAll(help));
      job_ = offer.job;
    }
    ASSIGN_OR_RETURN(const std::string columns, state.Text("columns"));
    ASSIGN_OR_RETURN(data_.use, ParseColumnUse(columns));
    ASSIGN_OR_RETURN(const TrialPlan plan, LoadTrialPlan(state.Child("plan"), data_.table.rows()));
    SourceContext context(help);
    for (const Trial& trial : plan.trials) RETURN_IF_ERROR(context.Load(app_, trial.recipe));
    std::atomic<size_t> done = 0;
    ParallelFor(TrialsAtOnce(data_), [&](size_t /*worker*/) {
      while (RunNext(offer.id, plan, context)) ++done;
    });
    if (done > 0) LogInfo(absl::StrCat("ran ", done.load(), " trials of job ", offer.job));
    return absl::OkStatus();
  }

  bool RunNext(int64_t offer, const TrialPlan& plan, const FitContext& context) const {
    if (!context.CheckCancelled().ok()) return false;
    Database& database = app_.database();
    const auto claim = [&](Sql& sql) { return ClaimTrial(sql, offer); };
    const std::optional<int64_t> number = database.WriteValue(claim).value_or(std::nullopt);
    if (!number) return false;
    const TrialResult result = RunTrial(data_, plan, *number, app_.catalog(), context);
    if (!result.status.ok()) return false;
    const std::string bytes = SaveTrialResult(result);
    const auto store = [&](Sql& sql) {
      AddTrialResult(sql, offer, *number, bytes);
      return absl::OkStatus();
    };
    return bytes.size() <= kMostMessageBytes && database.Write(store).ok();
  }

  App& app_;
  const std::stop_token stop_;
  int64_t last_offer_ = 0;
  uint64_t job_ = 0;  // Whose rows `data_` has.
  Dataset data_;
  Stopwatch since_help_;
};

}  // namespace

std::string SharedTrials::Describe(const TrialPlan& plan) const {
  StateWriter state;
  state.Text("build", BuildVersion());
  state.Scalar<uint64_t>("memory", memory_bytes_);
  SaveSharedData(reader_.record(), state.Child("data"));
  state.Text("columns", SerializeColumnUse(data_.use));
  SaveTrialPlan(plan, state.Child("plan"));
  return std::move(state).Finish();
}

std::unique_ptr<TrialOffer> SharedTrials::Offer(const Dataset& data, const TrialPlan& plan) {
  if (&data != &data_) return nullptr;
  return std::make_unique<StoredOffer>(app_.database(), job_, plan.trials.size(),
                                       [this, &plan] { return Describe(plan); });
}

std::jthread StartTrialHelper(App& app) {
  return std::jthread([&app](const std::stop_token& stop) {
    YieldToServing();
    for (Helper helper(app, stop); Pause(kSecondsBetweenPolls, stop);) helper.Step();
  });
}

}  // namespace learnd
