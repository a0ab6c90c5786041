// Late labels, split traffic, promotion and lineage.

#include <csignal>

#include "absl/strings/str_split.h"
#include "core/data/prediction_id.h"
#include "tests/e2e/either_store.h"
#include "tests/e2e/learnctl_fixture.h"

namespace learnd {
namespace {

using absl::StatusCode;
using client::Acknowledgement;
using testing::HasSubstr;

class Late : public EitherStore {
 protected:
  explicit Late(std::vector<std::string> flags = {}) : EitherStore(std::move(flags)) {}

  // Predicts `rows` without their labels, and returns the labels beside the ids.
  Table Predict(const std::string& model, const Table& rows) {
    const Table inputs({rows.columns().begin(), rows.columns().end() - 1});
    const Table output = Must(main().Client().Predict(model, inputs, {.keep = true})).table;
    return Table({{kPredictionIdColumn, *output.Find(kPredictionIdColumn)}, rows.columns().back()});
  }

  absl::StatusOr<Acknowledgement> Label(const Table& labels, const std::string& model = "m") {
    Acknowledgement last;
    const auto note = [&](const Acknowledgement& acknowledgement) {
      last = acknowledgement;
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(
        const auto stream,
        other().Client().StreamUpdate(model, {.producer = "labels", .late_labels = true}, note));
    RETURN_IF_ERROR(stream->Send(labels, ""));
    RETURN_IF_ERROR(stream->Finish());
    return last;
  }

  // Versions 1, which the alias "live" points at; 2, which is worse; and 3, which is better.
  void TrainThree() {
    for (const char* l2 : {"0.1", "10", "0.001"})
      Must(main().Train("m", ExampleRows(1000, 7), {"logistic", {{"l2", l2}}}));
    Must(main().Client().SetAlias("m@1", "live"));
  }

  const Table rows_ = ExampleRows(400, 2);
};
ON_BOTH_STORES(Late);

TEST_P(Late, LabelsScoreWhatWasServedAndTeachTheHeadOnce) {
  for (const char* model : {"m", "direct"}) Must(main().Stream(model, ExampleRows(20), 20));
  const double served = Must(main().Client().Evaluate("m", rows_)).metrics.values["log_loss"];
  const Table labels = Predict("m", rows_);
  main().Restart(SIGKILL);
  for (const char* model : {"m", "direct"})
    Must(main().Stream(model, ExampleRows(900, 3), 100, "more"));

  std::vector<uint32_t> order;
  for (uint32_t row = 0; row < 400; ++row) order.push_back(row * 7 % 400);
  const Buffer<uint32_t> shuffled(std::move(order));
  Acknowledgement reply = Must(Label(labels.Select(shuffled)));
  EXPECT_EQ(reply.applied, 400);
  EXPECT_NEAR(reply.metrics.values["log_loss"], served, 1e-9);
  EXPECT_NEAR(Must(other().Client().GetModel("m")).monitoring.served.metrics.values["log_loss"],
              served, 1e-9);
  other().Restart(SIGKILL);
  EXPECT_EQ(Must(Label(labels)).duplicates, 400);
  Must(main().Stream("direct", rows_.Select(shuffled), 400, "labels"));
  EXPECT_TRUE(main().Exported("m") == main().Exported("direct"));
}

TEST_P(Late, ABadRowIsRefusedAloneAndAVersionGetsNoHead) {
  Must(main().Train("m", rows_));
  Must(main().Train("another", rows_));
  const Column ids = Predict("m", rows_.Slice(0, 2)).column(0);
  const std::string first(ids.text(0));
  const std::string second(ids.text(1));
  const std::string foreign(Predict("another", rows_.Slice(0, 1)).column(0).text(0));
  const auto batch = [](const std::vector<std::string>& names,
                        const std::vector<std::string>& labels) {
    return Table({{kPredictionIdColumn, Labels(names)}, {"y", Labels(labels)}});
  };
  const Acknowledgement reply = Must(Label(batch({first, "17", first, second, foreign, first + "9"},
                                                 {"yes", "yes", "no", "", "no", "no"})));
  EXPECT_EQ(std::tuple(reply.applied, reply.duplicates, reply.refused), std::tuple(1, 1, 4));
  EXPECT_THAT(reply.refusals.at(0).reason, HasSubstr("no prediction \"17\""));
  EXPECT_EQ(reply.refusals.at(1).reason, "it has no label");
  EXPECT_TRUE(IsInvalid(Label(Table({{kPredictionIdColumn, ids}})), "\"y\""));
  EXPECT_EQ(Must(Label(batch({second}, {"no"}))).applied, 1);
  EXPECT_FALSE(Must(main().Client().GetModel("m")).live);
  EXPECT_TRUE(Fails(Label(rows_, "absent"), StatusCode::kNotFound, "absent"));
}

TEST_P(Late, AWorseOrEqualCandidateIsRefusedOnDataAndABetterOnePromoted) {
  TrainThree();
  Must(main().Import("m", main().Exported("m@1")));
  const auto promote = [&](const char* candidate, const Table& rows) {
    return other().Client().Promote(candidate, "live", {rows});
  };
  client::Promotion result = Must(promote("m@2", rows_));
  EXPECT_FALSE(result.promoted);
  EXPECT_LT(result.gain_upper, 0);
  EXPECT_NEAR(result.candidate_loss,
              Must(main().Client().Evaluate("m@2", rows_)).metrics.values["log_loss"], 1e-6);
  EXPECT_FALSE(Must(promote("m@4", rows_)).promoted);
  EXPECT_TRUE(Fails(promote("m@3", rows_.Slice(0, 5)), StatusCode::kFailedPrecondition, "too few"));
  EXPECT_EQ(Must(main().Client().GetModel("m@live")).state.version, 1);
  EXPECT_TRUE(Must(promote("m@3", rows_)).promoted);
  EXPECT_EQ(Must(main().Client().GetModel("m@live")).state.version, 3);
}

TEST_P(Late, ShadowTrafficDecidesAPromotionAndIsNeverServed) {
  TrainThree();
  const auto promote = [&](const char* candidate) {
    return other().Client().Promote(candidate, "live");
  };
  EXPECT_TRUE(Fails(promote("m@3"), StatusCode::kFailedPrecondition, "none of the traffic"));
  for (const char* candidate : {"m@2", "m@3"}) {
    Must(main().Client().SplitTraffic(candidate, "live", 100, /*shadow=*/true));
    EXPECT_EQ(Must(main().Client().Predict("m@live", rows_)).state.version, 1);
    EXPECT_TRUE(Fails(promote(candidate), StatusCode::kFailedPrecondition, "too few"));
    EXPECT_TRUE(
        Fails(main().Client().DeleteModel(candidate), StatusCode::kFailedPrecondition, "split"));
    Must(Label(Predict("m@live", rows_)));
    other().Restart(SIGKILL);
    const client::Promotion result = Must(promote(candidate));
    EXPECT_EQ(result.rows, 400);
    EXPECT_EQ(result.promoted, candidate[2] == '3');
  }
  const client::ModelInfo model = Must(main().Client().GetModel("m@live"));
  EXPECT_EQ(model.state.version, 3);
  EXPECT_THAT(model.splits, testing::IsEmpty());
}

TEST_P(Late, ACanaryAnswersItsShareAndTheIncumbentCoversItsFailures) {
  TrainThree();
  const auto answered_by_canary = [&] {
    int count = 0;
    for (int call = 0; call < 200; ++call)
      count +=
          Must(other().Client().Predict("m@live", rows_.Slice(0, 1))).state.version == 1 ? 0 : 1;
    return count;
  };
  Must(other().Client().SplitTraffic("m@3", "live", 10, /*shadow=*/false));
  EXPECT_NEAR(answered_by_canary(), 20, 2);
  const auto side = [&](const char* metric, const char* name) {
    return other().server().Metric(absl::StrCat(
        "learnd_split_", metric, R"(_total{model="m",alias="live",side=")", name, "\"}"));
  };
  EXPECT_EQ(side("calls", "canary") + side("calls", "incumbent"), 200);

