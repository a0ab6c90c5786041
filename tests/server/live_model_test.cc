#include <future>

#include "core/catalog.h"
#include "server/app/model_admin.h"
#include "server/app/overview.h"
#include "server/app/prediction.h"
#include "server/app/training.h"
#include "server/app/undo.h"
#include "server/app/updates.h"
#include "server/storage/blobs.h"
#include "server/storage/sweeper.h"
#include "tests/support/examples.h"
#include "tests/support/postgres.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using absl::StatusCode;

absl::StatusOr<Acknowledgement> SendTo(App& app, const std::string& model, const Table& rows,
                                       const Table& sample = ExampleRows(300)) {
  ASSIGN_OR_RETURN(UpdateSession session,
                   UpdateSession::Open(app, {model, "p", {}, TargetY(), sample}));
  const auto reply = std::make_shared<std::promise<absl::StatusOr<Acknowledgement>>>();
  RETURN_IF_ERROR(session.Update(session.producer().sequence + 1, "", rows,
                                 [reply](const auto& outcome) { reply->set_value(outcome); }));
  return reply->get_future().get();
}

std::string ExportedBy(App& app, const std::string& model) {
  ModelState state;
  return Must(LoadModel(app, model))->Export(state);
}

class LiveHead : public testing::Test {
 protected:
  LiveHead() { Restart(); }

  void Restart() {
    app_.reset();
    app_ = Must(App::Open(options_, StandardCatalog(), telemetry_));
  }

  absl::StatusOr<Acknowledgement> Send(const std::string& model, const Table& rows) {
    return SendTo(*app_, model, rows);
  }
  std::string Exported(const std::string& model) { return ExportedBy(*app_, model); }

  void Execute(const char* statement) {
    ASSERT_TRUE(Must(app_->database().WriteValue(
        [&](Sql& sql) { return sql.Integer(absl::StrCat(statement, " RETURNING 1")); })));
  }

  // Leaves "m" with snapshots at 0 and 200, and a log of two records.
  std::string LearnTwoBatchesAndRestart() {
    Must(Send("m", rows_.Slice(0, 100)));
    Must(Send("m", rows_.Slice(100, 200)));
    std::string learned = Exported("m");
    Restart();
    return learned;
  }

  void ExpectQuarantinedAtStart(const std::string& cause) {
    const auto model = Must(LoadModel(*app_, "m"));
    EXPECT_EQ(model->state().position, 0);
    EXPECT_TRUE(Fails(Send("m", rows_), StatusCode::kFailedPrecondition, cause));
    EXPECT_EQ(Must(Send("other", rows_)).outcome.position, rows_.rows());
  }

  const Table rows_ = ExampleRows(300);
  TemporaryFolder folder_;
  AppOptions options_{folder_.Path("store"), {2, 1 << 30}};
  Telemetry telemetry_;
  std::unique_ptr<App> app_;
};

TEST_F(LiveHead, RestartsAndSnapshotsAtAnyRowGiveAnIdenticalModel) {
  Must(Send("whole", rows_));
  Random random(5);
  for (size_t begin = 0; begin < rows_.rows();) {
    const size_t end = std::min(rows_.rows(), begin + 1 + random.Below(20));
    EXPECT_EQ(Must(Send("pieces", rows_.Slice(begin, end))).outcome.position, end);
    if (random.Below(2) == 0) {
      Restart();
    } else {
      Must(static_cast<LiveModel&>(*Must(LoadModel(*app_, "pieces"))).Snapshot());
    }
    begin = end;
  }
  EXPECT_TRUE(Exported("pieces") == Exported("whole"));
}

TEST_F(LiveHead, ADamagedSnapshotIsRebuiltFromAnEarlierOne) {
  const std::string learned = LearnTwoBatchesAndRestart();
  Execute(
      "UPDATE chunks SET data = 'x' WHERE blob = (SELECT blob FROM snapshots WHERE position = "
      "200)");
  EXPECT_TRUE(Exported("m") == learned);
  Restart();
  Execute("DELETE FROM log");
  EXPECT_TRUE(Exported("m") == learned);
}

