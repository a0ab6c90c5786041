#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "tests/support/postgres.h"
#include "tests/support/served.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::Acknowledgement;
using client::Job;
using client::LivePolicy;
using testing::HasSubstr;
using testing::Not;

Outcome Learnd(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), BuiltProgram("learnd"));
  return Process(arguments).Wait();
}

// Streams numbered batches as one producer from a thread of its own, to whichever address it is
// given at each attempt, until it is stopped.
class Producer {
 public:
  static constexpr size_t kBatchRows = 20;

  Producer(uint64_t seed, std::function<std::string()> address)
      : seed_(seed), address_(std::move(address)), thread_([this](const std::stop_token& stop) {
          for (bool finished = false; !finished;) {
            const absl::Status status = Attempt(stop);
            finished = status.ok() || abandoned_;
            EXPECT_TRUE(status.ok() || absl::IsUnavailable(status)) << status;
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
          }
        }) {}
  ~Producer() { abandoned_ = true; }

  // Returns the number of batches sent, all of which are then acknowledged.
  uint64_t Stop() {
    thread_ = {};
    return acknowledged_;
  }
  uint64_t acknowledged() const { return acknowledged_; }
  Table Batch(uint64_t sequence) const { return ExampleRows(kBatchRows, seed_ << 32 | sequence); }

 private:
  absl::Status Attempt(const std::stop_token& stop) {
    const auto note = [this](const Acknowledgement& acknowledgement) {
      EXPECT_EQ(acknowledgement.applied + acknowledgement.duplicates, kBatchRows);
      acknowledged_ = acknowledgement.sequence;
      return absl::OkStatus();
    };
    const client::UpdateOptions options{
        absl::StrCat("p", seed_), {}, TargetY(), ExampleRows(300), 4};
    ASSIGN_OR_RETURN(const auto stream,
                     client::Client(address_()).StreamUpdate("m", options, note));
    uint64_t sequence = stream->start().next_sequence;
    EXPECT_GT(sequence, acknowledged_) << "an acknowledged update was lost";
    do {
      RETURN_IF_ERROR(stream->Send(Batch(sequence++), ""));
    } while (!stop.stop_requested());
    return stream->Finish();
  }

  const uint64_t seed_;
  const std::function<std::string()> address_;
  std::atomic<uint64_t> acknowledged_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::jthread thread_;
};

class Replicas : public testing::Test {
 protected:
  std::vector<std::string> Flags() const {
    return {"--store",          postgres_.url(),
            "--lease-seconds",  "1.5",
            "--drain-seconds",  "0",
            "--jobs",           "1",
            "--snapshot-every", "100kB"};
  }

  client::ModelState Answering(const Served& replica, const std::string& model) const {
    return Must(replica.Client().Predict(model, row_)).state;
  }

  // The replica that runs a job, once there is one.
  static Served* Runner(const std::vector<Served*>& replicas) {
    auto found = replicas.end();
    WaitUntil([&] {
      found = std::ranges::find_if(replicas, [](Served* replica) {
        return replica->server().Metric("learnd_jobs_running");
      });
      return found != replicas.end();
    });
    return *found;
  }

  const Table rows_ = ExampleRows(300);
  const Table row_ = rows_.Slice(0, 1);
  TestPostgres postgres_;
  Served a_{Flags()};
  Served b_{Flags()};
};

TEST_F(Replicas, KillsAndDatabaseCrashesUnderConcurrentStreamsLoseAndDoubleNothing) {
  Served c(Flags());
  const std::array<Served*, 3> replicas = {&a_, &b_, &c};
  std::mutex addresses;
  std::vector<std::unique_ptr<Producer>> producers;
  for (size_t i = 0; i < 6; ++i) {
    producers.push_back(std::make_unique<Producer>(i, [&, attempt = i]() mutable {
      const std::lock_guard lock(addresses);
      return replicas[attempt++ % replicas.size()]->server().address();
    }));
  }
  const auto await_progress = [&] {
    for (const auto& producer : producers)
      WaitUntil(
          [&, before = producer->acknowledged()] { return producer->acknowledged() > before + 8; });
  };

  for (size_t round = 0; round < 9; ++round) {
    await_progress();
    TestServer& victim = replicas[round % replicas.size()]->server();
    EXPECT_EQ(victim.Stop(SIGKILL).exit_code, 128 + SIGKILL);
    await_progress();
    if (const std::lock_guard lock(addresses); true) victim.Start();
    if (round % 3 != 2) continue;

    for (const Served* replica : replicas) Answering(*replica, "m");
    postgres_.Crash();
    for (Served* replica : replicas) {
      EXPECT_GT(Answering(*replica, "m").position, 0);
      EXPECT_TRUE(absl::IsUnavailable(replica->Stream("m", rows_, 100, "refused")));
    }
    postgres_.Start();
  }
  await_progress();

  uint64_t rows = 0;
  for (const auto& producer : producers) rows += producer->Stop() * Producer::kBatchRows;
  for (const Served* replica : replicas)
    WaitUntil([&] { return Answering(*replica, "m").position >= rows; });
  const Served fresh(Flags());
  const std::string model = fresh.Exported("m");
  for (const Served* replica : replicas) {
    EXPECT_EQ(replica->Position("m"), rows);
    EXPECT_EQ(Must(replica->Client().GetModel("m")).live->rows_learned, rows);
    EXPECT_TRUE(replica->Exported("m") == model);
  }
}