  Must(main().Train("m", WithColumn(rows_, "extra", *rows_.Find("a"))));
  Must(other().Client().SplitTraffic("m@4", "live", 50, /*shadow=*/false));
  EXPECT_EQ(answered_by_canary(), 0);
  EXPECT_NEAR(side("failures", "canary"), 100, 2);
  Must(main().Client().SplitTraffic("m", "live", 0, false));
  EXPECT_THAT(Must(other().Client().GetModel("m")).splits, testing::IsEmpty());
}

class FewKept : public Late {
 protected:
  FewKept() : Late({"--kept-predictions-size", "100kB"}) {}
};
ON_BOTH_STORES(FewKept);

TEST_P(FewKept, TheOldestPredictionsMakeRoom) {
  Must(main().Train("m", rows_));
  const Table oldest = Predict("m", rows_);
  Predict("m", ExampleRows(10'000));
  const Table latest = Predict("m", rows_);
  WaitUntil([&] { return Must(Label(oldest)).refused == 400; });
  EXPECT_EQ(Must(Label(latest)).applied, 400);
}

using LearnctlSafety = LearnctlTest;

TEST_F(LearnctlSafety, LateLabelsFromAFileDecideAPromotion) {
  const std::string data = WriteRows("rows.csv", 300);
  for (const char* l2 : {"l2=1", "l2=0.001"})
    Succeed({"train", "m", data, "--target", "y", "--learner", "logistic", "--set", l2});
  Succeed({"model", "alias", "m@1", "stable"});
  Succeed({"model", "split", "m", "stable", "--shadow", "100"});
  const nlohmann::json predictions = Ask({"predict", "m@stable", data, "--keep"})["predictions"];
  std::string labels = "y,prediction_id\n";
  for (size_t row = 0; row < 300; ++row) {
    absl::StrAppend(&labels, Rows(row, row + 1).ends_with("up\n") ? "up," : "down,",
                    predictions[row]["prediction_id"].get<std::string>(), "\n");
  }
  const std::string path = folder_.Write("labels.csv", labels);
  EXPECT_EQ(Ask({"stream", "m", path, "--late"})["applied"], 300);
  EXPECT_EQ(Ask({"stream", "m", path, "--late"})["duplicates"], 300);
  EXPECT_EQ(Ask({"model", "show", "m"})["splits"][0]["labelled_rows"], 300);
  EXPECT_THAT(Succeed({"watch", "m@stable", "--count", "1"}).out, HasSubstr("as served: accuracy"));
  EXPECT_THAT(Succeed({"model", "promote", "m@2", "stable"}).out, HasSubstr("promoted m@2"));
  EXPECT_THAT(Fail({"model", "promote", "m@1", "stable", data}), HasSubstr("m@1 is worse"));
}

TEST_F(LearnctlSafety, VersionsSayWhereTheyCameFrom) {
  const std::string data = WriteRows("rows.csv", 300);
  Succeed({"dataset", "put", "d", data, "--target", "y"});
  Succeed({"train", "m", data, "--target", "y", "--set", "seed=7"});
  Succeed({"train", "m", "dataset:d"});
  Succeed({"train", "m", WriteRows("more.csv", 301), "--target", "y"});
  const auto lineage = [&](const char* model) { return Ask({"model", "show", model})["lineage"]; };
  EXPECT_EQ(lineage("m@1")["seed"], "7");
  EXPECT_THAT(lineage("m@1")["build"].get<std::string>(), HasSubstr("learnd "));
  EXPECT_GT(lineage("m@1")["metrics"]["accuracy"], 0.8);
  EXPECT_EQ(lineage("m@2")["data"], "dataset:d");
  EXPECT_EQ(lineage("m@1")["data_digest"], lineage("m@2")["data_digest"]);
  EXPECT_NE(lineage("m@1")["data_digest"], lineage("m@3")["data_digest"]);
}

TEST_F(LearnctlSafety, AHeadIsFrozenRolledBackAndWatched) {
  Succeed({"stream", "m", WriteRows("rows.csv", 300), "--target", "y"});
  EXPECT_EQ(Ask({"model", "freeze", "m"})["version"], 1);
  Succeed({"stream", "m", "-", "--producer", "second"}, kHeader + Rows(300, 400));
  EXPECT_THAT(Fail({"model", "rollback", "m", "--to", "soon"}), HasSubstr("not a position"));
  EXPECT_THAT(Fail({"model", "rollback", "m", "--without-user", "", "--since", "1h"}),
              HasSubstr("empty"));
  EXPECT_EQ(Ask({"model", "rollback", "m", "--without-producer", "second", "--since",
                 "1h"})["rows_left_out"],
            100);
  EXPECT_TRUE(Succeed({"model", "export", "m", "-"}).out ==
              Succeed({"model", "export", "m@1", "-"}).out);

  const nlohmann::json history = Ask({"model", "history", "m"});
  EXPECT_EQ(history["earliest_position"], 0);
  EXPECT_EQ(history["producers"][0]["first_position"], 300);
  EXPECT_THAT(history["events"].back()["what"].get<std::string>(),
              HasSubstr("producer \"second\""));
  const std::vector<std::string> lines =
      absl::StrSplit(Succeed({"watch", "m", "--count", "2", "--every", "0.01", "--json"}).out, '\n',
                     absl::SkipEmpty());
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(nlohmann::json::parse(lines[1])["position"], 401);
}

}  // namespace
}  // namespace learnd
