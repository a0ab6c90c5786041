// Drift, rollback and the guard.

#include <csignal>
#include <future>
#include <thread>

#include "absl/time/clock.h"
#include "core/data/mail_rows.h"
#include "tests/e2e/either_store.h"
#include "tests/support/mail.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::RollbackOptions;
using testing::HasSubstr;

class Undo : public EitherStore {
 protected:
  explicit Undo(std::vector<std::string> flags = {"--snapshot-every", "20kB"})
      : EitherStore(std::move(flags)) {}

  absl::StatusOr<client::RollbackResult> Rollback(const RollbackOptions& options) {
    return main().Client().Rollback("m", options);
  }

  // The export of a model that has learned only `parts`.
  std::string Reference(const std::vector<Table>& parts) {
    const std::string name = absl::StrCat("reference", ++references_);
    for (size_t i = 0; i < parts.size(); ++i) Send(name, parts[i], absl::StrCat(i));
    return main().Exported(name);
  }

  // As the producer's next batches.
  client::Acknowledgement Send(const std::string& model, const Table& rows,
                               const std::string& producer) {
    client::Acknowledgement last;
    const auto stream =
        Must(other().Client().StreamUpdate(model, {producer, {}, TargetY(), good_},
                                           [&](const client::Acknowledgement& acknowledgement) {
                                             last = acknowledgement;
                                             return absl::OkStatus();
                                           }));
    for (size_t begin = 0; begin < rows.rows(); begin += 100)
      Must(stream->Send(rows.Slice(begin, std::min(begin + 100, rows.rows())), ""));
    Must(stream->Finish());
    return last;
  }

  const Table good_ = ExampleRows(3000);
  const Table bad_ = FlippedRows(500, 2);
  const Table later_ = ExampleRows(700, 3);
  int references_ = 0;
};
ON_BOTH_STORES(Undo);

Table MailRows(uint64_t first, size_t count, bool flipped, const std::string& user = "") {
  std::vector<std::string> messages;
  std::vector<SpamLabel> labels;
  for (uint64_t number = first; number < first + count; ++number) {
    const bool spam = number % 3 == 0;
    messages.push_back(MadeUpMail(spam ? 1 : 0, number));
    labels.push_back(spam != flipped ? SpamLabel::kSpam : SpamLabel::kHam);
  }
  return MailColumns().Rows(std::move(messages), user, labels);
}

std::unique_ptr<client::UpdateStream> OpenMail(const Served& server, const std::string& model,
                                               const std::string& producer) {
  const MailColumns columns;
  return Must(server.Client().StreamUpdate(
      model, {producer, {kSpamLearner, {{"bits", "16"}}}, columns.Use(), columns.Sample(), 1},
      nullptr));
}

void SendMail(const Served& server, const std::string& model, const std::string& producer,
              const Table& rows) {
  const auto stream = OpenMail(server, model, producer);
  Must(stream->Send(rows, ""));
  Must(stream->Finish());
}

