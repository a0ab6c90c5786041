// Small files written by hand. tests/system compares with the libraries themselves.

#include "core/learners/trees/import.h"

#include <cmath>

#include "absl/strings/str_replace.h"
#include "tests/core/learners/trees/fixtures.h"
#include "tests/support/foreign_models.h"

namespace learnd {
namespace {

absl::StatusOr<TrainedModel> Read(const std::string& text, size_t memory = 1 << 30) {
  return ReadModelFile(text, StandardCatalog(), memory);
}

std::string Changed(const std::string& text, const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

// By a model that has been stored and loaded.
std::vector<double> Predictions(const std::string& text, const std::vector<double>& a,
                                const std::vector<double>& c) {
  const TrainedModel loaded = Must(Read(Encode(Must(Read(text)))));
  const Table rows(
      {{loaded.model->signature().inputs[0].name, NumberColumn(a)}, {"c", NumberColumn(c)}});
  const Column predicted = Predicted(*loaded.model, rows).column(0);
  std::vector<double> values(a.size());
  predicted.CopyNumbers(0, a.size(), values.data(), 1);
  return values;
}

TEST(TreeImport, FollowsEachLibrarysRulesAtTheEdges) {
  using testing::ElementsAre;
  // 0.1 rounds to XGBoost's threshold, and so is not below it.
  EXPECT_THAT(Predictions(kXgboost, {0.09999999, 0.1, NAN, 1, 1, 1, 0},
                          {0, 31, 64, 32, NAN, 63.9999999999, 0}),
              ElementsAre(1.5, 3.5, 3.5, 2.5, 2.5, 3.5, 1.5));
  EXPECT_THAT(Predictions(kLightGbm, {0.1, std::nextafter(0.1, 1), NAN, 1, 1, 1, 0},
                          {0, 31, 64, 32, NAN, 63.9999999999, 0}),
              ElementsAre(1.5, 3.5, 3.5, 2.5, 2.5, 2.5, 2.5));
}

TEST(TreeImport, ReadsFilesThatAnEditorHasSaved) {
  for (const std::string text : {kXgboost, kLightGbm}) {
    const std::string saved = "\xEF\xBB\xBF\r\n" + Changed(text, "\n", " \r\n");
    EXPECT_EQ(Encode(Must(Read(saved))), Encode(Must(Read(text))));
  }
}

TEST(TreeImport, RefusesWhatItCannotReproduceOrTrustByName) {
  const std::vector<std::array<const char*, 4>> cases = {
      {kXgboost, "reg:squarederror", "binary:hinge", "objective \"binary:hinge\" is not supported"},
      {kXgboost, "\"gbtree\"", "\"gblinear\"", "\"gblinear\" is not supported"},
      {kXgboost, "\"num_class\"", R"("num_target": "2", "num_class")", "several targets"},
      {kXgboost, "[1,-1,3,", "[1,-1,0,", "cycle"},
      {kXgboost, "[1,-1,3,", "[1,-1,7,", "child is absent"},
      {kXgboost, "[2,-1,4,-1,-1]", "[2,-1,4]", "\"right_children\" has 3 values instead of 5"},
      {kXgboost, "[0,0,1,0,0],\n", "[2,0,1,0,0],\n", "tests feature 2"},
      {kXgboost, "[1E-1,", "[NaN,", "threshold is not a number"},
      {kXgboost, "NaN,2,", "NaN,Infinity,", "not finite"},
      {kXgboost, "[31,64]", "[31,4000000000]", "\"categories\""},
      {kXgboost, "[0], \"trees", "[1], \"trees", "class 1"},
      {kXgboost, "\"2\"}", "\"2000000000\"}", "2000000000 features"},
      {kXgboost, "\"1\"}", "\"2000000000\"}", "instead of 2000000000"},
      {kXgboost, "{\"learner", "{\"tree_info", "dump_model"},
      {kLightGbm, "=regression", "=regression sqrt", "\"sqrt\" is not supported"},
      {kLightGbm, "=regression", "=multiclassova", "\"multiclassova\" is not supported"},
      {kLightGbm, "is_linear=0", "is_linear=1", "linear_tree is not supported"},
      {kLightGbm, "=v4", "=v5", "\"v5\" is not supported"},
      {kLightGbm, "left_child=-1 -3", "left_child=-1 0", "cycle"},
      {kLightGbm, "num_leaves=3", "num_leaves=2000000000", "instead of 2000000000"},
      {kLightGbm, "=0 3", "=0 3000000", "cat_boundaries"},
      {kLightGbm, "=0.1 0", "=0.1 1", "no categories"},
      {kLightGbm, "2.5", "2,5", "has the value \"2,5\""},
      {kLightGbm, "=a c", "=a a", "two features are named \"a\""},
      {kLightGbm, "=a c", "=a \xE9", "must be in UTF-8"},
      {kLightGbm, "sizes=300", "sizes=300 300", "tree_sizes"},
      {kLightGbm, "end of trees", "", "cut short"}};
  for (const auto& [text, from, to, message] : cases) {
    EXPECT_TRUE(IsInvalid(Read(Changed(text, from, to)), message)) << to;
  }
  EXPECT_TRUE(IsInvalid(Read(std::string("{L\0\0", 4)), "ends in .json"));
  EXPECT_TRUE(IsInvalid(Read("\x80\x04"), "pickle"));
  EXPECT_TRUE(IsInvalid(Read("a,b\n1,2\n"), "not a learnd model"));
  EXPECT_TRUE(IsInvalid(Read("{\"a\":" + std::string(100'000, '[') + "}"), "not valid JSON"));
  EXPECT_TRUE(IsInvalid(Read(kXgboost + std::string(2'000'000, ' '), 32'000'000), "may have 1 MB"));
}

TEST(TreeImport, RefusesATreeTooDeepToExplain) {
  constexpr int kSplits = 5000;
  std::string zeros;
  std::string lefts;
  std::string rights;
  for (int i = 0; i < kSplits; ++i) {
    zeros += " 0";
    absl::StrAppend(&lefts, " ", -i - 1);
    absl::StrAppend(&rights, " ", i + 1 < kSplits ? i + 1 : -i - 2);
  }
  std::string text(kLightGbm, absl::string_view(kLightGbm).find("num_leaves"));
  absl::StrAppend(&text, "num_leaves=", kSplits + 1, "\nleft_child=", lefts,
                  "\nright_child=", rights);
  for (const char* key : {"\nsplit_feature=", "\nthreshold=", "\ndecision_type=",
                          "\ninternal_count=", "\nleaf_value=0", "\nleaf_count=0"}) {
    text += key + zeros;
  }
  EXPECT_TRUE(IsInvalid(Read(text + "\nend of trees"), "deeper than the limit of 1000"));
}

TEST(TreeImport, RefusesOrSafelyUsesAFileWithAnyByteChangedOrCutOff) {
  size_t accepted = 0;
  for (const std::string sound : {kXgboost, kLightGbm}) {
    for (size_t at = 0; at + 1 < sound.size(); ++at) {
      EXPECT_FALSE(Read(sound.substr(0, at)).ok()) << at;
      for (const char byte : absl::string_view("09- \"\n\\")) {
        std::string text = sound;
        text[at] = byte;
        const absl::StatusOr<TrainedModel> read = Read(text);
        ASSERT_TRUE(read.ok() || absl::IsInvalidArgument(read.status())) << text;
        if (!read.ok()) continue;
        ++accepted;
        std::vector<NamedColumn> columns;
        for (const Field& input : read->model->signature().inputs) {
          columns.push_back({input.name, NumberColumn({-1, 31, NAN})});
        }
        const Table outputs = Predicted(*read->model, Table(columns), true);
        EXPECT_TRUE(std::isfinite(outputs.column(0).number(1) + outputs.Find("shap")->number(2)))
            << text;
      }
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace learnd
