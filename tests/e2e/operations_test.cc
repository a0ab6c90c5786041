#include <sched.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/support/served.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::Job;
using testing::HasSubstr;

class Operations : public ServedTest {
 protected:
  Operations() : ServedTest({"--drain-seconds", "1", "--memory", "1GB"}) {}

  std::string Http(const std::string& path) const { return server_.Http(path); }

  const Table rows_ = ExampleRows(300);
};

TEST_F(Operations, AJobOutlivesItsClientUntilItIsCancelled) {
  const uint64_t id = StartEndlessJob();
  EXPECT_EQ(Must(Client().ListJobs()).at(0).state, Job::State::kRunning);
  Must(Client().CancelJob(id));
  EXPECT_TRUE(Fails(Client().WatchJob(id), StatusCode::kCancelled, "cancelled"));
  EXPECT_THAT(Must(Client().ListModels()), testing::IsEmpty());

  const Job left =
      Must(Client().Train("m", rows_, {{}, TargetY()}, [](const Job&) { return false; }));
  EXPECT_EQ(Must(Client().WatchJob(left.id)).version, 1);
}

TEST_F(Operations, AJobThatAKillInterruptedIsShownAsFailed) {
  const uint64_t id = StartEndlessJob();
  Restart(SIGKILL);
  EXPECT_TRUE(
      Fails(Client().WatchJob(id), StatusCode::kUnavailable, "stopped before the job ended"));
}

TEST_F(Operations, SigtermMakesItUnreadyWhileItDrainsAndThenExitsWithZero) {
  StartEndlessJob();
  EXPECT_EQ(Http("/readyz"), "ready\n200");
  kill(server_.pid(), SIGTERM);
  std::string readiness;
  do {
    readiness = Http("/readyz");
  } while (readiness == "ready\n200");
  EXPECT_EQ(readiness, "not ready\n503");
  EXPECT_EQ(server_.Stop(SIGTERM).exit_code, 0);
}

TEST_F(Operations, ASecondServerRefusesTheSameStoreOrPorts) {
  const TemporaryFolder other;
  const auto refusal = [](const std::string& store, const std::string& grpc,
                          const std::string& metrics) {
    const Outcome outcome = Process({"env", "LEARND_DATA_DIR=" + store, BuiltProgram("learnd"),
                                     "--listen", grpc, "--metrics-listen", metrics})
                                .Wait();
    EXPECT_EQ(outcome.exit_code, 1);
    return outcome.err;
  };
  const std::string any = "127.0.0.1:0";
  EXPECT_THAT(refusal(server_.data_dir(), any, any), HasSubstr("another learnd is using"));
  EXPECT_THAT(refusal(other.Path("s"), server_.address(), any), HasSubstr("change --listen"));
  EXPECT_THAT(refusal(other.Path("s"), any, server_.metrics_address()),
              HasSubstr("change --metrics-listen"));
}

TEST_F(Operations, TheStoreIsPrivateToItsOwner) {
  using std::filesystem::perms;
  for (const auto& file : std::filesystem::directory_iterator(server_.data_dir())) {
    EXPECT_EQ(file.status().permissions() & (perms::group_all | perms::others_all), perms::none)
        << file;
  }
  EXPECT_EQ(std::filesystem::status(server_.data_dir()).permissions(), perms::owner_all);
}

