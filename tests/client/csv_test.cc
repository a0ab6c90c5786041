#include <bit>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_replace.h"
#include "tests/client/reading.h"
#include "tests/support/real_data.h"

namespace learnd::client {
namespace {

constexpr char kClean[] = "name,size,ok\nAnn,1.5,true\nBob,-20,false\nCy,,true\n";
constexpr char kCleanRead[] =
    "name: <Ann> <Bob> <Cy> | size: 1.5 -20 _ | ok: <true> <false> <true>";

std::string CleanWith(const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(kClean, {{from, to}});
}

TEST(Csv, FilesAsPeopleSaveThemEqualTheCleanOne) {
  const std::string clean = kClean;
  for (const std::string& variant : {
           clean,
           CleanWith("\n", "\r\n"),
           CleanWith("\n", "\r"),
           CleanWith("\n", "\r\r\n"),
           CleanWith("\n", ",\n"),
           CleanWith("\n", "\n\n"),
           CleanWith(",", " , "),
           CleanWith(",", ";"),
           CleanWith(",", "\t"),
           CleanWith(",", "|"),
           CleanWith("true", "TRUE"),
           CleanWith(",,", ",NA,"),
           CleanWith(",,", ",n/a,"),
           CleanWith(",,", ",?,"),
           CleanWith(",,", ",None,"),
           CleanWith(",,", ",-,"),
           CleanWith("1.5", "+15e-1"),
           CleanWith("Ann,1.5", "\"Ann\", \"1.5\" "),
           CleanWith("Ann", "\u00A0Ann\u00A0"),
           CleanWith("e\n", "e,\n"),
           absl::StrReplaceAll(clean, {{",", ";"}, {".", ","}}),
           clean.substr(0, clean.size() - 1),
           clean + ",,\n  \n\n",
           "\xEF\xBB\xBF" + clean,
           "Sizes in March\n\n" + clean,
           "Sizes in March,,\n,,\n" + clean,
           "Report\nExported,today\n\n" + clean,
           "sep=;\n" + CleanWith(",", ";"),
       }) {
    EXPECT_EQ(Show(ReadContent(variant)), kCleanRead) << variant;
  }
}

TEST(Csv, EncodingsAreDecodedOrNamed) {
  std::string utf16;
  for (const char byte : std::string(kClean)) utf16 += {byte, '\0'};
  EXPECT_EQ(Show(ReadContent("\xFF\xFE" + utf16)), kCleanRead);
  EXPECT_TRUE(IsInvalid(ReadContent(utf16), "--encoding"));
  EXPECT_EQ(Show(ReadContent(utf16, {.encoding = "utf-16le"})), kCleanRead);

  const std::string latin = "n,word\n1,tea\n2,caf\xE9\n";
  EXPECT_TRUE(IsInvalid(ReadContent(latin), "line 3, column \"word\": the text is not UTF-8"));
  EXPECT_EQ(Show(ReadContent(latin, {.encoding = "windows-1252"})), "n: 1 2 | word: <tea> <café>");
  EXPECT_TRUE(IsInvalid(ReadContent(latin, {.encoding = "ascii"}), "is not valid ascii"));
  EXPECT_TRUE(IsInvalid(ReadContent(latin, {.encoding = "klingon"}), "unknown encoding"));
  EXPECT_EQ(Must(ReadContent("w\ncaf\u00E9\ncafe\u0301\n")).column(0).dictionary().size(), 1);
}

TEST(Csv, BlankCellsNeverRetypeAColumn) {
  const Table table = Must(ReadContent("i,x,w\n" + Repeat("1,,\n", 90000) + "1,2.5,a\n" +
                                       Repeat("1,NA,\n", 90000) + "1,3,7\n"));
  EXPECT_EQ(Show(table.Select({0, 90000, 180001})), "i: 1 1 1 | x: _ 2.5 3 | w: _ <a> <7>");
}

TEST(Csv, CodesKeepTheirText) {
  EXPECT_EQ(
      Show(ReadContent("zip,id,x\n08123,12345678901234567891,0\n10001,12345678901234567892,0.5\n")),
      "zip: <08123> <10001> | id: <12345678901234567891> <12345678901234567892> | x: 0 0.5");
}

TEST(Csv, DatesAsPeopleWriteThemBecomeIso) {
  for (const char* cells :
       {"31/01/2024\n2/3/2024", "01/31/24\n03/02/24", "31.01.2024\n02.03.2024",
        "2024/1/31\n2024/3/2", "31-Jan-24\n02-Mar-24", "\"January 31, 2024\"\n2 March 2024"}) {
    EXPECT_EQ(Show(ReadContent(absl::StrCat("day\n", cells, "\n"))),
              "day: <2024-01-31> <2024-03-02>");
  }
  EXPECT_EQ(Show(ReadContent("at,x\n1/31/2024 12:05 AM,1\nNA,2\n2/1/2024 1:05:09 pm,3\n")),
            "at: <2024-01-31T00:05:00> _ <2024-02-01T13:05:09> | x: 1 2 3");
  EXPECT_EQ(Show(ReadContent("release\n1.2.10\n1.3.11\n")), "release: <1.2.10> <1.3.11>");
}

TEST(Csv, DayAndMonthAreNeverGuessed) {
  const std::string file = "day\n01/01/2024\n01/02/2024\n";
  EXPECT_TRUE(IsInvalid(ReadContent(file), R"(line 3, column "day": "01/02/2024" could be)"));
  EXPECT_TRUE(IsInvalid(ReadContent("day\n24/01/31\n24/02/01\n"), "--dates"));
  EXPECT_EQ(Show(ReadContent(file, {.date_order = "dmy"})), "day: <2024-01-01> <2024-02-01>");
  EXPECT_EQ(Show(ReadContent(file, {.date_order = "mdy"})), "day: <2024-01-01> <2024-01-02>");
  EXPECT_EQ(Show(ReadContent(file, {.use = {.types = {{"day", ColumnType::kCategory}}}})),
            "day: <01/01/2024> <01/02/2024>");
  EXPECT_TRUE(IsInvalid(ReadContent("day\n31/01/2024\n01/31/2024\n30/01/2024\n"),
                        "not a date in the order dmy"));
}

TEST(Csv, StrayWordAmongNumbersIsLocatedWhereverItIs) {
  for (const size_t before : {3, 999, 200000}) {
    const std::string file =
        "note,price\n\"two\nlines\",1\n" + Repeat("a,2\n", before) + "b,12O000\nc,3\n";
    EXPECT_TRUE(IsInvalid(ReadContent(file),
                          absl::StrCat("data.csv line ", before + 4,
                                       ", column \"price\": \"12O000\" is not a number")));
  }
}

TEST(Csv, OptionsSettleWhatIsAmbiguous) {
  const std::string file = "a,b\n1,NA\n2,EU\n3,AS\nlots,EU\n-999,EU\n";
  EXPECT_EQ(Show(ReadContent(file, {.missing = {"lots", "-999"}, .literal = {"NA"}})),
            "a: 1 2 3 _ _ | b: <NA> <EU> <AS> <EU> <EU>");
  EXPECT_EQ(
      Show(ReadContent(file, {.use = {.ignored = {"b"}, .types = {{"a", ColumnType::kCategory}}}})),
      "a: <1> <2> <3> <lots> <-999>");
  EXPECT_EQ(Show(ReadContent(file, {.use = {.roles = {{"target", "b"}}, .ignored = {"a"}}})),
            "b: <NA> <EU> <AS> <EU> <EU>");
  EXPECT_TRUE(
      IsInvalid(ReadContent(file, {.use = {.ignored = {"c"}}}), "--ignore needs column \"c\""));
}

TEST(Csv, DecimalMarkIsNeverGuessedFromAnAmbiguousNumber) {
  EXPECT_TRUE(IsInvalid(ReadContent("a;b\n1.234;5\n987;6\n"), "--decimal"));
  EXPECT_TRUE(IsInvalid(ReadContent("a,b\n\"1,234\",5\n\"2,500\",6\n"), "--decimal"));
  EXPECT_EQ(Show(ReadContent("a;b\n1.234;5\n", {.decimal_mark = ','})), "a: 1234 | b: 5");
  EXPECT_EQ(Show(ReadContent("a;b\n1.234;0,5\n1 000,25;6\n")), "a: 1234 1000.25 | b: 0.5 6");
  EXPECT_EQ(Show(ReadContent("a,b\n\"1,234\",0.5\n")), "a: 1234 | b: 0.5");
  EXPECT_TRUE(IsInvalid(ReadContent("a\n$5\n$6\n"), "without its unit"));
}

TEST(Csv, BrokenFilesNameTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"a,b\n1,2\n3\n", "line 3: the row has 1 cell, but there are 2 columns"},
      {"a,b\n1,2\n1,2\n3,4,5\n", "line 4: the row has 3 cells"},
      {"a,b\nx,\nx,\ny,z,\n", "line 4: the row has 3 cells"},
      {"a,b\n1,2\n3,\"open\n4,5\n", "line 3: a quote is never closed"},
      {"a,b\n1,\"x\" y\n", "line 2: text follows a closing quote"},
      {"a,a\n1,2\n", "two columns called \"a\""},
      {"5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1 looks like data"},
      {"n,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4: this looks like a row of totals"},
      {"", "is empty"},
      {"PK\3\4....", "spreadsheet"}};
  for (const auto& [file, words] : cases) EXPECT_TRUE(IsInvalid(ReadContent(file), words)) << file;
}