TEST_F(LiveHead, ADamagedLogRecordIsNeverSkipped) {
  LearnTwoBatchesAndRestart();
  Execute("DELETE FROM snapshots WHERE position = 200");
  Execute("UPDATE log SET features = features || 'x' WHERE position = 100");
  ExpectQuarantinedAtStart("record at position 100");
}

TEST_F(LiveHead, ARollbackPastADamagedRecordEndsTheQuarantine) {
  Must(Send("first", rows_.Slice(0, 100)));
  LearnTwoBatchesAndRestart();
  Execute("DELETE FROM snapshots WHERE position = 200");
  Execute("UPDATE log SET checksum = 1 WHERE position = 100");
  ExpectQuarantinedAtStart("damaged");
  Must(Rollback(*app_, {.model = "m", .to = Moment{false, 100}}, [] { return false; }));
  EXPECT_TRUE(Exported("m") == Exported("first"));
  EXPECT_EQ(Must(Send("m", rows_)).outcome.position, 501);
}

TEST_F(LiveHead, ARetryOfAnUndoneBatchIsADuplicate) {
  const std::string learned = LearnTwoBatchesAndRestart();
  Must(Rollback(*app_, {.model = "m", .to = Moment{false, 100}}, [] { return false; }));
  const std::string undone = Exported("m");
  UpdateSession session = Must(UpdateSession::Open(*app_, {"m", "p"}));
  std::promise<bool> duplicate;
  const auto outcome = duplicate.get_future().share();
  Must(session.Update(
      2, "", rows_.Slice(100, 200),
      [reply = std::make_shared<std::promise<bool>>(std::move(duplicate))](const auto& answer) {
        reply->set_value(answer.ok() && answer->outcome.duplicate);
      }));
  EXPECT_TRUE(outcome.get());
  EXPECT_TRUE(Exported("m") == undone && undone != learned);
}

TEST_F(LiveHead, ALogThatKeepsCrashingIsQuarantinedUntilACleanStop) {
  const std::string learned = LearnTwoBatchesAndRestart();
  Execute("DELETE FROM snapshots WHERE position = 200");
  app_.reset();
  const auto crash_while_learning = [this] {
    const CrashRecord record(options_.data_dir / "crashes");
    const CrashRecord::Scope scope(1);
    std::abort();
  };
  for (int crash = 0; crash < 3; ++crash) EXPECT_DEATH(crash_while_learning(), "");
  Restart();
  ExpectQuarantinedAtStart("keeps crashing");
  Restart();
  EXPECT_TRUE(Exported("m") == learned);
}

TEST_F(LiveHead, AnEvictedHeadComesBackWhole) {
  options_.resources.memory_bytes = 1;
  Restart();
  Must(Send("m", rows_));
  const std::string learned = Exported("m");
  for (int other = 0; other < 100 && app_->models().FindLoaded("m") != nullptr; ++other) {
    Must(Send(absl::StrCat("other", other), rows_));
  }
  ASSERT_EQ(app_->models().FindLoaded("m"), nullptr);
  EXPECT_TRUE(Exported("m") == learned);
}

TEST_F(LiveHead, ReadersSeeOnlyWholeRowPrefixesOfTheLog) {
  const Table rows = ExampleRows(30000);
  const Table probe = rows.Slice(0, 1);
  Must(Send("m", rows_));
  TrainedModel reference = Must(DecodeModel(Exported("m"), StandardCatalog()));
  const auto live = Must(LoadModel(*app_, "m"));
  const auto probability = [](const Table& output) {
    return output.Find("probabilities")->number(0);
  };

  std::map<uint64_t, double> seen;
  auto sent = std::async(std::launch::async, [&] { return Send("m", rows); });
  for (uint64_t position = 0; position < rows.rows();) {
    const Prediction prediction = Must(Predict(*app_, *live, probe, {}));
    position = prediction.state.position - rows_.rows();
    seen[position] = probability(prediction.table);
  }
  Must(sent.get());

  OnlineModel& model = *reference.model->online();
  uint64_t learned = 0;
  for (const auto& [position, expected] : seen) {
    if (position > learned) Must(model.Update(Must(model.Extract(rows.Slice(learned, position)))));
    learned = position;
    PredictContext context;
    EXPECT_EQ(probability(Must(model.Predict(probe, context))), expected) << position;
  }
}

