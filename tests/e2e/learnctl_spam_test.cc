#include <csignal>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "tests/e2e/learnctl_fixture.h"
#include "tests/support/mail.h"

namespace learnd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class LearnctlSpam : public LearnctlTest {
 protected:
  static std::string Mbox(uint64_t topic, size_t begin, size_t end) {
    std::string text;
    for (size_t number = begin; number < end; ++number)
      absl::StrAppend(&text, "From a@example.org Thu Jan  1 10:00:00 2026\n",
                      MadeUpMail(topic, number), "\n");
    return text;
  }

  std::string WriteIn(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(folder_.Path(name)).parent_path());
    return folder_.Write(name, content);
  }

  void TeachBoth() const {
    Succeed({"spam", "learn", "--ham", "--set", "bits=18"}, Mbox(0, 0, 40));
    Succeed({"spam", "learn", "--spam"}, Mbox(1, 0, 40));
  }

  static Words Each(const nlohmann::json& result, const char* key) {
    Words values;
    for (const auto& message : result["messages"]) values.push_back(message[key]);
    return values;
  }
};

TEST_F(LearnctlSpam, ANewFilterPassesMailAndSaysWhy) {
  const Outcome outcome = Succeed({"spam", "check"}, MadeUpMail(1, 1));
  EXPECT_EQ(outcome.out, "ham\t0.500000\tstandard input\n");
  EXPECT_THAT(outcome.err, HasSubstr("10 spam and 10 ham"));
  EXPECT_EQ(Ask({"describe", "spam"})["ready"], false);
  EXPECT_THAT(Fail({"spam", "check", "--model", "spma"}, "hello"), HasSubstr("no model \"spma\""));
}

TEST_F(LearnctlSpam, SaysWhatEachPieceOfFeedbackDid) {
  const auto said = [&](const Words& words) { return Succeed(words, MadeUpMail(1, 1)).out; };
  EXPECT_THAT(said({"spam", "learn", "--spam"}), StartsWith("learned\t"));
  EXPECT_THAT(said({"spam", "learn", "--spam"}), StartsWith("duplicate\t"));
  EXPECT_THAT(said({"spam", "--user", "ann", "learn", "--spam"}), StartsWith("learned\t"));
  EXPECT_THAT(said({"spam", "learn", "--ham"}), StartsWith("relabelled\t"));
  EXPECT_THAT(said({"spam", "forget"}), StartsWith("forgotten\t"));
  EXPECT_THAT(said({"spam", "forget"}), StartsWith("unknown\t"));
  EXPECT_THAT(Fail({"spam", "learn", "--spam"}), HasSubstr("it has no message"));
  EXPECT_THAT(Fail({"spam", "learn"}, "hello"), HasSubstr("--spam or --ham"));
}

TEST_F(LearnctlSpam, AMessageIsTheSameInAnMboxAMaildirAndAFile) {
  const std::string message = MadeUpMail(0, 1) + "\nFrom now on\nP.S.: write\n>From me\n";
  const std::string quoted = absl::StrReplaceAll(message, {{"\n>From", "\n>>From"}});
  const std::string mbox = WriteIn(
      "mbox", Mbox(0, 2, 3) + "From - Thu Jan  1 10:00:00 2026\n" + quoted + "\n" + Mbox(0, 3, 4));
  WriteIn("Maildir/cur/1:2,S", absl::StrReplaceAll(message, {{"\n", "\r\n"}}));
  WriteIn("Maildir/new/2", MadeUpMail(0, 4));
  for (const char* other : {"Maildir/tmp/3", "Maildir/.Junk/cur/4", "Maildir/dovecot-uidlist"})
    WriteIn(other, MadeUpMail(1, 5));
  const std::string file = WriteIn("saved.eml", "\xEF\xBB\xBF" + message);
  const nlohmann::json result =
      Ask({"spam", "learn", "--ham", mbox, folder_.Path("Maildir"), file});
  EXPECT_THAT(Each(result, "outcome"),
              ElementsAre("learned", "learned", "learned", "duplicate", "learned", "duplicate"));
  EXPECT_EQ(Each(result, "path")[1], mbox + "#2");
  EXPECT_EQ(result["applied"], 4);
  EXPECT_EQ(result["duplicates"], 2);
}

TEST_F(LearnctlSpam, ChecksManyMessagesInOrderAndExplains) {
  TeachBoth();
  std::string mbox;
  for (size_t number = 100; number < 3100; ++number) mbox += Mbox(number % 2, number, number + 1);
  const Words verdicts = Each(Ask({"spam", "check"}, mbox), "prediction");
  ASSERT_EQ(verdicts.size(), 3000);
  size_t right = 0;
  for (size_t i = 0; i < verdicts.size(); ++i)
    right += verdicts[i] == (i % 2 == 1 ? "spam" : "ham") ? 1 : 0;
  EXPECT_GT(right, 2900);
  EXPECT_THAT(Succeed({"spam", "check", "--explain"}, MadeUpMail(1, 1)).out, HasSubstr("\n  +0."));
}

