#include "absl/strings/str_replace.h"
#include "tests/core/learners/spam/mailroom.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

using enum Effect;
using testing::HasSubstr;

constexpr uint64_t kOtherTopic = 2;

// Ham and spam in turn.
std::vector<LabelledMail> Mixed(size_t begin, size_t end) {
  std::vector<LabelledMail> mail;
  for (size_t number = begin; number < end; ++number)
    mail.push_back({MadeUpMail(number % 2, number), number % 2 == 1});
  return mail;
}

Mailroom Trained(Settings settings = {{"bits", "18"}}) {
  Mailroom room(std::move(settings));
  room.Teach(Mixed(0, 100));
  return room;
}

TEST(SpamFeedback, SpamSpamHamHamCountsAsOneHam) {
  const std::string message = MadeUpMail(kOtherTopic, 1);
  Mailroom room = Trained();
  EXPECT_EQ(room.Teach(message, true), kLearned);
  EXPECT_EQ(room.Teach(absl::StrReplaceAll("X-Spam-Flag: YES\n" + message, {{"\n", "\r\n"}}), true),
            kDuplicate);
  EXPECT_EQ(room.Teach(message, false), kRelabelled);
  EXPECT_EQ(room.Teach(message, false), kDuplicate);
  Mailroom once = Trained();
  once.Teach(message, false);
  EXPECT_TRUE(room.State() == once.State());
}

TEST(SpamFeedback, ForgettingTheLatestIsExactWhateverItSetOff) {
  for (const char* user : {"", "ann"}) {
    Mailroom room(Settings{{"bits", "16"}});
    Mailroom untouched(Settings{{"bits", "16"}});
    // Sorted, so that messages are rehearsed, and past the point where verdicts begin.
    for (size_t number = 0; number <= 90; ++number) {
      const std::string stray = MadeUpMail(kOtherTopic, number);
      room.Teach(stray, number % 3 != 0, user);
      if (number % 7 == 0) room.Reload();
      ASSERT_EQ(room.Send(stray, SpamLabel::kForget, user), kForgotten);
      ASSERT_EQ(room.Check(stray, user).probability, untouched.Check(stray, user).probability)
          << number;
      ASSERT_EQ(room.Check(stray, user).threshold, untouched.Check(stray, user).threshold)
          << number;
      for (Mailroom* each : {&room, &untouched})
        each->Teach(MadeUpMail(number >= 40, number), number >= 40, number % 2 == 0 ? user : "");
    }
    EXPECT_TRUE(room.State() == untouched.State());
  }
}

TEST(SpamFeedback, OnlyItsOwnUserCanForgetAMessage) {
  Mailroom room = Trained();
  const std::string message = MadeUpMail(1, 1000);
  room.Teach(message, true, "ann");
  const std::string before = room.State();
  EXPECT_EQ(room.Send(message, SpamLabel::kForget, "ben"), kUnknown);
  EXPECT_EQ(room.Send(message, SpamLabel::kForget), kUnknown);
  EXPECT_TRUE(room.State() == before);
  EXPECT_EQ(room.Teach(message, true, "ben"), kLearned);
}

TEST(SpamFeedback, AMessageIsRememberedForTheWindow) {
  Mailroom room = Trained({{"bits", "16"}, {"window", "100"}});
  EXPECT_EQ(room.Teach(MadeUpMail(0, 0), false), kDuplicate);
  room.Teach(Mixed(100, 101));
  EXPECT_EQ(room.Send(MadeUpMail(0, 0), SpamLabel::kForget), kUnknown);
  EXPECT_EQ(room.Send(MadeUpMail(1, 1), SpamLabel::kForget), kForgotten);
}

TEST(SpamFeedback, ACorrectionAlwaysMovesTheScore) {
  Mailroom room = Trained();
  for (const auto& [bytes, spam] : Mixed(50, 150)) {
    const double before = room.LogOdds(bytes);
    room.Teach(bytes, !spam);
    EXPECT_GT((room.LogOdds(bytes) - before) * (spam ? -1 : 1), 0);
  }
}

TEST(SpamFeedback, MailPassesUntilTenOfEachAreLearned) {
  Mailroom room;
  room.Teach(Mixed(0, 19));
  EXPECT_FALSE(room.model().Describe()["ready"]);
  const MailVerdict early = room.Check(MadeUpMail(1, 1));
  EXPECT_GT(early.probability, 0.9);
  EXPECT_FALSE(early.spam || early.ready());
  room.Teach(Mixed(19, 20));
  EXPECT_TRUE(room.model().Describe()["ready"]);
  EXPECT_TRUE(room.Check(MadeUpMail(1, 1)).spam);
}

TEST(SpamFeedback, ChineseShortAndUndecodableMessagesAreLearned) {
  Mailroom room = Trained();
  for (const auto& [taught, similar] : std::vector<std::pair<std::string, std::string>>{
           {"\u672C\u516C\u53F8\u4EE3\u5F00\u5404\u79CD\u53D1\u7968",
            "\u4F18\u60E0\u4EE3\u5F00\u5404\u79CD\u53D1\u7968\u8BF7\u8054\u7CFB"},
           {"win", "Win!"},
           {"Content-Type: text/plain; charset=?\n\n\xFF\xFE\xFD\xFC\x80\x81",
            "\xFF\xFE\xFD\xFC\x80"}}) {
    const double before = room.LogOdds(similar);
    EXPECT_EQ(room.Teach(taught, true), kLearned);
    EXPECT_GT(room.LogOdds(similar), before + 0.5) << similar;
  }
}