TEST_F(LiveHead, MetricSeriesStayBoundedWithTenThousandHeads) {
  const Table rows = rows_.Slice(0, 10);
  const auto series_after = [&](int first, int last) {
    InParallel(first, last, [&](int i) { Must(SendTo(*app_, absl::StrCat("m", i), rows, rows)); });
    return ReadGauges(*app_).size();
  };
  const size_t series = series_after(0, 200);
  EXPECT_EQ(series_after(200, 10'000), series);
}

class TwoReplicas : public testing::Test {
 protected:
  std::unique_ptr<App> Open(const std::string& name) {
    const AppOptions options{
        .data_dir = folder_.Path(name), .resources = {2, 1 << 30}, .store_url = postgres_.url()};
    return Must(App::Open(options, StandardCatalog(), telemetry_));
  }

  const Table rows_ = ExampleRows(300);
  TemporaryFolder folder_;
  TestPostgres postgres_;
  Telemetry telemetry_;
  std::unique_ptr<App> first_ = Open("first");
  std::unique_ptr<App> second_ = Open("second");
};

TEST_F(TwoReplicas, OneThatFallsBehindTheKeptLogGoesOnFromASnapshot) {
  Must(SendTo(*first_, "m", rows_));
  // A store of models that nothing tells to follow.
  ThreadPool pool(1);
  const CrashRecord crashes(folder_.Path("crashes"));
  const ModelEnvironment environment{StandardCatalog(), second_->database(), crashes, pool, pool};
  ModelStore slow(environment, 1 << 30);
  const auto behind = Must(slow.Load({"m"}));

  Must(SendTo(*first_, "m", rows_));
  Must(static_cast<LiveModel&>(*Must(LoadModel(*first_, "m"))).Snapshot());
  Must(SendTo(*first_, "m", rows_));
  while (
      Must(first_->database().WriteValue([](Sql& sql) { return SweepOnce(sql, {.days = 0}); }))) {
  }
  EXPECT_EQ(behind->state().position, 300);
  EXPECT_EQ(Must(slow.Load({"m"})), behind);
  ModelState state;
  EXPECT_TRUE(behind->Export(state) == ExportedBy(*first_, "m"));
  EXPECT_EQ(static_cast<LiveModel&>(*behind).rows_learned(), 900);
}

TEST_F(TwoReplicas, OneAdoptsASnapshotThatAnotherCpuLevelComputed) {
  Must(SendTo(*first_, "m", rows_));
  const auto follower = Must(LoadModel(*second_, "m"));
  Must(SendTo(*first_, "m", rows_));
  // The model of other rows stands in for one that was rounded differently.
  Must(SendTo(*first_, "rounded", ExampleRows(300, 2)));
  const auto blob = Must(BlobWriter::Of(first_->database(), ExportedBy(*first_, "rounded")));
  Must(first_->database().Write([&](Sql& sql) {
    return AddSnapshot(sql, 1, {300, blob->Keep(sql), 300, 0, "another"}, {});
  }));

  Must(SendTo(*first_, "rounded", rows_));
  const std::string expected = ExportedBy(*first_, "rounded");
  ModelState state;
  WaitUntil([&] { return follower->Export(state) == expected; });
  EXPECT_EQ(state.position, 600);
}

}  // namespace
}  // namespace learnd