TEST_P(Undo, AProducerOfFlippedSpamLabelsIsNoticedAndLeftOutWhileTheFilterGoesOn) {
  const std::string alert = R"(learnd_drift{model="m",version="live",in="errors"})";
  const Table before = MailRows(0, 900, false);
  SendMail(main(), "m", "honest", before);
  EXPECT_EQ(main().server().Metric(alert), 0);
  SendMail(other(), "m", "liar", MailRows(10'000, 500, true));
  WaitUntil([&] { return main().server().Metric(alert) == 1; });

  std::atomic<size_t> batches = 0;
  std::jthread traffic([&](const std::stop_token& stop) {
    const auto stream = OpenMail(other(), "m", "honest");
    for (; !stop.stop_requested(); ++batches) {
      const Table rows = MailRows(1000 + 2 * batches, 2, false);
      EXPECT_EQ(stream->Send(rows, ""), absl::OkStatus());
      for (Served* server : {&main(), &other()})
        EXPECT_EQ(server->Client().Predict("m", rows).status(), absl::OkStatus());
    }
    EXPECT_EQ(stream->Finish(), absl::OkStatus());
  });
  WaitUntil([&] { return batches > 3; });
  EXPECT_EQ(Must(Rollback({.without_producer = "liar"})).rows_left_out, 500);
  const size_t at_rollback = batches;
  WaitUntil([&] { return batches > at_rollback + 3; });
  traffic = {};

  SendMail(main(), "clean", "honest", before);
  SendMail(main(), "clean", "honest", MailRows(1000, 2 * batches, false));
  const std::string clean = main().Exported("clean");
  for (Served* server : {&main(), &other()}) {
    EXPECT_TRUE(server->Exported("m") == clean);
    EXPECT_EQ(server->server().Metric(alert), 0);
    EXPECT_EQ(Must(server->Client().GetModel("m")).live->rows_learned, 900 + 2 * batches);
  }
  main().Restart(SIGKILL);
  EXPECT_TRUE(main().Exported("m") == clean);
}

TEST_P(Undo, OneUsersFeedbackCanBeLeftOut) {
  for (const char* model : {"m", "clean"}) {
    SendMail(main(), model, "p", MailRows(0, 60, false, "first"));
    if (model[0] == 'm') SendMail(main(), model, "p", MailRows(100, 30, true, "second"));
    SendMail(main(), model, "p", MailRows(200, 30, false));
  }
  EXPECT_TRUE(Fails(Rollback({.without_user = "third"}), StatusCode::kNotFound, "no such rows"));
  EXPECT_EQ(Must(Rollback({.without_user = "second"})).rows_left_out, 30);
  EXPECT_TRUE(other().Exported("m") == main().Exported("clean"));
}

TEST_P(Undo, GoesToAPositionOrATimeAndCanItselfBeUndone) {
  Send("m", good_, "good");
  const absl::Time between = absl::Now();
  const Table strange = WithColumn(bad_, "y", Labels(std::vector<std::string>(500, "maybe")));
  Send("m", strange, "bad");
  const std::string spoilt = main().Exported("m");

  EXPECT_EQ(Must(Rollback({.to = between})).state.position, 3501);
  EXPECT_TRUE(other().Exported("m") == Reference({good_}));
  EXPECT_EQ(
      Must(other().Client().Predict("m", good_.Slice(0, 1))).table.Find("probabilities")->width(),
      2);
  Send("m", later_, "good");
  Must(Rollback({.undo = true}));
  EXPECT_TRUE(other().Exported("m") == Reference({good_, strange, later_}));
  Must(Rollback({.undo = true}));
  EXPECT_TRUE(other().Exported("m") == Reference({good_, later_}));

  Must(Rollback({.since = uint64_t{1234}, .until = uint64_t{2950}}));
  EXPECT_TRUE(other().Exported("m") ==
              Reference({good_.Slice(0, 1234), good_.Slice(2950, 3000), later_}));
  EXPECT_THAT(Must(Rollback({.to = uint64_t{3500}})).notes,
              testing::Contains(HasSubstr("undone too")));
  EXPECT_TRUE(other().Exported("m") == spoilt);
  Must(Rollback({.to = uint64_t{777}}));
  for (const int signal : {SIGKILL, SIGTERM}) {
    other().Restart(signal);
    EXPECT_TRUE(other().Exported("m") == Reference({good_.Slice(0, 777)}));
  }
}

TEST_P(Undo, APreviewIsAVersionAndBadRequestsChangeNothing) {
  Send("m", good_, "good");
  Send("m", bad_, "bad");
  const std::string spoilt = main().Exported("m");
  EXPECT_EQ(Must(Rollback({.without_producer = "bad", .preview = true})).state.version, 1);
  EXPECT_TRUE(other().Exported("m@1") == Reference({good_}));

  EXPECT_TRUE(IsInvalid(Rollback({}), "needs either"));
  EXPECT_TRUE(IsInvalid(Rollback({.to = uint64_t{5}, .without_producer = "bad"}), "needs either"));
  EXPECT_TRUE(IsInvalid(main().Client().Rollback("m@1", {.undo = true}), "never changes"));
  EXPECT_TRUE(Fails(Rollback({.to = uint64_t{9000}}), StatusCode::kOutOfRange, "position 3500"));
  EXPECT_TRUE(Fails(Rollback({.undo = true}), StatusCode::kFailedPrecondition, "no rollback"));
  EXPECT_TRUE(Fails(Rollback({.without_producer = "bda"}), StatusCode::kNotFound, "\"bda\""));
  EXPECT_TRUE(Fails(Rollback({.without_user = "u"}), StatusCode::kFailedPrecondition, "no user"));
  EXPECT_TRUE(other().Exported("m") == spoilt);
}

TEST_P(Undo, AKillLeavesTheOldStateOrTheNewAndAnUndoneBatchStaysUndone) {
  Must(main().Stream("m", good_, 100, "good"));
  Must(main().Stream("m", bad_, 100, "bad"));
  const std::string states[] = {main().Exported("m"), Reference({good_})};
  const absl::Time start = absl::Now();
  Must(Rollback({.without_producer = "bad"}));
  const absl::Duration usual = absl::Now() - start;
  for (int round = 0; round < 12; ++round) {
    const uint64_t position = main().Position("m");
    auto call =
        std::async([client = main().Client()] { return client.Rollback("m", {.undo = true}); });
    absl::SleepFor(usual * round / 6);
    main().Restart(SIGKILL);
    const uint64_t after = main().Position("m");
    EXPECT_THAT(after - position,
                testing::AllOf(testing::Le(1), testing::Ge(call.get().ok() ? 1 : 0)));
    EXPECT_TRUE(main().Exported("m") == states[after % 2]) << "round " << round;
  }
  if (main().Position("m") % 2 == 0) Must(Rollback({.undo = true}));
  Must(other().Stream("m", bad_, 100, "bad"));
  EXPECT_TRUE(other().Exported("m") == states[1]);
}

TEST_P(Undo, TheGuardServesTheLastGoodStateUntilARollbackOrARelease) {
  const auto answering = [&](Served& server) {
    return Must(server.Client().Predict("m", good_.Slice(0, 1))).state.version;
  };
  Send("m", good_, "good");
  Must(main().Client().SetGuard("m", 2));
  Send("m", later_, "good");
  EXPECT_EQ(answering(main()), 0);
  Send("m", bad_, "bad");
  for (Served* server : {&main(), &other()}) WaitUntil([&] { return answering(*server) != 0; });
  main().Restart(SIGKILL);
  EXPECT_EQ(answering(main()), 1);
  EXPECT_EQ(Must(main().Client().GetModel("m")).versions.size(), 1);
  EXPECT_EQ(main().server().Metric(R"(learnd_live_guarded{model="m"})"), 1);
  const auto accuracy = [&](const char* model) {
    return Must(main().Client().Evaluate(model, ExampleRows(2000, 9))).metrics.values["accuracy"];
  };
  EXPECT_GT(accuracy("m@1"), 0.9);
  EXPECT_LT(accuracy("m"), 0.8);
  EXPECT_TRUE(Fails(main().Client().DeleteModel("m@1"), StatusCode::kFailedPrecondition, "guard"));

  Must(Rollback({.without_producer = "bad"}));
  EXPECT_EQ(answering(main()), 0);
  WaitUntil([&] { return answering(other()) == 0; });
  Send("m", ExampleRows(2000, 4), "good");
  Send("m", bad_, "bad");
  WaitUntil([&] { return answering(main()) == 2; });
  EXPECT_EQ(Must(main().Client().SetGuard("m", std::nullopt)).factor, 2);
  main().Restart(SIGKILL);
  EXPECT_EQ(answering(main()), 0);
  EXPECT_EQ(Must(main().Client().GetHistory("m")).events.back().what, "released the guard");
}

class ShortLog : public Undo {
 protected:
  ShortLog() : Undo({"--log-retention-days", "0.00001"}) {}
};
INSTANTIATE_TEST_SUITE_P(, ShortLog, testing::Values("SQLite"));

TEST_P(ShortLog, GoesWithAgeEvenIfLittleIsAddedAndARollbackPastItNamesTheEarliestPosition) {
  Send("m", good_, "p");
  WaitUntil([&] { return Must(main().Client().GetHistory("m")).earliest_position == 3000; });
  const uint64_t end = Send("m", bad_, "p").position;
  for (const RollbackOptions& options : {RollbackOptions{.to = uint64_t{2999}},
                                         {.to = absl::Now() - absl::Hours(1)},
                                         {.without_producer = "p"}}) {
    EXPECT_TRUE(Fails(Rollback(options), StatusCode::kOutOfRange, "earliest position is 3"));
  }
  EXPECT_EQ(main().Position("m"), end);
}

using Drift = ServedTest;

TEST_F(Drift, AMillionSteadyRowsRaiseNoAlarmAndAChangeIsFlaggedWithin500) {
  const Table steady = ExampleRows(1'000'000);
  Must(Stream("m", steady, 250));
  client::Monitoring seen = Must(Client().GetModel("m")).monitoring;
  EXPECT_FALSE(seen.errors_drifting || seen.inputs_drifting);
  EXPECT_GT(seen.learned.metrics.values["accuracy"], 0.9);

  const Table rows = ExampleRows(500, 2);
  std::vector<double> wider;
  for (size_t row = 0; row < 500; ++row) wider.push_back(rows.Find("a")->number(row) + 2);
  Must(Stream("m", WithColumn(rows, "a", NumberColumn(wider)), 50, "other"));
  seen = Must(Client().GetModel("m")).monitoring;
  EXPECT_TRUE(seen.errors_drifting && seen.inputs_drifting);
  EXPECT_NEAR(seen.learned.drift.value().position, 1'000'000, 300);
  ASSERT_EQ(seen.columns.size(), 1);
  EXPECT_EQ(seen.columns[0].name, "a");
}

TEST_F(Drift, AVersionCountsTheGapsAndUnseenCategoriesOfWhatItPredicts) {
  Must(Train("m", ExampleRows(300)));
  Table rows =
      WithColumn(ExampleRows(200), "colour", Labels(std::vector<std::string>(200, "teal")));
  rows = WithColumn(rows, "b", Column::Missing(ColumnType::kNumber, 200));
  for (size_t row = 0; row < rows.rows(); ++row)
    Must(Client().Predict("m", rows.Slice(row, row + 1)));
  EXPECT_NEAR(server_.Metric(R"(learnd_missing_ratio{model="m",version="1"})"), 1.0 / 3, 1e-9);
  EXPECT_EQ(server_.Metric(R"(learnd_unseen_categories_per_row{model="m",version="1"})"), 1);
}

}  // namespace
}  // namespace learnd
