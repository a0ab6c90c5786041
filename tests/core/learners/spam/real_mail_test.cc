#include "tests/core/learners/spam/mailroom.h"

// How the filter holds up on real mail, when feedback comes as people give it.

namespace learnd {
namespace {

using Mail = std::vector<LabelledMail>;

class RealMail : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_REAL_DATA();
    mail_ = ShuffledCorpus(11);
    unseen_.assign(mail_.end() - 1500, mail_.end());
    mail_.resize(mail_.size() - unseen_.size());
  }

  std::span<const LabelledMail> Some(size_t begin, size_t end) const {
    return std::span(mail_).subspan(begin, end - begin);
  }

  Mail FirstOf(bool spam, size_t count) const {
    Mail chosen;
    for (const LabelledMail& message : mail_) {
      if (message.spam == spam && chosen.size() < count) chosen.push_back(message);
    }
    return chosen;
  }

  // After ham first, spam first, and the two mixed.
  std::vector<Mailroom::Mistakes> InEachOrder(size_t ham, size_t spam) const {
    std::vector<Mailroom::Mistakes> mistakes;
    for (int order = 0; order < 3; ++order) {
      Mail taught = FirstOf(false, ham);
      const Mail others = FirstOf(true, spam);
      taught.insert(order == 0 ? taught.end() : taught.begin(), others.begin(), others.end());
      if (order == 2) Random(1).Shuffle(std::span(taught));
      Mailroom room;
      room.Teach(taught);
      mistakes.push_back(room.Try(unseen_));
    }
    return mistakes;
  }

  Mail mail_;
  Mail unseen_;
};

TEST_F(RealMail, TenOfEachAreUseful) {
  for (const auto& [false_positives, misses] : InEachOrder(10, 10)) {
    EXPECT_LT(false_positives, 0.1);
    EXPECT_LT(misses, 0.6);
  }
}

TEST_F(RealMail, WholeFoldersInEitherOrderTeachAsWellAsMixedMail) {
  for (const auto& [false_positives, misses] : InEachOrder(1000, 1000)) {
    EXPECT_LT(false_positives, 0.01);
    EXPECT_LT(misses, 0.15);
  }
}

TEST_F(RealMail, FiftyToOneKeepsFalsePositivesBounded) {
  for (const auto& mistakes : InEachOrder(20, 1000)) EXPECT_LT(mistakes.false_positives, 0.05);
  for (const auto& mistakes : InEachOrder(1000, 20)) EXPECT_LT(mistakes.false_positives, 0.02);
}

TEST_F(RealMail, TheThresholdFollowsTheTargetRate) {
  double misses_before = 0.05;
  for (const double rate : {0.001, 0.01, 0.05}) {
    Mailroom room(Settings{{"false_positive_rate", absl::StrCat(rate)}});
    room.Teach(mail_);
    const auto [false_positives, misses] = room.Try(unseen_);
    EXPECT_LT(false_positives, 1.5 * rate + 0.003);
    EXPECT_LT(misses, std::exchange(misses_before, misses));
  }
}

TEST_F(RealMail, ProbabilitiesAreCalibrated) {
  Mailroom room;
  std::array<double, 4> expected{};
  std::array<double, 4> actual{};
  std::array<double, 4> variance{};
  for (const auto& [bytes, spam] : mail_) {
    const double probability = room.Check(bytes).probability;
    const size_t bin = (probability > 0.05) + (probability > 0.5) + (probability > 0.95);
    expected[bin] += probability;
    variance[bin] += probability * (1 - probability);
    actual[bin] += spam ? 1 : 0;
    room.Teach(bytes, spam);
  }
  for (size_t bin = 0; bin < expected.size(); ++bin) {
    EXPECT_NEAR(actual[bin], expected[bin], 3.5 * std::sqrt(variance[bin])) << bin;
  }
}