TEST(Csv, HeaderMayBeAbsentNumberedOrAlone) {
  EXPECT_EQ(Show(ReadContent("5.5,a\n6,b\n", {.header_line = 0})),
            "column1: 5.5 6 | column2: <a> <b>");
  EXPECT_EQ(Show(ReadContent("a,\"\n7,3\n1,2\n", {.header_line = 2})), "7: 1 | 3: 2");
  EXPECT_EQ(Show(ReadContent(",0,1\n0,5,6\n")), "column1: 0 | 0: 5 | 1: 6");
  EXPECT_EQ(Show(ReadContent("a,b\n")), "a: | b:");
}

TEST(Csv, TabsHaveQuotesOnlyIfTheyAreUsedWell) {
  EXPECT_EQ(Show(ReadContent("y\tt\n1\t\"a \"\"b\"\"\"\n0\t\"c\nd\"\n", {}, "a.tsv")),
            "y: 1 0 | t: <a \"b\"> <c\nd>");
  EXPECT_EQ(Show(ReadContent("y\tt\n1\t\"a\" b\n0\t\"c\"\n", {}, "a.tsv")),
            "y: 1 0 | t: <\"a\" b> <\"c\">");
  EXPECT_EQ(Show(ReadContent("y\tt\n1\t\"a\n0\tc\"\n", {}, "a.tsv")), "y: 1 0 | t: <\"a> <c\">");
}

