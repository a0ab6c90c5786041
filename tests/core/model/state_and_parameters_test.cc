#include "core/catalog.h"
#include "core/model/state.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using testing::ElementsAre;
using Type = ParameterSpec::Type;
constexpr auto kDataLoss = absl::StatusCode::kDataLoss;

std::string SomeState() {
  StateWriter state;
  state.Array("weights", std::vector<float>{1.5F, 2});
  state.Child("part").Scalar<uint32_t>("weights", 7);
  state.Texts("labels", std::vector<std::string>{"", std::string("a\0b", 3)});
  return std::move(state).Finish();
}

TEST(State, ReadsBackByNameAndType) {
  const std::string bytes = SomeState();
  const StateReader state = Must(StateReader::Open(bytes));
  EXPECT_THAT(Must(state.Array<float>("weights")), ElementsAre(1.5, 2));
  EXPECT_EQ(Must(state.Child("part").Scalar<uint32_t>("weights")), 7);
  EXPECT_THAT(Must(state.Texts("labels")), ElementsAre("", std::string("a\0b", 3)));
  EXPECT_TRUE(Fails(state.Array<uint32_t>("weights"), kDataLoss, "wrong type"));
  EXPECT_TRUE(Fails(state.Array<float>("weights", 3), kDataLoss, "wrong length"));
  EXPECT_TRUE(Fails(state.Child("part").RequireVersion("weights", 6),
                    absl::StatusCode::kFailedPrecondition, "needs part/weights 7"));
}

TEST(State, AnyChangedOrMissingByteIsRefused) {
  const std::string bytes = SomeState();
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    EXPECT_FALSE(StateReader::Open(changed).ok()) << i;
    EXPECT_FALSE(StateReader::Open(bytes.substr(0, i)).ok()) << i;
  }
}

absl::StatusOr<Parameters> Resolve(const Settings& given) {
  const std::vector<ParameterSpec> specs = {
      {.name = "rate", .default_value = "auto", .max = 1},
      {.name = "bits", .type = Type::kInteger, .default_value = "18", .min = 1},
      {.name = "fit", .type = Type::kFlag, .default_value = "true"},
      {.name = "rule", .type = Type::kChoice, .default_value = "a", .choices = {"a", "b"}},
      {.name = "costs", .type = Type::kText}};
  return Parameters::Resolve(specs, given);
}

TEST(Parameters, EqualValuesHaveOneSpelling) {
  EXPECT_EQ(
      Must(Resolve({{"rate", "5e-1"}, {"bits", "18.0"}, {"fit", "No"}})).settings(),
      (Settings{{"rate", "0.5"}, {"bits", "18"}, {"fit", "false"}, {"rule", "a"}, {"costs", ""}}));
}

TEST(Parameters, ErrorsSayWhatIsAllowed) {
  EXPECT_TRUE(IsInvalid(Resolve({{"rate", "2"}}), "0 to 1, auto"));
  EXPECT_TRUE(IsInvalid(Resolve({{"rate", "nan"}}), "0 to 1, auto"));
  EXPECT_TRUE(IsInvalid(Resolve({{"bits", "1.5"}}), "whole numbers, 1 or more"));
  EXPECT_TRUE(IsInvalid(Resolve({{"bits", "auto"}}), "whole numbers"));
  EXPECT_TRUE(IsInvalid(Resolve({{"rule", "c"}}), "a, b"));
  EXPECT_TRUE(
      IsInvalid(Resolve({{"lr", "1"}}), "no parameter \"lr\"; the parameters are \"rate\""));
}

TEST(Parameters, NamedNumbersAllowColonsInNames) {
  EXPECT_EQ(Must(Must(Resolve({{"costs", "a:b:2, c : 0.5"}})).NamedNumbers("costs")),
            (std::map<std::string, double>{{"a:b", 2}, {"c", 0.5}}));
  for (const char* bad : {"5", "a:-1", "a:1,a:2", "a:x"}) {
    EXPECT_TRUE(IsInvalid(Must(Resolve({{"costs", bad}})).NamedNumbers("costs"), "NAME:NUMBER"));
  }
}

TEST(Catalog, RefusesUnknownLearnersAndUnwantedChildren) {
  EXPECT_TRUE(IsInvalid(StandardCatalog().Create({"lineer"}), "\"online_linear\""));
  EXPECT_TRUE(IsInvalid(StandardCatalog().Create({"naive_bayes", {}, {{"naive_bayes"}}}),
                        "takes no child"));
}

}  // namespace
}  // namespace learnd
