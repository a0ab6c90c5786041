#include "core/features/supervised.h"

#include <cmath>

#include "core/catalog.h"
#include "core/evaluate/tasks.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using testing::ElementsAre;

template <class Cell>
Column Generate(size_t rows, const Cell& cell) {
  std::vector<std::decay_t<decltype(cell(0))>> cells;
  for (size_t row = 0; row < rows; ++row) cells.push_back(cell(row));
  if constexpr (std::is_same_v<decltype(cells), std::vector<double>>) {
    return Column::Numbers(Buffer<double>(std::move(cells)));
  } else {
    return Column::Text(std::move(cells));
  }
}

Dataset WithTarget(std::vector<double> values) {
  const Column y = Column::Numbers(Buffer<double>(std::move(values)));
  return {Table({{"x", y}, {"y", y}}), {.roles = {{"target", "y"}}}};
}

absl::StatusOr<Signature> Choose(const Dataset& data) {
  std::vector<std::string> notes;
  const std::vector<const Task*> tasks = {&ClassificationTask(), &RegressionTask()};
  return ChooseSignature(data, tasks, Parameters(), Extent::kWhole, notes);
}

Dataset Customers() {
  const auto counting = [](size_t row) { return static_cast<double>(row); };
  return {
      Table({{"CustomerId", Generate(50, counting)},
             {"paid", Generate(50, counting)},
             {"shop_id", Generate(50, [](size_t row) { return row % 3 * 1.0; })},
             {"token", Generate(50, [](size_t row) { return absl::StrCat("a", row); })},
             {"city", Generate(50, [](size_t row) { return absl::StrCat("New Town", row % 3); })},
             {"note", Generate(50, [](size_t row) { return absl::StrCat("rang on day ", row); })},
             {"y", Generate(50, [](size_t row) { return row % 2 * 1.0; })}}),
      {.roles = {{"target", "y"}}}};
}

TEST(ColumnChoice, LeavesOutIdentifiersAndTellsProseFromCategories) {
  EXPECT_EQ(Must(Choose(Customers())).inputs, (Schema{{"paid"},
                                                      {"shop_id", ColumnType::kCategory},
                                                      {"city", ColumnType::kCategory},
                                                      {"note", ColumnType::kText}}));
}

TEST(ColumnChoice, ADeclaredTypeOverridesTheGuess) {
  Dataset data = Customers();
  data.use.ignored = {"paid", "shop_id", "city", "note"};
  EXPECT_TRUE(IsInvalid(Choose(data), "Left out as identifiers: \"CustomerId\", \"token\""));
  data.use.types = {{"CustomerId", ColumnType::kNumber}};
  EXPECT_EQ(Must(Choose(data)).inputs, Schema{{"CustomerId"}});
}

TEST(ColumnChoice, MisspeltNamesAndRolesAreErrors) {
  const Table table = Customers().table;
  EXPECT_TRUE(IsInvalid(Choose({table, {}}), "--target"));
  EXPECT_TRUE(IsInvalid(Choose({table, {.roles = {{"target", "z"}}}}), "needs column \"z\""));
  EXPECT_TRUE(
      IsInvalid(Choose({table, {.roles = {{"target", "y"}}, .ignored = {"sity"}}}), "\"sity\""));
  EXPECT_TRUE(IsInvalid(Choose({table, {.roles = {{"target", "y"}, {"wait", "paid"}}}}),
                        "no role \"wait\""));
  EXPECT_TRUE(
      IsInvalid(Choose({table, {.roles = {{"target", "y"}, {"weight", "y"}}}}), "two roles"));
}

TEST(InferTask, TwentyWholeNumbersAreLabelsAndMoreAreAmounts) {
  std::vector<double> values(20);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
  EXPECT_EQ(Must(InferTask(WithTarget(values), Extent::kWhole)), &ClassificationTask());
  values.push_back(20);
  EXPECT_EQ(Must(InferTask(WithTarget(values), Extent::kWhole)), &RegressionTask());
  EXPECT_EQ(Must(InferTask(WithTarget({0, 0.5}), Extent::kWhole)), &RegressionTask());
}

TEST(InferTask, APrefixThatCannotTellIsRefused) {
  EXPECT_EQ(Must(InferTask(WithTarget({0, 1}), Extent::kPrefix)), &ClassificationTask());
  EXPECT_TRUE(IsInvalid(InferTask(WithTarget({0, 0, 0}), Extent::kPrefix), "task=regression"));
  EXPECT_TRUE(
      IsInvalid(InferTask(WithTarget({120, 300, 250}), Extent::kPrefix), "task=regression"));
}

TEST(LabelledRows, SkipsRowsWithNoTargetAndSortsLabelsByValue) {
  const Dataset data = WithTarget({10, NAN, 2, 10});
  std::vector<std::string> notes;
  const LabelledRows rows = Must(ReadLabelledRows(data, Must(Choose(data)), Parameters(), notes));
  EXPECT_THAT(rows.labels, ElementsAre("2", "10"));
  EXPECT_THAT(rows.classes, ElementsAre(1, 0, 1));
  EXPECT_EQ(rows.table.column(0).number(1), 2);
  EXPECT_THAT(notes, ElementsAre(testing::HasSubstr("no target")));
}

}  // namespace
}  // namespace learnd