TEST(Csv, ModelDecidesTypesAndColumns) {
  ReadOptions options = {
      .model = ModelColumns{
          .model = "m", .required = {{"zip", ColumnType::kCategory}, {"x", ColumnType::kNumber}}}};
  EXPECT_EQ(Show(ReadContent("X,junk,ZIP\n007,1,10001\n8,?!,2\n", options)),
            "x: 7 8 | zip: <10001> <2>");
  EXPECT_TRUE(IsInvalid(ReadContent("x,zip\nlow,1\n", options), "\"low\" is not a number"));
  EXPECT_TRUE(
      IsInvalid(ReadContent("x,zip code\n1,2\n", options), "model \"m\" needs column \"zip\""));

  options.keep_empty_rows = true;
  EXPECT_EQ(Show(ReadContent("x,zip\n,\n\n1,2\n", options)), "x: _ 1 | zip: _ <2>");
  options.model->required.erase(options.model->required.begin());
  EXPECT_EQ(Show(ReadContent("x\n1\n\n2\n\n\n", options)), "x: 1 _ 2");
}

TEST(Csv, NumbersAreCorrectlyRounded) {
  std::mt19937_64 random(1);
  std::vector<std::string> cells = {"-0",
                                    "-0.0",
                                    ".11019",
                                    "5.",
                                    "9007199254740993",
                                    "1e-320",
                                    "0.000000000000000001",
                                    "99999999999999999999"};
  while (cells.size() < 50000) {
    std::string cell = random() % 2 == 0 ? "-" : "";
    for (size_t digits = 1 + random() % 12; digits > 0; --digits) cell += '0' + random() % 10;
    if (random() % 4 > 0) cell += '.';
    for (size_t digits = random() % 14; digits > 0; --digits) cell += '0' + random() % 10;
    if (random() % 10 == 0) absl::StrAppend(&cell, "E-", random() % 30);
    cells.push_back(cell);
  }
  std::string file = "x\n";
  for (const std::string& cell : cells) absl::StrAppend(&file, cell, "\n");
  const Column column = Must(ReadContent(file)).column(0);
  ASSERT_EQ(column.rows(), cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    ASSERT_EQ(std::bit_cast<uint64_t>(column.number(row)),
              std::bit_cast<uint64_t>(std::strtod(cells[row].c_str(), nullptr)))
        << cells[row];
  }
}