TEST_F(Replicas, InterleavedStreamsGetTheirOwnScoresAndEqualOneServerGivenTheSameOrder) {
  std::mutex mutex;
  std::map<uint64_t, Table> by_position;
  const auto stream = [&](const Served* replica, uint64_t seed) {
    const Table rows = ExampleRows(20'000, seed);
    const auto note = [&](const Acknowledgement& acknowledgement) {
      const size_t end = 50 * acknowledgement.sequence;
      EXPECT_EQ(acknowledgement.metrics.rows, end);
      const std::lock_guard lock(mutex);
      by_position[acknowledgement.position] = rows.Slice(end - 50, end);
      return absl::OkStatus();
    };
    return replica->Stream("m", rows, 50, absl::StrCat("p", seed), note);
  };
  Must(a_.Stream("m", rows_, 300, "first"));
  auto other = std::async(std::launch::async, stream, &b_, 2);
  Must(stream(&a_, 3));
  Must(other.get());

  const Served alone;
  Must(alone.Stream("m", rows_, 300, "first"));
  const auto serial = Must(alone.Client().StreamUpdate("m", {"all"}, nullptr));
  for (const auto& [position, batch] : by_position) Must(serial->Send(batch, ""));
  Must(serial->Finish());
  EXPECT_TRUE(a_.Exported("m") == alone.Exported("m"));
  EXPECT_TRUE(b_.Exported("m") == alone.Exported("m"));
}

TEST_F(Replicas, MinPositionReadsOwnUpdatesOnAnotherReplica) {
  Must(a_.Train("m", rows_, {"online_linear"}));
  const client::Client reader = b_.Client();
  EXPECT_EQ(Must(reader.Predict("m", row_)).state.version, 1);
  uint64_t position = 0;
  const auto read_back = [&](const Acknowledgement& acknowledgement) -> absl::Status {
    position = acknowledgement.position;
    ASSIGN_OR_RETURN(const auto prediction, reader.Predict("m", row_, {position}));
    EXPECT_GE(prediction.state.position, position);
    return absl::OkStatus();
  };
  const auto stream =
      Must(a_.Client().StreamUpdate("m", {.producer = "p", .window = 1}, read_back));
  for (int batch = 0; batch < 100; ++batch) Must(stream->Send(row_, ""));
  Must(stream->Finish());
  EXPECT_TRUE(
      Fails(reader.Predict("m", row_, {position + 1}), StatusCode::kOutOfRange, "position"));
}

TEST_F(Replicas, VersionsAliasesDataSetsAndDeletesAreSeenEverywhere) {
  Must(a_.Client().PutDataset("d", rows_, TargetY()));
  Must(b_.Client().Train("m", client::StoredDataset{"d"}, {}));
  Must(a_.Client().SetAlias("m", "stable"));
  EXPECT_EQ(Answering(b_, "m").version, 1);
  EXPECT_EQ(Answering(b_, "m@stable").version, 1);

  Must(a_.Train("m", rows_));
  WaitUntil([&] { return Answering(b_, "m").version == 2; });
  EXPECT_EQ(Answering(b_, "m@stable").version, 1);
  Must(a_.Client().SetAlias("m@2", "stable"));
  WaitUntil([&] { return Answering(b_, "m@stable").version == 2; });
  Must(a_.Client().DeleteModel("m"));
  WaitUntil([&] { return absl::IsNotFound(b_.Client().Predict("m", row_).status()); });
  EXPECT_EQ(b_.server().Metric("learnd_models_loaded"), 0);
}

TEST_F(Replicas, ReplacingAHeadFreezesWhatAnotherReplicaAcknowledged) {
  const Table rows = ExampleRows(400'000);
  std::atomic<uint64_t> acknowledged = 0;
  auto sent = std::async(std::launch::async, [&] {
    return a_.Stream("m", rows, 10, "p", [&](const Acknowledgement& acknowledgement) {
      acknowledged = acknowledgement.position;
      return absl::OkStatus();
    });
  });
  WaitUntil([&] { return acknowledged > 0; });
  Must(b_.Train("source", rows_));
  EXPECT_EQ(Must(b_.Import("m", b_.Exported("source"), LivePolicy::kReplace)).version, 2);
  EXPECT_TRUE(Fails(sent.get(), StatusCode::kAborted, "replaced"));
  Must(b_.Stream("reference", rows.Slice(0, acknowledged), 10'000));
  EXPECT_TRUE(a_.Exported("m@1") == b_.Exported("reference"));
}

TEST_F(Replicas, InAnOutageTheyStayReadyForPredictReportTheirLagAndRefuseWrites) {
  Must(a_.Stream("m", rows_, 100));
  Must(a_.Train("batch", rows_));
  Answering(b_, "m");
  Answering(b_, "batch");
  EXPECT_EQ(b_.server().Metric(R"(learnd_live_lag_rows{model="m"})"), 0);
  postgres_.Crash();
  WaitUntil([&] { return b_.server().Metric("learnd_replica_lag_seconds") > 0.5; });
  EXPECT_EQ(b_.server().Metric("learnd_store_up"), 0);
  EXPECT_EQ(b_.server().Http("/readyz"), "ready\n200");
  EXPECT_EQ(Answering(b_, "batch").version, 1);
  Must(b_.Client().Predict("m", ExampleRows(20'000), {300}));
  EXPECT_TRUE(absl::IsUnavailable(b_.Client().Predict("m", row_, {301}).status()));
  const absl::Status refusal = b_.Train("batch", rows_).status();
  EXPECT_TRUE(Fails(refusal, StatusCode::kUnavailable, "the store"));
  EXPECT_TRUE(absl::IsUnavailable(b_.Client().DeleteModel("m")));
  EXPECT_THAT(absl::StrCat(refusal.message(), b_.server().Log(), b_.server().Http("/metrics")),
              Not(HasSubstr(TestPostgres::kPassword)));
  EXPECT_EQ(a_.server().Stop(SIGTERM).exit_code, 0);

  postgres_.Start();
  WaitUntil([&] { return b_.server().Metric("learnd_replica_lag_seconds") < 0.5; });
  EXPECT_EQ(Must(b_.Train("batch", rows_)).version, 2);
}

TEST_F(Replicas, AJobMovesOnWhenItsReplicaDiesOrStopsAndAnyCanWatchAndCancelIt) {
  Served c(Flags());
  const uint64_t id = a_.StartEndlessJob();
  std::vector<Served*> left = {&a_, &b_, &c};
  for (const int signal : {SIGKILL, SIGTERM}) {
    Served& runner = *Runner(left);
    runner.server().Stop(signal);
    std::erase(left, &runner);
  }
  Served& last = *Runner(left);
  const Served onlooker(Flags());
  const auto until_progress = [](const Job& job) { return job.fraction == 0; };
  EXPECT_EQ(Must(onlooker.Client().WatchJob(id, until_progress)).state, Job::State::kRunning);
  auto watched = std::async(std::launch::async, [&] { return last.Client().WatchJob(id); });
  Must(onlooker.Client().CancelJob(id));
  EXPECT_TRUE(absl::IsCancelled(watched.get().status()));
  WaitUntil([&] { return last.server().Metric("learnd_jobs_running") == 0; });
  EXPECT_THAT(Must(last.Client().ListModels()), testing::IsEmpty());
}

TEST_F(Replicas, AJobThatAFrozenReplicaLostStoresOneVersion) {
  client::Recipe slow = EndlessRecipe();
  slow.parameters["max_iterations"] = "5000";
  const auto leave = [](const Job&) { return false; };
  const uint64_t id =
      Must(a_.Client().Train("m", ExampleRows(20'000), {slow, TargetY()}, leave)).id;
  Served& frozen = *Runner({&a_, &b_});
  const Served& other = &frozen == &a_ ? b_ : a_;
  kill(frozen.server().pid(), SIGSTOP);
  EXPECT_EQ(Must(other.Client().WatchJob(id)).version, 1);
  kill(frozen.server().pid(), SIGCONT);
  WaitUntil([&] { return frozen.server().Metric("learnd_jobs_running") == 0; });
  EXPECT_EQ(Must(frozen.Client().GetModel("m")).versions.size(), 1);
}

TEST_F(Replicas, ABusyReplicaLeavesAJobToOneWithRoom) {
  a_.StartEndlessJob();
  const Served& busy = *Runner({&a_, &b_});
  Must(busy.Train("m", rows_));
  const Served alone;
  Must(alone.Train("m", rows_));
  EXPECT_TRUE(busy.Exported("m") == alone.Exported("m"));
}

TEST(ReplicaStart, IsAliveButNotReadyUntilTheDatabaseIsUp) {
  TestPostgres postgres;
  postgres.Crash();
  const TemporaryFolder folder;
  const auto start = [&](const std::string& metrics) {
    return std::make_unique<Process>(std::vector<std::string>{
        BuiltProgram("learnd"), "--store", postgres.url(), "--data-dir", folder.Path("own"),
        "--listen", "127.0.0.1:0", "--metrics-listen", metrics});
  };
  const auto await_log = [](const Process& server, const char* words) {
    WaitUntil([&] { return absl::StrContains(server.ErrorsSoFar(), words); });
  };
  const auto impatient = start("127.0.0.1:0");
  await_log(*impatient, "cannot connect");
  impatient->Signal(SIGTERM);
  EXPECT_EQ(impatient->Wait().exit_code, 0);

  const std::string metrics = absl::StrCat("127.0.0.1:", FreePort());
  const auto server = start(metrics);
  await_log(*server, "cannot connect");
  EXPECT_EQ(HttpGet(metrics + "/healthz"), "ok\n200");
  EXPECT_EQ(HttpGet(metrics + "/readyz"), "not ready\n503");
  EXPECT_THAT(HttpGet(metrics + "/metrics"), HasSubstr("\nlearnd_store_up 0\n"));
  postgres.Start();
  await_log(*server, "ready grpc=");
  EXPECT_EQ(HttpGet(metrics + "/readyz"), "ready\n200");
}

TEST(ReplicaStart, ABadUrlOrPasswordIsRefusedWithoutBeingShown) {
  const TestPostgres postgres;
  const TemporaryFolder folder;
  for (const auto& [url, cause] : std::map<std::string, std::string>{
           {postgres.url("secret"), "password authentication failed"},
           {postgres.url("a%secret"), "%25"},
           {postgres.url("a@secret"), "%40"},
           {postgres.url("a/secret"), "%2F"},
           {postgres.url("secret") + "?colour=red", "--store takes"},
           {"my" + postgres.url("secret"), "--store takes"}}) {
    const Outcome outcome = Learnd({"--store", url, "--data-dir", folder.Path("own"), "--listen",
                                    "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("secret")));
  }
}

// Backs up `source` in the middle of a stream, restores that to where `target` points, and
// returns a server on it.
std::unique_ptr<Served> MoveWhileStreaming(Served& source, const std::vector<std::string>& from,
                                           std::vector<std::string> target) {
  const TemporaryFolder folder;
  Producer producer(1, [&] { return source.server().address(); });
  WaitUntil([&] { return producer.acknowledged() > 0; });
  WaitUntil([&, first = producer.acknowledged()] { return producer.acknowledged() > first + 200; });
  const uint64_t before = producer.acknowledged();
  const Outcome saved = Learnd({"backup", folder.Path("backup"), from[0], from[1]});
  EXPECT_EQ(saved.exit_code, 0) << saved.err;
  producer.Stop();

  auto moved = std::make_unique<Served>(target);
  moved->server().Stop(SIGTERM);
  if (target.empty()) target = {"--data-dir", moved->server().data_dir()};
  const Outcome restored = Learnd({"restore", folder.Path("backup"), target[0], target[1]});
  EXPECT_EQ(restored.exit_code, 0) << restored.err;
  moved->server().Start();

  const uint64_t batches = moved->Position("m") / Producer::kBatchRows;
  EXPECT_GE(batches, before);
  const Served reference;
  const auto stream =
      Must(reference.Client().StreamUpdate("m", {"p", {}, TargetY(), ExampleRows(300)}, nullptr));
  for (uint64_t batch = 1; batch <= batches; ++batch) Must(stream->Send(producer.Batch(batch), ""));
  Must(stream->Finish());
  EXPECT_TRUE(moved->Exported("m") == reference.Exported("m"));
  return moved;
}

TEST(Backup, MovesAStoreInUseToPostgresAndBack) {
  const Table rows = ExampleRows(300);
  Served embedded({"--snapshot-every", "50kB", "--log-retention-size", "1"});
  Must(embedded.Client().PutDataset("d", rows, TargetY()));
  Must(embedded.Train("batch", rows));
  Must(embedded.Client().SetAlias("batch", "stable"));

  const TestPostgres postgres;
  const std::vector<std::string> store = {"--store", postgres.url()};
  const auto shared =
      MoveWhileStreaming(embedded, {"--data-dir", embedded.server().data_dir()}, store);
  EXPECT_EQ(Must(shared->Client().Train("batch", client::StoredDataset{"d"}, {})).version, 2);
  const auto back = MoveWhileStreaming(*shared, store, {});
  EXPECT_TRUE(back->Exported("batch@stable") == embedded.Exported("batch"));
  EXPECT_EQ(Must(back->Client().ListJobs()).size(), 2);
}

}  // namespace
}  // namespace learnd
