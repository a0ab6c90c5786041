#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_replace.h"
#include "tests/e2e/learnctl_fixture.h"

namespace learnd {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// A named pipe that stays open until it is destroyed.
class Pipe {
 public:
  explicit Pipe(std::string path) : path_(std::move(path)) {
    mkfifo(path_.c_str(), 0600);
    descriptor_ = open(path_.c_str(), O_RDWR | O_CLOEXEC);
  }
  ~Pipe() { close(descriptor_); }

  const std::string& path() const { return path_; }
  void Write(const std::string& text) const {
    ASSERT_EQ(write(descriptor_, text.data(), text.size()), text.size());
  }

 private:
  std::string path_;
  int descriptor_;
};

class LearnctlStream : public LearnctlTest {
 protected:
  // Streams a file of `content` to the model "m".
  Words Streaming(const std::string& content) const {
    return {"stream", "m", folder_.Write("feed.csv", content), "--target", "y"};
  }
  // Applied, duplicates, refused and position.
  std::vector<int> Counts(const Words& words, const std::string& input = "") const {
    const nlohmann::json result = Ask(words, input);
    return {result["applied"], result["duplicates"], result["refused"], result["position"]};
  }
  int Position() const {
    const Outcome shown = server_.Learnctl({"model", "show", "m", "--json"});
    return shown.exit_code == 0 ? nlohmann::json::parse(shown.out)["position"].get<int>() : 0;
  }
  std::string Predictions(const std::string& model) const {
    return Succeed({"predict", model, "-"}, kHeader + Rows(0, 20)).out;
  }
};

TEST_F(LearnctlStream, RerunCopyAndAppendEachLearnOnlyWhatIsNew) {
  const std::string content = kHeader + Rows(0, 3000);
  const nlohmann::json first = Ask(Streaming(content));
  EXPECT_EQ(first["rows"], 3000);
  EXPECT_GT(first["metrics"]["accuracy"], 0.85);
  EXPECT_THAT(Succeed(Streaming(content)).err, HasSubstr("nothing to learn"));
  const std::string copy =
      folder_.Write("copy.csv", absl::StrReplaceAll(content, {{"\n", "\r\n"}}));
  EXPECT_EQ(Counts({"stream", "m", copy}), (std::vector{0, 3000, 0, 3000}));
  EXPECT_EQ(Counts(Streaming(content + Rows(3000, 3500))), (std::vector{500, 3000, 0, 3500}));
  EXPECT_THAT(Succeed(Streaming(content + Rows(3000, 4000))).err,
              HasSubstr("Resuming after the 3,500 rows"));

  Succeed({"stream", "whole", WriteRows("whole.csv", 4000), "--target", "y", "--batch-size", "37"});
  EXPECT_EQ(Predictions("m"), Predictions("whole"));
}

TEST_F(LearnctlStream, ShortFileWithNoLastLineEndMayGrow) {
  Succeed(Streaming(kHeader + Rows(100, 200)));
  const std::string one_row = kHeader + Rows(0, 1);
  EXPECT_EQ(Counts(Streaming(one_row.substr(0, one_row.size() - 1))), (std::vector{1, 0, 0, 101}));
  EXPECT_EQ(Counts(Streaming(kHeader + Rows(0, 50))), (std::vector{49, 1, 0, 150}));
  EXPECT_EQ(Counts(Streaming(kHeader)), (std::vector{0, 0, 0, 150}));
}

TEST_F(LearnctlStream, ChangedPrefixIsRefusedUntilItHasANewProducer) {
  Succeed(Streaming(kHeader + Rows(0, 200)));
  EXPECT_THAT(Fail(Streaming(kHeader + Rows(0, 100))), HasSubstr("--producer"));
  Words changed = Streaming(kHeader + Rows(0, 100) + Rows(101, 300));
  EXPECT_THAT(Fail(changed), HasSubstr("--producer"));
  changed.insert(changed.end(), {"--producer", "second"});
  EXPECT_EQ(Counts(changed), (std::vector{299, 0, 0, 499}));

  Succeed({"model", "delete", "m"});
  EXPECT_EQ(Counts(changed), (std::vector{299, 0, 0, 299}));
}

TEST_F(LearnctlStream, StandardInputIsNewEachRunUnlessNamed) {
  const std::string content = kHeader + Rows(0, 100);
  Succeed({"stream", "m", "-", "--target", "y"}, content);
  EXPECT_EQ(Counts({"stream", "m", "-"}, content), (std::vector{100, 0, 0, 200}));
  Succeed({"stream", "m", "-", "--producer", "p"}, content);
  EXPECT_EQ(Counts({"stream", "m", "-", "--producer", "p"}, content),
            (std::vector{0, 100, 0, 300}));
}

TEST_F(LearnctlStream, RefusedRowsAreReportedWithTheirLines) {
  const Words words = Streaming(kHeader + Rows(0, 1500) + "\n1,1,red,\n" + Rows(1500, 1600));
  const Outcome outcome = Succeed(words);
  EXPECT_THAT(outcome.err, HasSubstr("feed.csv line 1503 was refused"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("learned 1,600 of 1,601 rows"), HasSubstr("1 refused")));
  EXPECT_EQ(Counts(words), (std::vector{0, 1601, 0, 1601}));
}

TEST_F(LearnctlStream, BadRowEndsTheRunWhichResumesOnceItIsMended) {
  EXPECT_THAT(Fail(Streaming(kHeader + Rows(0, 2500) + "1,2\n" + Rows(2501, 3000))),
              AllOf(HasSubstr("line 2502"), HasSubstr("2,500 rows were learned")));
  EXPECT_EQ(Counts(Streaming(kHeader + Rows(0, 3000))), (std::vector{500, 2500, 0, 3000}));
}

TEST_F(LearnctlStream, ConflictsWithTheModelAreErrors) {
  const std::string data = WriteRows("a.csv", 100);
  Succeed({"stream", "m", data, "--target", "y"});
  EXPECT_THAT(Fail({"stream", "m", data, "--learner", "naive_bayes"}), HasSubstr("online_linear"));
  EXPECT_THAT(Fail({"stream", "m", data, "--ignore", "x"}), HasSubstr("cannot be ignored"));
  Succeed({"train", "batch", data, "--target", "y"});
  EXPECT_THAT(Fail({"stream", "batch", data}), HasSubstr("cannot learn online"));
}

TEST_F(LearnctlStream, TricklingRowsAreLearnedAsTheyCome) {
  Succeed(Streaming(kHeader + Rows(0, 100)));
  auto pipe = std::make_unique<Pipe>(folder_.Path("pipe"));
  Process streaming(server_.LearnctlCommand({"stream", "m", pipe->path()}));
  pipe->Write(kHeader);
  for (int row = 100; row < 103; ++row) {
    pipe->Write(Rows(row, row + 1));
    Await([&] { return Position() == row + 1 || !streaming.Running(); });
  }
  pipe.reset();
  EXPECT_THAT(streaming.Wait().out, HasSubstr("learned 3 of 3 rows"));
}

TEST_F(LearnctlStream, RerunAfterTheServerIsKilledEqualsOneRun) {
  const std::string data = WriteRows("a.csv", 30000);
  Process streaming(
      server_.LearnctlCommand({"stream", "m", data, "--target", "y", "--batch-size", "1"}));
  Await([&] { return Position() > 0 || !streaming.Running(); });
  server_.Stop(SIGKILL);
  // Unless it had already finished.
  if (const Outcome outcome = streaming.Wait(); outcome.exit_code != 0) {
    EXPECT_THAT(outcome.err, HasSubstr("learned before this"));
  }
  server_.Start();
  EXPECT_EQ(Ask({"stream", "m", data})["position"], 30000);
  Succeed({"stream", "whole", data, "--target", "y"});
  EXPECT_EQ(Predictions("m"), Predictions("whole"));
}

}  // namespace
}  // namespace learnd