TEST_F(Operations, MetricsCountWhatHappened) {
  Must(Train("batch", rows_));
  Must(Stream("live", rows_, 100));
  std::vector<NamedColumn> unseen(rows_.columns().begin(), rows_.columns().end());
  unseen[2].column = Column::Categories(std::vector<int32_t>(rows_.rows()), {"mauve"});
  Must(Client().Predict("batch", Table(unseen).Slice(0, 7)));
  EXPECT_FALSE(Client().GetModel("absent").ok());
  const std::string metrics = Http("/metrics");
  for (const char* line :
       {R"(learnd_calls_total{code="NOT_FOUND",method="GetModel"} 1)",
        R"(learnd_request_seconds_count{method="StreamUpdate"} 4)",
        R"(learnd_jobs_ended_total{state="succeeded"} 1)",
        R"(learnd_live_quality{model="live",metric="accuracy"} 0.)",
        R"(learnd_live_position{model="live"} 300)", "learnd_rows_learned_total 300",
        "learnd_rows_predicted_total 7", "learnd_unseen_categories_total 7",
        "learnd_commit_seconds_bucket", "learnd_resident_memory_bytes"}) {
    EXPECT_THAT(metrics, HasSubstr(std::string("\n") + line));
  }
  EXPECT_EQ(Http("/healthz"), "ok\n200");
}