TEST_F(LearnctlSpam, AFiftyMegabyteMessageGetsAVerdictAndALargerOneARefusal) {
  std::string message = MadeUpMail(1, 1) + std::string(50'000'000, 'x');
  EXPECT_THAT(Succeed({"spam", "learn", "--spam"}, message).out, StartsWith("learned"));
  EXPECT_THAT(Succeed({"spam", "check"}, message).out, StartsWith("ham"));
  message.resize(70'000'000, 'x');
  EXPECT_THAT(Fail({"spam", "check"}, message), HasSubstr("over 60 MiB"));
}

TEST_F(LearnctlSpam, FeedbackSurvivesAKillAndItsTextIsNotStored) {
  TeachBoth();
  const std::string message = MadeUpMail(1, 100) + "a confidential phrase\n";
  Succeed({"spam", "learn", "--spam", "--user", "ann"}, message);
  const std::string before = Succeed({"model", "export", "spam", "-"}).out;
  server_.Stop(SIGKILL);
  for (const auto& file : std::filesystem::directory_iterator(server_.data_dir()))
    EXPECT_EQ(ReadFile(file.path()).find("confidential"), std::string::npos) << file;
  server_.Start();
  EXPECT_TRUE(Succeed({"model", "export", "spam", "-"}).out == before);
  EXPECT_THAT(Succeed({"spam", "forget", "--user", "ann"}, message).out, StartsWith("forgotten"));
}

TEST_F(LearnctlSpam, ATableTrainsAFilterThatMailGoesOnTeaching) {
  std::string table = "class,who,body\n";
  for (size_t row = 0; row < 100; ++row) {
    Random random(row);
    absl::StrAppend(&table, row % 2, ",,\"", Prose(row % 2, 30, random), "\"\n");
  }
  const std::string path = folder_.Write("table.csv", table);
  Succeed({"train", "posts", path, "--target", "class", "--role", "user=who", "--learner", "spam"});
  EXPECT_GT(Ask({"evaluate", "posts", path})["metrics"]["recall"], 0.9);
  Succeed({"spam", "learn", "--spam", "--model", "posts", "--user", "ann"}, "an ordinary remark");
  const nlohmann::json rows =
      Ask({"predict", "posts", "-", "--format", "csv"},
          "body,who\nan ordinary remark,ann\nan ordinary remark,ben\n")["predictions"];
  EXPECT_GT(rows[0]["probabilities"]["spam"], rows[1]["probabilities"]["spam"]);
  Succeed({"train", "other", WriteRows("rows.csv", 50), "--target", "y"});
  EXPECT_THAT(Fail({"spam", "check", "--model", "other"}, "hello"), HasSubstr("is no spam filter"));
}

TEST_F(LearnctlSpam, ABadIndexIsRefusedBeforeAnythingIsLearned) {
  WriteIn("a", MadeUpMail(0, 1));
  EXPECT_THAT(Fail({"spam", "replay", WriteIn("index", "ham a\njunk a\n")}), HasSubstr("line 2"));
  EXPECT_THAT(Fail({"spam", "replay", WriteIn("index", "ham a\nspam b\n")}),
              HasSubstr("line 2: there is no file"));
  EXPECT_EQ(Ask({"spam", "replay", WriteIn("index", "Ham a\r\n\r\nham\ta\r\n")})["applied"], 1);
}

TEST_F(LearnctlSpam, ReplayOfTheSpamAssassinCorpusMeetsItsTarget) {
  REQUIRE_REAL_DATA();
  const std::string index = UnpackCorpus(folder_);
  EXPECT_EQ(Ask({"spam", "replay", index, "--scores", folder_.Path("scores")})["rows"], 6046);
  const Words lines = absl::StrSplit(ReadFile(index), '\n', absl::SkipEmpty());
  const Words scores = absl::StrSplit(ReadFile(folder_.Path("scores")), '\n', absl::SkipEmpty());
  ASSERT_EQ(scores.size(), lines.size());
  std::vector<double> ham;
  std::vector<double> spam;
  for (size_t i = 0; i < lines.size(); ++i)
    (lines[i][0] == 's' ? spam : ham).push_back(std::stod(scores[i]));
  std::ranges::sort(ham);
  double misordered = 0;
  for (const double score : spam)
    misordered += static_cast<double>(ham.end() - std::ranges::lower_bound(ham, score));
  EXPECT_LE(100 * misordered / static_cast<double>(ham.size() * spam.size()), 0.100);
}

TEST_F(LearnctlSpam, AStreamOfSmsMeetsItsTarget) {
  REQUIRE_REAL_DATA();
  const nlohmann::json result = Ask(
      {"stream", "sms", RealData("text/sms_spam.tsv"), "--target", "label", "--learner", "spam"});
  EXPECT_EQ(result["rows"], 5574);
  EXPECT_GT(result["duplicates"], 400);
  EXPECT_LE(100 * (1 - result["metrics"]["auc"].get<double>()), 0.80);
}

}  // namespace
}  // namespace learnd
