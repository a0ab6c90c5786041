#include <filesystem>
#include <nlohmann/json.hpp>

#include "client/cli/output_file.h"
#include "client/cli/prediction_writer.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "tests/support/process.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd::client {
namespace {

using testing::HasSubstr;

Prediction Classified(const std::string& label, Strings labels, Buffer<double> probabilities) {
  return {{"m", 0, 7},
          Table({{"prediction", Labels({label})},
                 {"probabilities", Column::Vectors(probabilities, labels.size(), labels)}})};
}

TEST(CsvCell, OrdinaryLabelsAreUntouched) {
  for (const char* label : {"-1", "+1", "-0.5", "<=50K", ">50K", "-", "++", "-ve", "a=b", "café"}) {
    EXPECT_EQ(CsvCell(label), label);
  }
}

TEST(CsvCell, FormulasAndControlCharactersStayText) {
  EXPECT_EQ(CsvCell("=1+1"), "'=1+1");
  EXPECT_EQ(CsvCell("@SUM(A1)"), "'@SUM(A1)");
  EXPECT_EQ(CsvCell("-2+A1"), "'-2+A1");
  EXPECT_EQ(CsvCell("a,\"b\"\nc"), "\"a,\"\"b\"\"\nc\"");
  EXPECT_EQ(CsvCell("a;=1"), "\"a;=1\"");
  EXPECT_EQ(CsvCell("\x1B[31mred\u009B\u202E"), "\\x1b[31mred\\xc2\\x9b\\xe2\\x80\\xae");
}

TEST(CsvWriter, ColumnsKeepTheirLabelsWhenTheModelGainsOne) {
  std::vector<std::string> notes;
  const auto writer = NewCsvWriter([&](absl::string_view note) { notes.emplace_back(note); });
  EXPECT_EQ(writer->Add(Classified("b", {"b", "c"}, {0.1 + 0.2, 1e-300})),
            "prediction,p_b,p_c\nb,0.30000000000000004,1e-300\n");
  EXPECT_EQ(writer->Add(Classified("a", {"a", "b", "c"}, {0.5, 0.375, 0.125})), "a,0.375,0.125\n");
  EXPECT_EQ(writer->Add(Classified("a", {"a", "c"}, {0.75, 0.25})), "a,0,0.25\n");
  EXPECT_THAT(notes, testing::ElementsAre(HasSubstr("\"a\"")));
}

TEST(JsonWriter, GivesOneDocumentWithExactLabels) {
  const auto writer = NewJsonWriter();
  std::string text = writer->Add(Classified("=\"", {"=\"", "b"}, {0.75, 0.25}));
  text += writer->Add({{"m", 0, 9}, Table({{"prediction", NumberColumn({1.5, INFINITY})}})});
  EXPECT_EQ(nlohmann::json::parse(text + writer->Finish()), nlohmann::json::parse(R"({
    "model": "m", "position": 9, "rows": 3, "predictions": [
      {"prediction": "=\"", "probabilities": {"=\"": 0.75, "b": 0.25}},
      {"prediction": 1.5}, {"prediction": null}]})"));
}

TEST(Grid, LinesUpWideCharactersAndSetsNumbersRight) {
  Grid grid({"name", "count"});
  grid.Add({"日本語", "1,200"});
  grid.Add({"a\n", "3"});
  EXPECT_EQ(grid.Render(), "name    count\n日本語  1,200\na\\n         3\n");
}

TEST(Results, EvaluationShowsTheConfusionMatrix) {
  const Evaluation evaluation = {{"m", 2},
                                 {.rows = 16,
                                  .values = {{"auc", 0.5}, {"recall", 0.25}},
                                  .classes = {{"no"}, {"yes"}},
                                  .confusion = {{0, 0, 12}, {1, 0, 3}, {1, 1, 1}},
                                  .positive_label = "yes"}};
  EXPECT_THAT(ToText(evaluation),
              HasSubstr("m@2 on 16 rows\n\nrecall  0.25  of yes\nauc     0.5\n"));
  EXPECT_THAT(ToText(evaluation), HasSubstr("actual \\ predicted  no  yes\n"
                                            "no                  12    0\n"
                                            "yes                  3    1\n"));
  EXPECT_EQ(nlohmann::json::parse(ToJson(evaluation))["confusion"],
            nlohmann::json::parse("[[12, 0], [3, 1]]"));
}

TEST(Results, DescriptionLaysOutAnyObject) {
  EXPECT_EQ(ToText(Description{{"m", 1}, R"({"solver": "direct", "labels": ["a", "b"],
      "coefficients": {"intercept": 1.5, "x": -20}, "standard_errors": {"x": 0.25},
      "rules": [{"if": "tea", "lift": 2}], "deep": {"inner": {"k": null}, "n": 1}})"}),
            R"(m@1

solver  direct
labels  a, b

coefficients
  term       estimate  standard error
  intercept       1.5
  x               -20            0.25

rules
     if   lift
  1  tea     2

deep
  inner
    k  -
  n  1
)");
}

TEST(OutputFile, ReplacesTheOldFileOnlyOnCommit) {
  const TemporaryFolder folder;
  const std::string path = folder.Write("model", "old");
  for (const bool commit : {false, true}) {
    {
      OutputFile file(path);
      Must(file.Open());
      Must(file.Write("new"));
      EXPECT_EQ(ReadFile(path), "old");
      if (commit) Must(file.Commit());
    }
    EXPECT_EQ(ReadFile(path), commit ? "new" : "old");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.Path("")), {}), 1);
  }
}

}  // namespace
}  // namespace learnd::client