TEST(Csv, QuotedCellsSurviveAnyBlockBoundary) {
  std::mt19937_64 random(2);
  std::vector<std::string> cells(60000);
  std::string file = "inches,text\n";
  for (std::string& cell : cells) {
    for (size_t size = random() % 30; size > 0; --size) cell += "ab,\"\n "[random() % 6];
    cell = "(" + cell + ")";
    absl::StrAppend(&file, "5\" wide,\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"\n");
  }
  const Column column = Must(ReadContent(file)).column(1);
  ASSERT_EQ(column.rows(), cells.size());
  for (size_t row = 0; row < cells.size(); ++row) ASSERT_EQ(column.text(row), cells[row]);
}

TEST(Csv, DamagedTextGivesATableOrAnErrorThatNamesTheFile) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 1500; ++trial) {
    std::string file = trial % 3 == 0 ? "1 1:2 3:4\n0 2:1\n"
                       : trial % 3 == 1
                           ? kClean
                           : "{\"a\":[1,2],\"b\":{\"1\":2},\"c\":[\"x\"]}\n{\"d\":null}\n";
    for (size_t edits = 1 + random() % 4; edits > 0; --edits) {
      file.replace(random() % file.size(), random() % 4, 1,
                   "\"\n\r,;\t -.1e:[]{}\xFF"[random() % 18]);
    }
    const absl::StatusOr<Table> table = ReadContent(file, {}, "damaged");
    EXPECT_TRUE(table.ok() || IsInvalid(table, "damaged")) << file << table.status();
  }
}

TEST(RealTables, HaveTheirPublishedShapes) {
  REQUIRE_REAL_DATA();
  struct Expected {
    const char* file;
    size_t rows;
    size_t numbers;
    size_t words;
    size_t missing;
  };
  for (const Expected& expected :
       std::initializer_list<Expected>{{"text/sms_spam.tsv", 5574, 0, 2, 0},
                                       {"tabular/titanic.csv", 891, 7, 5, 177 + 687 + 2},
                                       {"tabular/auto_mpg.csv", 398, 8, 1, 6},
                                       {"tabular/adult_train.csv.gz", 32561, 6, 9, 4262},
                                       {"tabular/california_housing.csv.gz", 20640, 9, 1, 207},
                                       {"tabular/credit_g.csv", 1000, 7, 14, 0},
                                       {"tabular/letter.csv", 20000, 16, 1, 0},
                                       {"streams/elec2.csv.gz", 45312, 7, 0, 0},
                                       {"ratings/ml-latest-small/movies.csv", 9742, 1, 2, 0},
                                       {"sequences/ud_ewt_dev.csv", 25147, 1, 2, 0},
                                       {"nist/Pontius.csv", 40, 2, 0, 0}}) {
    SCOPED_TRACE(expected.file);
    const Table table = Must(ReadTable(RealData(expected.file)));
    size_t numbers = 0;
    size_t missing = 0;
    for (const auto& [name, column] : table.columns()) {
      numbers += column.type() == ColumnType::kNumber ? 1 : 0;
      for (size_t row = 0; row < table.rows(); ++row) missing += column.missing(row) ? 1 : 0;
    }
    EXPECT_EQ(table.rows(), expected.rows);
    EXPECT_EQ(numbers, expected.numbers);
    EXPECT_EQ(table.columns().size() - numbers, expected.words);
    EXPECT_EQ(missing, expected.missing);
  }
}

TEST(RealTables, CsvSpectrumReadsAsItsJson) {
  REQUIRE_REAL_DATA();
  size_t files = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(RealData("formats/csv-spectrum/csvs"))) {
    SCOPED_TRACE(entry.path());
    const auto expected = nlohmann::json::parse(
        ReadFile(RealData("formats/csv-spectrum/json/") + entry.path().stem().string() + ".json"));
    const Table table = Must(ReadTable(entry.path()));
    ASSERT_EQ(table.rows(), expected.size());
    ASSERT_EQ(table.columns().size(), expected[0].size());
    for (const auto& [name, column] : table.columns()) {
      const Column text = Must(Convert(column, {name, ColumnType::kText}));
      for (size_t row = 0; row < table.rows(); ++row) {
        EXPECT_EQ(text.text(row), expected[row].at(name).get<std::string>());
      }
    }
    ++files;
  }
  EXPECT_EQ(files, 11);
}

}  // namespace
}  // namespace learnd::client
