#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/support/process.h"
#include "tests/support/real_data.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using nlohmann::json;
using testing::HasSubstr;

class OnlineLearning : public testing::Test {
 protected:
  json Run(std::vector<std::string> arguments) {
    arguments.emplace_back("--json");
    const Outcome outcome = server_.Learnctl(arguments);
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    return json::parse(outcome.out);
  }

  // A file with the header of `lines` and its rows [begin, end).
  std::string Part(const std::string& name, const std::vector<std::string>& lines, size_t begin,
                   size_t end) {
    const std::string rows =
        absl::StrJoin(lines.begin() + 1 + begin, lines.begin() + 1 + end, "\n");
    return files_.Write(name, absl::StrCat(lines[0], "\n", rows, "\n"));
  }

  TestServer server_;
  TemporaryFolder files_;
};

std::vector<std::string> Lines(const std::string& path) {
  return absl::StrSplit(ReadFile(path), '\n', absl::SkipEmpty());
}

TEST_F(OnlineLearning, AUnixTimeKeepsItsLastDigitsOnTheWayToTheModel) {
  std::string rows = "time,y\n";
  for (int64_t row = 0; row < 3000; ++row) {
    const int64_t second = row * 37 % 60;
    absl::StrAppend(&rows, 1'800'000'000 + second, second < 30 ? ",early\n" : ",late\n");
  }
  const json result = Run({"stream", "m", files_.Write("times.csv", rows), "--target", "y"});
  EXPECT_GE(result.at("metrics").at("accuracy"), 0.9);
}

TEST_F(OnlineLearning, FollowsTheDriftOfElec2WithNoSettings) {
  REQUIRE_REAL_DATA();
  const json result =
      Run({"stream", "prices", RealData("streams/elec2.csv.gz"), "--target", "class"});
  EXPECT_EQ(result.at("applied"), 45'312);
  EXPECT_GE(result.at("metrics").at("accuracy"), 0.87);
  EXPECT_LE(result.at("metrics").at("log_loss"), 0.32);
}

TEST_F(OnlineLearning, LearnsToTellSmsSpamFromItsWords) {
  REQUIRE_REAL_DATA();
  for (const char* learner : {"online_linear", "naive_bayes"}) {
    const json result = Run({"stream", learner, RealData("text/sms_spam.tsv"), "--target", "label",
                             "--learner", learner});
    EXPECT_EQ(result.at("applied"), 5574);
    EXPECT_GE(result.at("metrics").at("accuracy"), 0.975) << learner;
    EXPECT_GE(result.at("metrics").at("auc"), 0.97) << learner;
    const std::string header = Lines(RealData("text/sms_spam.tsv"))[0];
    const std::string messages =
        files_.Write("new.tsv", header +
                                    "\n\tURGENT! You have won a £900 prize. Call now to claim\n"
                                    "\tok, see you at home later\n");
    EXPECT_THAT(server_.Learnctl({"predict", learner, messages}).out,
                testing::MatchesRegex("prediction,p_ham,p_spam\nspam,.*\nham,.*\n"));
  }
}

TEST_F(OnlineLearning, ContinuesFromAnArchiveSortedByClassAcrossARestart) {
  REQUIRE_REAL_DATA();
  std::vector<std::string> lines = Lines(RealData("tabular/letter.csv"));
  std::sort(lines.begin() + 1, lines.begin() + 16'001);  // The label comes first.
  const std::string later = Part("later.csv", lines, 16'000, 20'000);
  Run({"train", "letters", Part("archive.csv", lines, 0, 16'000), "--target", "letter", "--learner",
       "online_linear"});
  const double trained = Run({"evaluate", "letters", later}).at("metrics").at("accuracy");
  EXPECT_GE(trained, 0.74);

  EXPECT_GE(Run({"stream", "letters", later}).at("metrics").at("accuracy"), trained - 0.01);
  const json before = Run({"describe", "letters"});
  EXPECT_EQ(before.at("rows_learned"), 20'000);
  server_.Stop(SIGKILL);
  server_.Start();
  EXPECT_EQ(Run({"describe", "letters"}), before);
}

TEST_F(OnlineLearning, RefusesAmountsOnceTheTargetWasTakenForLabels) {
  std::string rows = "x,y\n";
  for (int row = 0; row < 2000; ++row) absl::StrAppend(&rows, row % 7, ",", row % 2, "\n");
  const std::string path = files_.Write("claims.csv", rows + "3,1250.75\n");
  const Outcome guessed = server_.Learnctl({"stream", "guessed", path, "--target", "y", "--json"});
  EXPECT_EQ(json::parse(guessed.out).at("refused"), 1);
  EXPECT_THAT(guessed.out + guessed.err, HasSubstr("--set task=regression"));
  const json told = Run({"stream", "told", path, "--target", "y", "--set", "task=regression"});
  EXPECT_EQ(told.at("applied"), 2001);
}

}  // namespace
}  // namespace learnd
