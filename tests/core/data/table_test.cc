#include <cmath>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/data/groups.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

using testing::ElementsAre;

std::vector<std::string> Cells(const Column& column) {
  const Column text = Must(Convert(column, {"", ColumnType::kText}));
  std::vector<std::string> cells;
  for (size_t row = 0; row < text.rows(); ++row) cells.emplace_back(text.text(row));
  return cells;
}

Table One(const std::string& name, const Column& column) { return Table({{name, column}}); }

TEST(Column, SlicesAndSelectionsCompose) {
  const Column view =
      NumberColumn({0, 1, 2, 3, 4, 5}).Slice(1, 6).Select({4, 0, 2, 2}).Slice(1, 4).Select({2, 0});
  EXPECT_THAT(Cells(view), ElementsAre("3", "1"));
}

TEST(Column, CopyNumbersFollowsTheViewAndTheStride) {
  const Column pixels = Column::Vectors(Buffer<uint8_t>{1, 2, 3, 4, 5, 6}, 2);
  std::vector<float> out(6, -1);
  pixels.Select({2, 0}).CopyNumbers(0, 2, out.data(), 3);
  EXPECT_THAT(out, ElementsAre(5, 6, -1, 1, 2, -1));
}

TEST(Column, EveryTypeHasMissingCells) {
  for (const char* name : {"number", "category", "text", "bytes", "vector", "sparse", "list"}) {
    const Column column = Column::Missing(Must(ParseTypeName(name)), 3, 2);
    EXPECT_EQ(TypeName(column.type()), name);
    EXPECT_EQ(column.rows(), 3);
    EXPECT_TRUE(column.AllMissing()) << name;
  }
}

TEST(Table, RefusesRepeatedNamesAndRaggedColumns) {
  EXPECT_TRUE(IsInvalid(Table::Checked({{"a", NumberColumn({1})}, {"a", NumberColumn({2})}}),
                        "two columns named \"a\""));
  EXPECT_TRUE(IsInvalid(Table::Checked({{"a", NumberColumn({1})}, {"b", NumberColumn({2, 3})}}),
                        "\"b\" has 2 rows"));
}

TEST(Convert, NumbersBecomeTheirShortestTextAtTheirOwnPrecision) {
  EXPECT_THAT(Cells(NumberColumn({1, -0.0, 0.1, 1e6, 1e300, NAN})),
              ElementsAre("1", "0", "0.1", "1000000", "1e+300", ""));
  EXPECT_THAT(Cells(Column::Numbers(Buffer<float>{0.1F})), ElementsAre("0.1"));
}

TEST(Convert, AWordAmongNumbersIsNamedWithItsRow) {
  EXPECT_THAT(Cells(Must(Convert(Labels({"+1.50", ""}), {"price"}))), ElementsAre("1.5", ""));
  EXPECT_TRUE(IsInvalid(Convert(Labels({"1", "12O000"}), {"price"}),
                        "row 2, column \"price\": \"12O000\" is not a number"));
}

TEST(Bind, OrdersByNameAndSuggestsASimilarColumn) {
  const Table table({{"Tenure (months)", NumberColumn({1})}, {"age", NumberColumn({2})}});
  EXPECT_EQ(Must(Bind(table, Schema{{"age"}})).column(0).number(0), 2);
  EXPECT_EQ(Bind(table, Schema{{"tenure"}}).status().message(),
            "needs column \"tenure\"; the data has \"Tenure (months)\"");
  EXPECT_TRUE(
      IsInvalid(Bind(table, Schema{{"age", ColumnType::kVector, 3}}), "vector of 3, not number"));
}

TEST(Concatenate, WidensNumbersAndMergesDictionaries) {
  const std::vector<Table> parts = {
      Table({{"n", Column::Numbers(Buffer<uint8_t>{7})}, {"w", Labels({"b"})}}),
      Table({{"w", Labels({"a", "b"})}, {"n", NumberColumn({0.1, 2})}}),
      Table({{"n", Column::Numbers(Buffer<uint8_t>{9})}, {"w", Labels({""})}})};
  const Table all = Must(Concatenate(parts));
  EXPECT_THAT(Cells(*all.Find("n")), ElementsAre("7", "0.1", "2", "9"));
  EXPECT_THAT(Cells(*all.Find("w")), ElementsAre("b", "a", "b", ""));
}

TEST(Concatenate, APartOfMissingCellsDoesNotDecideTheType) {
  const std::vector<Table> parts = {One("c", NumberColumn({NAN})), One("c", Labels({"x"}))};
  EXPECT_THAT(Cells(Must(Concatenate(parts)).column(0)), ElementsAre("", "x"));
}

TEST(Concatenate, RefusesPartsWithOtherColumns) {
  const Table both({{"a", NumberColumn({1})}, {"b", NumberColumn({1})}});
  EXPECT_TRUE(IsInvalid(Concatenate(std::vector{both, One("a", NumberColumn({1}))}),
                        "\"b\" is only in some"));
  EXPECT_TRUE(IsInvalid(Concatenate(std::vector{One("a", NumberColumn({1})), both}),
                        "\"b\" is only in some"));
}

TEST(Quoted, EscapesControlCharactersAndCutsBetweenCharacters) {
  EXPECT_EQ(Quoted("é\x1b[2J\n"), "\"é\\033[2J\\n\"");
  EXPECT_EQ(Quoted(std::string(79, 'a') + "é"), "\"" + std::string(79, 'a') + "...\"");
}

TEST(GroupCutter, CutsOnlyBetweenGroupsWhateverTheChunks) {
  const Table table({{"id", Column::Numbers(Buffer<double>{1, 1, 2, 3, 3, 3, 3, 3, 1, 4, 4})}});
  for (size_t chunk = 1; chunk <= table.rows(); ++chunk) {
    GroupCutter cutter("id");
    size_t done = 0;
    const auto check = [&](const std::vector<Table>& pieces) {
      for (const Table& piece : pieces) {
        EXPECT_TRUE(piece.rows() <= 3 || done == 3);
        EXPECT_THAT(done += piece.rows(), testing::AnyOf(2, 3, 8, 9, 11));
      }
    };
    for (size_t begin = 0; begin < table.rows(); begin += chunk) {
      check(Must(cutter.Add(table.Slice(begin, std::min(begin + chunk, table.rows())), 3)));
    }
    check(Must(cutter.Finish()));
    EXPECT_EQ(done, table.rows());
  }
}

}  // namespace
}  // namespace learnd
