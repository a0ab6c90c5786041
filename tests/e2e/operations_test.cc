#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "tests/support/served.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::Job;
using testing::HasSubstr;

class Operations : public ServedTest {
 protected:
  Operations() : ServedTest({"--drain-seconds", "1", "--memory", "1GB"}) {}

  // The body, and then the status code.
  std::string Http(const std::string& path) const {
    return Process({"curl", "-s", "--noproxy", "*", "-w", "%{http_code}",
                    "http://" + server_.metrics_address() + path})
        .Wait()
        .out;
  }

  // Starts a job that never ends, and goes away once it reports progress.
  uint64_t StartEndlessJob() const {
    const auto until_progress = [](const Job& job) { return job.fraction == 0; };
    return Must(Client().Train("endless", ExampleRows(20'000), {EndlessRecipe(), TargetY()},
                               until_progress))
        .id;
  }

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

TEST_F(Operations, VersionsAndUnknownNamesAddNoMetricSeries) {
  const auto series_after = [&](int first, int last) {
    for (int i = first; i < last; ++i) {
      Must(Train("m", rows_));
      Must(Client().Predict(absl::StrCat("m@", i), rows_));
      EXPECT_FALSE(Client().Predict(absl::StrCat("unknown", i), rows_).ok());
    }
    return std::ranges::count(Http("/metrics"), '\n');
  };
  const auto series = series_after(1, 2);
  EXPECT_EQ(series_after(2, 30), series);
}

TEST_F(Operations, AThousandAliasSwapsUnderLoadGiveNoErrorAndKeepOneModelLoaded) {
  Must(Train("m", rows_));
  Must(Train("m", rows_.Slice(0, 100)));
  const client::Client client = Client();
  Must(client.SetAlias("m@1", "stable"));
  const auto probability = [](const client::Prediction& prediction) {
    return prediction.table.Find("probabilities")->number(0);
  };
  const Table probe = rows_.Slice(0, 1);
  const std::vector<double> expected = {probability(Must(client.Predict("m@1", probe))),
                                        probability(Must(client.Predict("m@2", probe)))};
  Restart(SIGTERM);

  const client::Client restarted = Client();
  std::atomic<bool> swapping = true;
  auto load = std::async(std::launch::async, [&] {
    while (swapping) {
      const client::Prediction prediction = Must(restarted.Predict("m@stable", probe));
      EXPECT_EQ(probability(prediction), expected.at(prediction.state.version - 1));
    }
  });
  for (uint32_t swap = 1; swap <= 1000; ++swap) {
    const uint32_t version = 1 + swap % 2;
    EXPECT_TRUE(restarted.SetAlias(absl::StrCat("m@", version), "stable").ok());
    const auto prediction = restarted.Predict("m@stable", probe);
    EXPECT_TRUE(prediction.ok() && prediction->state.version == version);
  }
  swapping = false;
  load.get();
  EXPECT_THAT(Http("/metrics"), HasSubstr("\nlearnd_models_loaded 1\n"));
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