TEST_F(RealMail, CorrectionsAloneKeepImprovingAFilter) {
  Mailroom room;
  room.Teach(FirstOf(false, 100));
  room.Teach(FirstOf(true, 100));
  const Mailroom::Mistakes before = room.Try(unseen_);
  for (const auto& [bytes, spam] : Some(400, mail_.size())) {
    if (room.Check(bytes).spam != spam) room.Teach(bytes, spam);
  }
  const Mailroom::Mistakes after = room.Try(unseen_);
  EXPECT_LT(after.false_positives, 0.01);
  EXPECT_LT(after.false_positives + after.misses, before.false_positives + before.misses);
}

// Against a filter that never saw the ten wrong labels, given 100 to 1,000 messages earlier.
TEST_F(RealMail, ForgettingOlderFeedbackTakesBackMostOfItsEffect) {
  Mailroom misled;
  Mailroom never;
  const std::span<const LabelledMail> wrong = Some(3000, 3010);
  for (size_t round = 0; round < 20; ++round) {
    if (round >= 10) misled.Teach(wrong[round - 10].bytes, !wrong[round - 10].spam);
    for (Mailroom* room : {&misled, &never}) room->Teach(Some(100 * round, 100 * round + 100));
  }
  const auto mean_gap = [&](std::span<const LabelledMail> mail) {
    double sum = 0;
    for (const LabelledMail& message : mail)
      sum += std::abs(misled.LogOdds(message.bytes) - never.LogOdds(message.bytes));
    return sum / static_cast<double>(mail.size());
  };
  const double before = mean_gap(wrong);
  for (const LabelledMail& message : wrong)
    ASSERT_EQ(misled.Send(message.bytes, SpamLabel::kForget), Effect::kForgotten);
  EXPECT_LT(mean_gap(wrong), 0.25 * before);
  EXPECT_LT(mean_gap(unseen_), 0.6);
}

TEST_F(RealMail, OneUsersWrongLabelsHardlyTouchTheOthers) {
  // Ham as spam, spam as ham, and both, each forgotten and given again.
  for (int attack = 0; attack < 3; ++attack) {
    Mailroom room;
    room.Teach(Some(0, 2000));
    const Mailroom::Mistakes before = room.Try(unseen_);
    for (const auto& [bytes, spam] : Some(2000, 3500)) {
      if (attack < 2 && spam != (attack == 1)) continue;
      room.Teach(bytes, !spam, "mallory");
      room.Send(bytes, SpamLabel::kForget, "mallory");
      room.Teach(bytes, !spam, "mallory");
    }
    const Mailroom::Mistakes after = room.Try(unseen_, "ann");
    EXPECT_LT(after.false_positives, before.false_positives + 0.005) << attack;
    EXPECT_LT(after.misses, before.misses + 0.05) << attack;
  }
}

TEST_F(RealMail, AUserWhoReportsOnlySpamKeepsTheirHam) {
  Mailroom room;
  room.Teach(Some(3000, 4000));
  const Mailroom::Mistakes before = room.Try(unseen_, "ann");
  room.Teach(FirstOf(true, 800), "ann");
  const Mailroom::Mistakes after = room.Try(unseen_, "ann");
  EXPECT_LT(after.false_positives, 0.015);
  EXPECT_LT(after.misses, before.misses);
}

TEST_F(RealMail, NamedUsersAloneTeachTheSharedFilter) {
  for (const size_t users : {2, 5, 50}) {
    Mailroom room;
    for (size_t i = 0; i < 3000; ++i)
      room.Teach(mail_[i].bytes, mail_[i].spam, absl::StrCat("user", i % users));
    for (const char* user : {"user0", "newcomer"}) {
      const auto [false_positives, misses] = room.Try(unseen_, user);
      EXPECT_LT(false_positives, 0.02) << users << user;
      // Each of two users would have half of the say, so their own layers do most of the work.
      if (users > 2 || user[0] == 'u') {
        EXPECT_LT(misses, 0.2) << users << user;
      }
    }
  }
}

}  // namespace
}  // namespace learnd
