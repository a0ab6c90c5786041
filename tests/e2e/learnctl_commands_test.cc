#include <csignal>

#include "absl/strings/str_split.h"
#include "tests/e2e/learnctl_fixture.h"

namespace learnd {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class LearnctlCommands : public LearnctlTest {
 protected:
  // Training that would go on for hours.
  Words EndlessTraining() const {
    Words words = {"train",     "slow",    WriteRows("slow.csv", 5000), "--target", "y",
                   "--learner", "logistic"};
    for (const char* setting : {"solver=gd", "learning_rate=1e-9", "max_iterations=1000000000"}) {
      words.insert(words.end(), {"--set", setting});
    }
    return words;
  }
};

TEST_F(LearnctlCommands, StatusAndLearnersComeFromTheServer) {
  EXPECT_EQ(Ask({"status"})["models"], 0);
  EXPECT_THAT(Succeed({"status"}).out, HasSubstr("threads"));
  EXPECT_THAT(Succeed({"learners"}).out, HasSubstr("online_linear"));
  EXPECT_THAT(Succeed({"learners", "naive_bayes"}).out, HasSubstr("smoothing="));
  EXPECT_EQ(Ask({"learners", "online_linear"})["online"], true);
  EXPECT_THAT(Fail({"learners", "magic"}), HasSubstr("\"magic\""));
}

TEST_F(LearnctlCommands, GlobalOptionsWorkAnywhereOnTheLine) {
  const std::string program = server_.LearnctlCommand({})[0];
  const std::string& address = server_.address();
  for (const Words& command :
       {Words{program, "--json", "model", "list", "--server", address},
        Words{program, "model", "--server=" + address, "--json", "list"},
        Words{"env", "LEARND_SERVER=" + address, program, "model", "list", "--json"}}) {
    EXPECT_EQ(nlohmann::json::parse(Process(command).Wait().out)["models"].size(), 0);
  }
}

TEST_F(LearnctlCommands, MistakesAndAnAbsentServerAreNamed) {
  const std::string data = WriteRows("a.csv", 50);
  EXPECT_THAT(Fail({"trian", "m"}), HasSubstr("\"trian\""));
  EXPECT_THAT(Fail({"status", "--jsn"}), HasSubstr("\"--jsn\""));
  EXPECT_THAT(Fail({"train", "m"}), HasSubstr("DATA"));
  EXPECT_THAT(Fail({"train", "m", data, "--set", "l2"}), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(Fail({"train", "m", data, "--target", "y", "--set", "depth=2"}),
              HasSubstr("\"depth\""));
  EXPECT_THAT(Fail({"train", "m", data, "--target", "why"}), HasSubstr("needs column \"why\""));
  EXPECT_THAT(Fail({"train", "m", folder_.Path("none.csv")}), HasSubstr("cannot open"));
  EXPECT_THAT(Fail({"predict", "m", data}), HasSubstr("\"m\""));
  const std::string late = folder_.Write("late.csv", kHeader + Rows(0, 60000) + "1,2O,red,up\n");
  EXPECT_THAT(Fail({"train", "m", late, "--target", "y"}),
              HasSubstr("line 60002, column \"z\": \"2O\" is not a number"));
  EXPECT_EQ(Ask({"model", "list"})["models"].size(), 0);
  EXPECT_EQ(Ask({"status"})["datasets"], 0);
  server_.Stop(SIGTERM);
  EXPECT_THAT(Fail({"status"}), HasSubstr("no server answers at " + server_.address()));
}

TEST_F(LearnctlCommands, TrainsEvaluatesAndPredictsInInputOrder) {
  constexpr size_t kRows = 40000;
  const std::string data = WriteRows("a.csv", kRows);
  EXPECT_THAT(Succeed({"train", "m", data, "--target", "y"}).out,
              HasSubstr("m@1: classification by auto on 40,000 rows"));
  const nlohmann::json evaluation = Ask({"evaluate", "m", data});
  EXPECT_EQ(evaluation["rows"], kRows);
  EXPECT_GT(evaluation["metrics"]["accuracy"], 0.9);
  EXPECT_THAT(Succeed({"evaluate", "m", data}).out, HasSubstr("actual \\ predicted"));

  const Words lines = absl::StrSplit(Succeed({"predict", "m", data}).out, '\n');
  const Words rows = absl::StrSplit(ReadFile(data), '\n');
  ASSERT_EQ(lines.size(), rows.size());
  EXPECT_EQ(lines[0], "prediction,p_down,p_up");
  double right = 0;
  for (size_t row = 1; row <= kRows; ++row)
    right += lines[row].starts_with("up") == rows[row].ends_with("up") ? 1 : 0;
  EXPECT_DOUBLE_EQ(right / kRows, evaluation["metrics"]["accuracy"]);

  EXPECT_EQ(Succeed({"predict", "m", "-"}, kHeader + Rows(kRows - 1, kRows)).out,
            lines[0] + "\n" + lines[kRows] + "\n");
  EXPECT_EQ(Succeed({"predict", "m", "-"}, kHeader).out, lines[0] + "\n");
  EXPECT_EQ(Ask({"predict", "m", "-"},
                R"({"z": 1, "colour": "green", "x": null})")["predictions"][0]["prediction"],
            "up");
  EXPECT_THAT(Fail({"predict", "m", "-"}, "x,colour\n1,red\n"),
              HasSubstr("model \"m\" needs column \"z\""));
}

TEST_F(LearnctlCommands, RegressionHasCoefficientsAndIntervals) {
  const std::string data = "x,junk,y\n0,a,1.1\n1,b,2.9\n2,c,4.9\n3,d,7.1\n";
  EXPECT_EQ(Ask({"train", "line", "-", "--target", "y", "--ignore", "junk"}, data)["rows"], 4);
  EXPECT_NEAR(Ask({"describe", "line"})["coefficients"]["x"], 2, 1e-12);
  EXPECT_THAT(Succeed({"describe", "line"}).out, HasSubstr("estimate  standard error"));
  EXPECT_THAT(Succeed({"predict", "line", "-", "--interval", "0.95"}, "x\n1\n").out,
              StartsWith("prediction,lower,upper\n"));
}

TEST_F(LearnctlCommands, SparseAndImageFilesNeedNoTarget) {
  std::string sparse;
  std::string images("\0\0\x08\x02\0\0\0\x28\0\0\0\2", 12);
  std::string labels("\0\0\x08\x01\0\0\0\x28", 8);
  for (int pair = 0; pair < 20; ++pair) {
    sparse += "+1 3:1 9:0.5\n-1 4:1\n";
    images += "\x01\xF0\xF0\x01";
    labels += "\x03\x07";
  }
  Succeed({"train", "sparse", "-"}, sparse);
  EXPECT_THAT(Succeed({"predict", "sparse", "-"}, "0 4:1\n").out,
              StartsWith("prediction,p_-1,p_1\n-1,"));
  const std::string labels_file = folder_.Write("labels", labels);
  Succeed({"train", "images", "-", "--labels", labels_file}, images);
  EXPECT_EQ(
      Ask({"evaluate", "images", "-", "--labels", labels_file}, images)["metrics"]["accuracy"], 1);
  EXPECT_THAT(Fail({"evaluate", "images", "-"}, images), HasSubstr("--labels"));
}

TEST_F(LearnctlCommands, StoredDatasetStandsInForItsFile) {
  const std::string data = WriteRows("a.csv", 30000);
  EXPECT_EQ(Ask({"dataset", "put", "d", data, "--target", "y"})["rows"], 30000);
  EXPECT_THAT(Succeed({"dataset", "list"}).out, HasSubstr("target=y"));
  Succeed({"train", "m", "dataset:d"});
  EXPECT_EQ(Ask({"evaluate", "m", "dataset:d"}), Ask({"evaluate", "m", data}));
  EXPECT_TRUE(Succeed({"predict", "m", "dataset:d"}).out == Succeed({"predict", "m", data}).out);
  EXPECT_EQ(Ask({"stream", "live", "dataset:d"})["applied"], 30000);
  EXPECT_EQ(Ask({"stream", "live", "dataset:d"})["duplicates"], 30000);
  Succeed({"dataset", "delete", "d"});
  EXPECT_EQ(Ask({"dataset", "list"})["datasets"].size(), 0);
  EXPECT_THAT(Fail({"predict", "m", "dataset:d"}), HasSubstr("\"d\""));
}

TEST_F(LearnctlCommands, VersionsAreAliasedExportedAndDeleted) {
  const std::string data = WriteRows("a.csv", 300);
  Succeed({"train", "m", data, "--target", "y"});
  EXPECT_EQ(Ask({"train", "m", data, "--target", "y", "--learner", "naive_bayes"})["version"], 2);
  Succeed({"model", "alias", "m@1", "stable"});
  const nlohmann::json shown = Ask({"model", "show", "m"});
  EXPECT_EQ(shown["versions"].size(), 2);
  EXPECT_EQ(shown["aliases"]["stable"], 1);
  EXPECT_THAT(Succeed({"model", "show", "m"}).out, AllOf(HasSubstr("stable"), HasSubstr("colour")));

  const std::string file = folder_.Write("m.model", "precious");
  Fail({"model", "export", "m@9", file});
  EXPECT_EQ(ReadFile(file), "precious");
  EXPECT_THAT(Fail({"model", "import", "copy", file}), HasSubstr("model"));
  Succeed({"model", "export", "m@stable", file});
  EXPECT_EQ(Ask({"model", "import", "copy", file})["version"], 1);
  EXPECT_EQ(Succeed({"predict", "copy", data}).out, Succeed({"predict", "m@1", data}).out);
  EXPECT_NE(Succeed({"predict", "copy", data}).out, Succeed({"predict", "m", data}).out);

  Succeed({"model", "delete", "m"});
  EXPECT_EQ(Ask({"model", "list"})["models"].size(), 1);
  EXPECT_THAT(Succeed({"model", "list"}).out, HasSubstr("copy"));
}

TEST_F(LearnctlCommands, TrainingOverALiveHeadNeedsAChoice) {
  const std::string data = WriteRows("a.csv", 300);
  Succeed({"stream", "m", data, "--target", "y"});
  EXPECT_THAT(Fail({"train", "m", data, "--target", "y"}), HasSubstr("--replace-live"));
  Succeed({"train", "m", data, "--target", "y", "--keep-live"});
  EXPECT_EQ(Ask({"model", "show", "m"})["rows_learned"], 300);
  EXPECT_EQ(Ask({"train", "m", data, "--target", "y", "--replace-live"})["version"], 3);
  EXPECT_EQ(Ask({"model", "show", "m"})["live"], false);
}

TEST_F(LearnctlCommands, DetachedJobCanBeWatched) {
  const std::string job =
      Ask({"train", "m", WriteRows("a.csv", 300), "--target", "y", "--detach"})["job"].dump();
  EXPECT_EQ(Ask({"job", "watch", job})["version"], 1);
  EXPECT_THAT(Succeed({"job", "list"}).out, HasSubstr("succeeded"));
  EXPECT_THAT(Fail({"job", "cancel", job}), HasSubstr("already succeeded"));
}

TEST_F(LearnctlCommands, InterruptLeavesTheJobRunningUntilItIsCancelled) {
  Process training(server_.LearnctlCommand(EndlessTraining()));
  nlohmann::json jobs;
  Await([&] {
    jobs = Ask({"job", "list"})["jobs"];
    return !training.Running() || (!jobs.empty() && jobs[0]["state"] == "running");
  });
  training.Signal(SIGINT);
  const Outcome outcome = training.Wait();
  ASSERT_EQ(outcome.exit_code, 128 + SIGINT) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("learnctl job "));
  EXPECT_EQ(Ask({"job", "list"})["jobs"][0]["state"], "running");
  const std::string job = jobs[0]["job"].dump();
  EXPECT_EQ(Ask({"job", "cancel", job})["state"], "cancelled");
  EXPECT_THAT(Fail({"job", "watch", job}), HasSubstr("cancelled"));
}

}  // namespace
}  // namespace learnd
