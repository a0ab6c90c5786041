#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "tests/support/served.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::Acknowledgement;
using client::LivePolicy;

void SleepMicroseconds(uint64_t count) {
  std::this_thread::sleep_for(std::chrono::microseconds(count));
}

// Snapshots are frequent and old log is dropped at once, so that faults meet both.
class Durability : public ServedTest {
 protected:
  Durability() : ServedTest({"--snapshot-every", "100kB", "--log-retention-size", "1"}) {}

  // Streams to "m" in small batches, and returns once the first has been acknowledged.
  std::future<absl::Status> StreamInBackground(const Table& rows,
                                               std::atomic<uint64_t>& acknowledged) {
    auto sent = std::async(std::launch::async, [&] {
      return Stream("m", rows, 10, "p", [&](const Acknowledgement& acknowledgement) {
        acknowledged = acknowledgement.position;
        return absl::OkStatus();
      });
    });
    while (acknowledged == 0) SleepMicroseconds(100);
    return sent;
  }

  void LimitFileSize(rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(server_.pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  }
};

TEST_F(Durability, FiftyKillsDuringAStreamLeaveTheModelOfAnUninterruptedRun) {
  const Table rows = ExampleRows(500'000);
  Must(Stream("uninterrupted", rows, 10'000));
  Random random(2);
  std::atomic<uint64_t> acknowledged = 0;
  for (int kill = 0; kill < 50; ++kill) {
    // Some kills come before any acknowledgement: while the head is created, or its log replayed.
    const uint64_t last_batch = random.Below(12);
    const uint64_t delay = random.Below(last_batch == 0 ? 8000 : 600);
    const uint64_t before = acknowledged;
    std::atomic<uint64_t> batches = 0;
    auto sent = std::async(std::launch::async, [&, batch_rows = 1 + random.Below(400)] {
      const auto note = [&](const Acknowledgement& acknowledgement) {
        // Batches beyond this one are in flight; holding the reply keeps the stream from finishing.
        if (++batches > last_batch) SleepMicroseconds(20'000);
        EXPECT_GT(acknowledgement.position, before) << "an acknowledged update was lost";
        acknowledged = acknowledgement.position;
        return absl::OkStatus();
      };
      return Stream("killed", rows, batch_rows, "p", note);
    });
    while (batches < last_batch &&
           sent.wait_for(std::chrono::microseconds(50)) != std::future_status::ready) {
    }
    SleepMicroseconds(delay);
    const Outcome killed = server_.Stop(SIGKILL);
    ASSERT_EQ(killed.exit_code, 128 + SIGKILL) << killed.err;
    ASSERT_EQ(sent.get().code(), StatusCode::kUnavailable);
    server_.Start();
  }
  Must(Stream("killed", rows, 10'000));
  EXPECT_EQ(Must(Client().GetModel("killed")).live->rows_learned, rows.rows());
  EXPECT_TRUE(Exported("killed") == Exported("uninterrupted"));
}

TEST_F(Durability, KillsDuringSavesLeaveOnlyWholeVersions) {
  Must(Train("source", ExampleRows(100), {"online_linear"}));
  const std::string bytes = Exported("source");
  Must(Import("m", bytes));
  Random random(3);
  uint32_t acknowledged = 1;
  for (int kill = 0; kill < 10; ++kill) {
    auto saving = std::async(std::launch::async, [&] {
      while (true) {
        const auto state = Import("m", bytes);
        if (!state.ok()) return;
        acknowledged = state->version;
      }
    });
    SleepMicroseconds(5000 + random.Below(20'000));
    server_.Stop(SIGKILL);
    saving.get();
    server_.Start();
    EXPECT_GE(Must(Client().GetModel("m")).state.version, acknowledged);
    EXPECT_TRUE(Exported("m") == bytes);
  }
}

TEST_F(Durability, AFullDiskRefusesWritesKeepsServingAndLosesNothing) {
  const Table rows = ExampleRows(200'000);
  Must(Stream("reference", rows, 1000));
  Must(Train("batch", rows.Slice(0, 500)));
  const std::string good = Exported("batch");
  Must(Stream("m", rows.Slice(0, 1000), 1000));
  Restart(SIGTERM);

  LimitFileSize(1 << 20);
  uint64_t acknowledged = 1000;
  const auto note = [&](const Acknowledgement& acknowledgement) {
    acknowledged = acknowledgement.position;
    return absl::OkStatus();
  };
  EXPECT_TRUE(
      Fails(Stream("m", rows, 1000, "p", note), StatusCode::kUnavailable, "the store failed"));
  LimitFileSize(4096);
  EXPECT_TRUE(
      Fails(Train("batch", rows.Slice(0, 900)), StatusCode::kUnavailable, "the store failed"));
  EXPECT_GE(Must(Client().Predict("m", rows.Slice(0, 1))).state.position, acknowledged);
  EXPECT_EQ(Must(Client().Predict("batch", rows.Slice(0, 1))).state.version, 1);

  LimitFileSize(RLIM_INFINITY);
  Must(Stream("m", rows, 1000));
  Restart(SIGKILL);
  EXPECT_TRUE(Exported("m") == Exported("reference"));
  EXPECT_TRUE(Exported("batch") == good);
}

TEST_F(Durability, SigtermAnswersWhatItReadSnapshotsAndExitsCleanly) {
  const Table rows = ExampleRows(200'000);
  std::atomic<uint64_t> acknowledged = 0;
  auto sent = StreamInBackground(rows, acknowledged);
  const Outcome stopped = server_.Stop(SIGTERM);
  EXPECT_EQ(stopped.exit_code, 0) << stopped.err;
  EXPECT_EQ(sent.get().code(), StatusCode::kUnavailable);
  server_.Start();
  EXPECT_EQ(Position("m"), acknowledged);
}

TEST_F(Durability, ReplacingALiveHeadFreezesEveryAcknowledgedUpdate) {
  const Table rows = ExampleRows(100);
  std::atomic<uint64_t> acknowledged = 0;
  const auto count = [&](const Acknowledgement& acknowledgement) {
    acknowledged += acknowledgement.applied;
    return absl::OkStatus();
  };
  // It has no end of its own, so the job cannot come too late.
  const auto stream = Must(Client().StreamUpdate("m", {"p", {}, TargetY(), rows}, count));
  auto sent = std::async(std::launch::async, [&] {
    absl::Status status;
    while (status.ok()) status = stream->Send(rows, "");
    return status;
  });
  WaitUntil([&] { return acknowledged > 0; });
  EXPECT_TRUE(Fails(Train("m", rows), StatusCode::kFailedPrecondition, "--replace-live"));
  EXPECT_EQ(Must(Train("m", rows, {"logistic"}, LivePolicy::kReplace)).version, 2);
  EXPECT_TRUE(Fails(sent.get(), StatusCode::kAborted, "replaced"));

  const auto again = Must(Client().StreamUpdate("reference", {"p", {}, TargetY(), rows}, nullptr));
  for (uint64_t done = 0; done < acknowledged; done += rows.rows()) Must(again->Send(rows, ""));
  Must(again->Finish());
  EXPECT_TRUE(Exported("m@1") == Exported("reference"));
  EXPECT_EQ(Must(Client().Predict("m", rows.Slice(0, 1))).state.version, 2);
}

TEST_F(Durability, LoadingAnEarlierStateDropsALaterLabel) {
  const Table rows = ExampleRows(500);
  Must(Stream("m", rows, 100));
  const std::string earlier = Exported("m");
  const Table before = Must(Client().Predict("m", rows)).table;
  std::vector<NamedColumn> relabelled(rows.columns().begin(), rows.columns().end());
  relabelled.back().column = Column::Categories(std::vector<int32_t>(rows.rows()), {"maybe"});
  Must(Stream("m", Table(relabelled), 100, "other"));
  ASSERT_EQ(Must(Client().Predict("m", rows)).table.Find("probabilities")->width(), 3);

  Must(Import("m", earlier, LivePolicy::kReplace));
  // The producer is remembered, so sending its rows again does not bring the label back.
  Must(Stream("m", Table(relabelled), 100, "other"));
  const Table after = Must(Client().Predict("m", rows)).table;
  ASSERT_EQ(after.Find("probabilities")->width(), 2);
  EXPECT_EQ(after.Find("probabilities")->number(7), before.Find("probabilities")->number(7));
}

using ManyStreams = ServedTest;

TEST_F(ManyStreams, SixtyFourWithDisconnectsEqualASerialReplayOfTheLog) {
  constexpr size_t kStreams = 64;
  constexpr size_t kRowsEach = 1000;
  std::vector<std::future<void>> producers;
  for (size_t i = 0; i < kStreams; ++i) {
    producers.push_back(std::async(std::launch::async, [this, i] {
      const Table rows = ExampleRows(kRowsEach, i);
      Random random(i);
      const auto sometimes_hang_up = [&](const Acknowledgement&) {
        return random.Below(8) == 0 ? absl::CancelledError("hung up") : absl::OkStatus();
      };
      absl::Status status;
      do {
        status = Stream("m", rows, 20, absl::StrCat("p", i), sometimes_hang_up);
      } while (absl::IsCancelled(status));
      Must(status);
    }));
  }
  for (std::future<void>& producer : producers) producer.get();
  EXPECT_EQ(Must(Client().GetModel("m")).live->rows_learned, kStreams * kRowsEach);
  const std::string concurrent = Exported("m");
  Restart(SIGKILL);
  EXPECT_TRUE(Exported("m") == concurrent);
}

}  // namespace
}  // namespace learnd
