#include <cmath>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/e2e/learnctl_fixture.h"
#include "tests/support/real_data.h"

namespace learnd {
namespace {

using nlohmann::json;
using testing::HasSubstr;

class BatchLearning : public LearnctlTest {
 protected:
  std::string Unzipped(const std::string& name) const {
    return Process({"gzip", "-dcf", RealData(name)}).Wait().out;
  }

  // Trains with only --target, and evaluates on every fifth row.
  json HeldOut(const std::string& name, const std::string& target) const {
    const std::string text = Unzipped(name);
    const Words lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
    std::string parts[2] = {lines[0] + "\n", lines[0] + "\n"};
    for (size_t line = 1; line < lines.size(); ++line)
      parts[line % 5 == 0 ? 1 : 0] += lines[line] + "\n";
    const std::string suffix = name.ends_with(".tsv") ? ".tsv" : ".csv";
    Succeed({"train", "m", folder_.Write("train" + suffix, parts[0]), "--target", target});
    return Ask({"evaluate", "m", folder_.Write("test" + suffix, parts[1])}).at("metrics");
  }

  // Compares with the lines "B0 estimate deviation" of NIST's file.
  void ExpectCertified(const std::string& name, int degree, const Words& terms) const {
    Succeed({"train", name, RealData("nist/" + name + ".csv"), "--target", "y", "--learner",
             "linear", "--set", absl::StrCat("degree=", degree)});
    const json found = Ask({"describe", name});
    const std::string certified = ReadFile(RealData("nist/" + name + ".dat"));
    ASSERT_EQ(found.at("coefficients").size(), terms.size());
    size_t at = certified.find("Certified Regression Statistics");
    for (size_t i = 0; i < terms.size(); ++i) {
      at = certified.find(absl::StrCat(" B", i, " "), at);
      std::istringstream line(certified.substr(at + 4));
      double estimate = 0;
      double deviation = 0;
      ASSERT_TRUE(line >> estimate >> deviation);
      EXPECT_NEAR(found.at("coefficients").at(terms[i]), estimate, 1e-12 * std::abs(estimate))
          << name << " " << terms[i];
      EXPECT_NEAR(found.at("standard_errors").at(terms[i]), deviation,
                  1e-11 * (deviation == 0 ? 1 : deviation))
          << name << " " << terms[i];
    }
  }
};

TEST_F(BatchLearning, MatchesNistsCertifiedCoefficientsAndStandardErrors) {
  REQUIRE_REAL_DATA();
  ExpectCertified("Norris", 1, {"intercept", "x"});
  ExpectCertified("Pontius", 2, {"intercept", "x", "x^2"});
  ExpectCertified("Longley", 1, {"intercept", "x1", "x2", "x3", "x4", "x5", "x6"});
  ExpectCertified("Wampler1", 5, {"intercept", "x", "x^2", "x^3", "x^4", "x^5"});
}

TEST_F(BatchLearning, AdultReachesItsAucOnceItsMisspeltLabelsAreMended) {
  REQUIRE_REAL_DATA();
  Succeed({"train", "m", RealData("tabular/adult_train.csv.gz"), "--target", "income"});
  const std::string error = Fail({"evaluate", "m", RealData("tabular/adult_test.csv.gz")});
  EXPECT_THAT(error, HasSubstr("\"<=50K.\""));
  EXPECT_THAT(error, HasSubstr("\">50K.\""));
  const std::string mended =
      absl::StrReplaceAll(Unzipped("tabular/adult_test.csv.gz"), {{"50K.", "50K"}});
  const json result = Ask({"evaluate", "m", folder_.Write("test.csv", mended)});
  EXPECT_EQ(result.at("rows"), 16'281);
  EXPECT_GE(result.at("metrics").at("auc"), 0.904);
}

TEST_F(BatchLearning, RawTablesTrainWithOnlyATarget) {
  REQUIRE_REAL_DATA();
  EXPECT_GE(HeldOut("tabular/titanic.csv", "Survived").at("auc"), 0.8);
  EXPECT_THAT(
      Ask({"model", "show", "m"}).at("inputs").dump(),
      testing::AllOf(testing::HasSubstr("Fare"), testing::Not(testing::HasSubstr("PassengerId"))));
  EXPECT_GE(HeldOut("tabular/wdbc.csv", "diagnosis").at("accuracy"), 0.95);
  EXPECT_GE(HeldOut("tabular/credit_g.csv", "class").at("auc"), 0.7);
  EXPECT_GE(HeldOut("tabular/digits.csv", "digit").at("accuracy"), 0.95);
  EXPECT_GE(HeldOut("text/sms_spam.tsv", "label").at("accuracy"), 0.97);
  EXPECT_GE(HeldOut("tabular/california_housing.csv.gz", "median_house_value").at("r2"), 0.6);
  EXPECT_GE(HeldOut("tabular/auto_mpg.csv", "mpg").at("r2"), 0.75);
}

}  // namespace
}  // namespace learnd