TEST(SpamFeedback, RowsWithNoMessageOrAnUnknownLabelAreRefusedByName) {
  const Table rows({{"text", Column::Text({"", "hello there", "hello you", "buy it now"})},
                    {"y", Labels({"spam", "junk", "", "SPAM"})}});
  const auto learner = Must(StandardCatalog().Create({kSpamLearner, {{"bits", "14"}}}));
  const auto model = Must(learner->Start(WithTarget(rows, "y"))).model;
  const UpdateResult result = Must(model->online()->Update(Must(model->online()->Extract(rows))));
  ASSERT_EQ(result.refused.size(), 3);
  EXPECT_THAT(result.refused[0].reason, HasSubstr("no message"));
  EXPECT_THAT(result.refused[1].reason, HasSubstr("\"junk\""));
  EXPECT_EQ(result.feedback[3].effect, kLearned);
  FitContext context;
  EXPECT_TRUE(
      IsInvalid(learner->Fit(WithTarget(rows, "y"), context), "row 2 has the label \"junk\""));
  const Table two = WithColumn(rows, "title", *rows.Find("text"));
  EXPECT_TRUE(IsInvalid(learner->Start(WithTarget(two, "y")), "--ignore"));
}

TEST(SpamFeedback, MemoryStopsGrowing) {
  Mailroom room(Settings{{"bits", "14"}, {"window", "200"}, {"users", "20"}});
  const auto flood = [&](size_t begin, size_t end) {
    for (size_t number = begin; number < end; ++number)
      room.Teach(MadeUpMail(number, number), number % 2 == 1,
                 number % 3 == 0 ? "" : absl::StrCat("user", number));
    return room.State().size();
  };
  const size_t early = flood(0, 1000);
  EXPECT_LT(flood(1000, 4000), early * 1.05);
  EXPECT_EQ(room.model().Describe()["users"], 20);
}

TEST(SpamFeedback, TenThousandUsersFitInAGigabyte) {
  Mailroom room(Settings{});
  for (size_t user = 0; user < 10'000; ++user)
    room.Teach(absl::StrCat("message ", user), user % 2 == 1, absl::StrCat("user", user));
  EXPECT_EQ(room.model().Describe()["users"], 10'000);
  EXPECT_LT(room.model().MemoryBytes(), 500'000'000);
}

TEST(SpamFeedback, TwoUsersLabelOneNewsletterOppositelyAndBothAreServed) {
  Random random(1);
  const std::string masthead =
      "From: news@shop.example\nSubject: The weekly news\n\n" + Prose(kOtherTopic, 50, random);
  const auto issue = [&](uint64_t number) {
    Random words(number);
    return masthead + Prose(kOtherTopic, 50, words);
  };
  for (const bool spam_first : {false, true}) {
    Mailroom room = Trained();
    room.Teach(issue(1), spam_first, "ann");
    for (uint64_t number = 1; number <= 3; ++number) room.Teach(issue(number), !spam_first, "ben");
    EXPECT_EQ(room.Check(issue(1), "ann").spam, spam_first);
    EXPECT_EQ(room.Check(issue(1), "ben").spam, !spam_first);
    for (uint64_t number = 2; number <= 3; ++number) room.Teach(issue(number), spam_first, "ann");
    EXPECT_EQ(room.Check(issue(4), "ann").spam, spam_first);
    EXPECT_EQ(room.Check(issue(4), "ben").spam, !spam_first);
    EXPECT_THAT(room.Check(issue(4), "ann", /*explain=*/true).evidence, HasSubstr("own feedback"));
  }
}

TEST(SpamFeedback, AUsersLabelStandsForThemHoweverManyDisagree) {
  const std::string message = MadeUpMail(kOtherTopic, 1);
  for (const bool spam : {false, true}) {
    Mailroom room = Trained();
    room.Teach(message, spam, "ann");
    for (uint64_t number = 1; number <= 50; ++number)
      room.Teach(MadeUpMail(kOtherTopic, number), !spam, absl::StrCat("user", number));
    EXPECT_EQ(room.Check(message, "ann").spam, spam);
    EXPECT_EQ(room.Check(message, "ben").spam, !spam);
  }
}

TEST(SpamFeedback, ALoneUserTeachesEverybody) {
  Mailroom room;
  room.Teach(Mixed(0, 200), "root");
  EXPECT_EQ(room.model().Describe()["spam"], 100);
  EXPECT_LT(room.Try(Mixed(200, 300), "ann").misses, 0.1);
}

TEST(SpamFeedback, EvidenceNamesTheWordsAndHeadersThatDecided) {
  Mailroom room = Trained();
  const std::string marked = "X-Mailer: Blaster\n";
  for (size_t number = 200; number < 220; ++number) {
    room.Teach(marked + MadeUpMail(0, number) + "Casino\x7F\xFF", true);
    room.Teach(MadeUpMail(0, number + 100), false);
  }
  const std::string evidence =
      room.Check(marked + MadeUpMail(0, 999) + "Casino\x7F\xFF", "", true).evidence;
  const std::vector<std::string> lines = absl::StrSplit(evidence, '\n');
  EXPECT_THAT(std::vector(lines.begin(), lines.begin() + 2),
              testing::UnorderedElementsAre(testing::MatchesRegex(R"(\+[0-9.]+ x-mailer: Blaster)"),
                                            testing::MatchesRegex(R"(\+[0-9.]+ Casino\?\?)")));
}

}  // namespace
}  // namespace learnd