TEST_F(Operations, TenThousandVersionsProducersAndUnknownNamesAddNoMetricSeries) {
  Must(Train("source", rows_));
  const std::string model = Exported("source");
  const client::Client client = Client();
  const Table row = rows_.Slice(0, 1);
  Must(Stream("live", rows_, 100));
  const auto use = [&](int number) {
    bool sent = false;
    const auto bytes = [&] { return std::exchange(sent, true) ? "" : model; };
    Must(client.Predict(absl::StrCat("m@", Must(client.ImportModel("m", bytes)).version), row));
    EXPECT_FALSE(client.Predict(absl::StrCat("unknown", number), row).ok());
    const auto stream = Must(client.StreamUpdate("live", {absl::StrCat("user", number)}, nullptr));
    Must(stream->Send(row, ""));
    Must(stream->Finish());
  };
  InParallel(0, 100, use);
  const auto series = std::ranges::count(Http("/metrics"), '\n');
  InParallel(100, 10'000, use);
  EXPECT_EQ(Must(client.Predict("m", row)).state.version, 10'000);
  EXPECT_LE(std::ranges::count(Http("/metrics"), '\n'), series);
}

TEST_F(Operations, AThousandAliasSwapsUnderLoadGiveNoErrorAndFlatMemory) {
  constexpr size_t kWidth = 20'000;
  std::vector<float> values(4 * kWidth);
  Random random(1);
  for (float& value : values) value = static_cast<float>(random.Uniform());
  const Column vectors = Column::Vectors(Buffer<float>(values), kWidth);
  for (const int32_t first : {0, 1}) {
    const Column labels = Column::Categories({first, first, 1 - first, 1 - first}, {"a", "b"});
    Must(Train("m", Table({{"v", vectors}, {"y", labels}}), {"naive_bayes"}));
  }
  Must(Client().SetAlias("m@1", "stable"));
  Restart(SIGTERM);

  const client::Client client = Client();
  const Table probe = Table({{"v", vectors}}).Slice(0, 1);
  const auto answering_version = [&] {
    const client::Prediction prediction = Must(client.Predict("m@stable", probe));
    EXPECT_EQ(prediction.table.Find("probabilities")->number(0) > 0.5,
              prediction.state.version == 1);
    return prediction.state.version;
  };
  std::atomic<bool> swapping = true;
  auto load = std::async(std::launch::async, [&] {
    while (swapping) answering_version();
  });
  const auto memory_after_swaps = [&](uint32_t swaps) {
    for (uint32_t swap = 1; swap <= swaps; ++swap) {
      EXPECT_TRUE(client.SetAlias(absl::StrCat("m@", 1 + swap % 2), "stable").ok());
      EXPECT_EQ(answering_version(), 1 + swap % 2);
    }
    return server_.Metric("learnd_resident_memory_bytes");
  };
  const double warm = memory_after_swaps(400);
  const double growth = memory_after_swaps(1000) - warm;
  swapping = false;
  load.get();
  EXPECT_EQ(server_.Metric("learnd_models_loaded"), 1);
  // Keeping the old models would add a thousand times the size of one.
  EXPECT_LT(growth, 100 * server_.Metric("learnd_models_loaded_bytes"));
}

// The client's ends of the connections to `address`, from the kernel's table.
std::set<std::string> ConnectionsTo(const std::string& address) {
  const int port = std::stoi(address.substr(address.rfind(':') + 1));
  const std::string established = absl::StrFormat(":%04X 01 ", port);
  std::set<std::string> ports;
  const std::string table = ReadFile("/proc/net/tcp") + ReadFile("/proc/net/tcp6");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (absl::StrContains(line, established)) ports.insert(fields[1]);
  }
  return ports;
}

TEST(Connections, AreRenewedAtTheirMaximumAgeWithNoCallOrStreamFailing) {
  Served served({"--connection-seconds", "0.02"});
  const Table rows = ExampleRows(300);
  const Table row = rows.Slice(0, 1);
  const client::Client client = served.Client();
  Must(served.Stream("m", rows, 100));
  const auto stream = Must(client.StreamUpdate("m", {"long-lived"}, nullptr));
  std::atomic<bool> calling = true;
  const auto call = [&] {
    while (calling) EXPECT_EQ(client.Predict("m", row).status(), absl::OkStatus());
  };
  const std::array<std::jthread, 2> callers = {std::jthread(call), std::jthread(call)};
  std::set<std::string> seen;
  EXPECT_NO_THROW(WaitUntil([&] {
    seen.merge(ConnectionsTo(served.server().address()));
    return seen.size() >= 40;
  }));
  calling = false;
  Must(stream->Send(rows, ""));
  Must(stream->Finish());
}

TEST(Threads, FollowTheProcessorsThatTheServerMayUse) {
  cpu_set_t all;
  cpu_set_t one;
  sched_getaffinity(0, sizeof(all), &all);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
  const Served confined;
  sched_setaffinity(0, sizeof(all), &all);
  EXPECT_EQ(Must(confined.Client().GetStatus()).threads, 1);
}

TEST_F(Operations, AJobThatWouldNotFitInMemoryIsRefused) {
  const Table wide(
      {{"v", Column::Vectors(Buffer<uint8_t>(std::vector<uint8_t>(2 << 20, 1)), 1 << 20)},
       {"y", Column::Categories({0, 1}, {"a", "b"})}});
  std::string listed = "a,b";
  for (int i = 0; i < 98; ++i) absl::StrAppend(&listed, ",", i);
  EXPECT_TRUE(Fails(Train("m", wide, {"logistic", {{"labels", listed}}}),
                    StatusCode::kResourceExhausted, "jobs may use 600 MB"));
}

TEST_F(Operations, AVersionWithAnAliasCannotBeDeletedAndNumbersAreNotReused) {
  Must(Train("m", rows_));
  Must(Train("m", rows_));
  Must(Client().SetAlias("m", "stable"));
  EXPECT_TRUE(Fails(Client().DeleteModel("m@2"), StatusCode::kFailedPrecondition, "\"stable\""));
  Must(Client().DeleteModel("m@stable"));
  EXPECT_EQ(Must(Client().Predict("m", rows_)).state.version, 2);
  Must(Client().DeleteModel("m@2"));
  EXPECT_EQ(Must(Client().Predict("m", rows_)).state.version, 1);
  EXPECT_EQ(Must(Train("m", rows_)).version, 3);
}

TEST_F(Operations, PredictAndEvaluateLeaveALiveHeadUnchanged) {
  Must(Stream("m", rows_, 100));
  const std::string before = Exported("m");
  Must(Client().Predict("m", ExampleRows(500, 2)));
  const client::Evaluation evaluation = Must(Client().Evaluate("m", ExampleRows(20'000, 2)));
  EXPECT_GT(evaluation.metrics.values.at("accuracy"), 0.85);
  EXPECT_EQ(evaluation.state.position, rows_.rows());
  EXPECT_TRUE(Exported("m") == before);
}

}  // namespace
}  // namespace learnd
