#include "proto/table_codec.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include "proto/table_bytes.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

v1::Table Message(const std::string& json) {
  v1::Table message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message).ok()) << json;
  return message;
}

absl::StatusOr<Table> Decode(const std::string& json) {
  const auto message = std::make_shared<v1::Table>(Message(json));
  return DecodeTable(*message, message);
}

void ExpectRows(const Table& table, const std::string& json) {
  v1::Table rows;
  EncodeRows(table, rows);
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(rows, Message(json)))
      << rows.DebugString();
}

TEST(TableCodec, EveryKindOfValueSurvivesRowsThenColumnsThenRows) {
  const std::string json = R"({"rows": [
    {"n": 0.1, "s": "red", "v": [1, null], "sparse": {"7": 2.5}, "words": ["a", "b"], "ids": [1]},
    {"n": null, "s": null, "v": null, "sparse": null, "words": null, "ids": null},
    {"n": 3, "s": "é", "v": [3, 4], "sparse": {"4000000000": 1}, "words": ["c"], "ids": [2, 3]}]})";
  const Table table = Must(Decode(json));
  EXPECT_EQ(table.schema(), (Schema{{"ids", ColumnType::kList},
                                    {"n"},
                                    {"s", ColumnType::kCategory},
                                    {"sparse", ColumnType::kSparse},
                                    {"v", ColumnType::kVector, 2},
                                    {"words", ColumnType::kList}}));
  ExpectRows(Must(ParseTable(SerializeTable(table))), json);
}

TEST(TableCodec, ANameThatARowLacksIsMissingThere) {
  ExpectRows(Must(Decode(R"({"rows": [{"a": true}, {"b": 1}]})")),
             R"({"rows": [{"a": "true", "b": null}, {"a": null, "b": 1}]})");
}

TEST(TableCodec, ProbabilitiesTravelWithTheirLabels) {
  const Table table({{"p", Column::Vectors(Buffer<double>{0.25, 0.75}, 2, {"10", "2"})}});
  ExpectRows(Must(ParseTable(SerializeTable(table))),
             R"({"rows": [{"p": {"10": 0.25, "2": 0.75}}]})");
}

TEST(TableCodec, EqualCellsGiveEqualBytesWhateverTheDictionary) {
  EXPECT_EQ(SerializeTable(Table({{"c", Column::Categories({2, 0}, {"a", "unused", "b"})}})),
            SerializeTable(Table({{"c", Column::Categories({0, 1}, {"b", "a"})}})));
}

TEST(TableCodec, MalformedColumnsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("numbers": {"floats": [1], "doubles": [1]})", "only one"},
      {R"("categories": {"dictionary": ["a"], "codes": [1]})", "code 1"},
      {R"("categories": {"dictionary": ["a"], "codes": [-2]})", "code -2"},
      {R"("categories": {"dictionary": ["a", "a"]})", "repeated"},
      {R"("vectors": {"values": {"floats": [1]}})", "width 0"},
      {R"("vectors": {"width": 2, "values": {"floats": [1, 2, 3]}})", "rows of 2"},
      {R"("vectors": {"width": 1, "names": ["a", "b"]})", "2 names"},
      {R"("sparse": {"lengths": [2], "indices": [1], "values": [1]})", "add up to 2"},
      {R"("sparse": {"lengths": [1], "indices": [1]})", "0 values"},
      {R"("lists": {"items": {"sparse": {}}})", "not sparse"},
      {R"("numbers": null)", "no cells"}};
  for (const auto& [cells, words] : cases) {
    const auto table = Decode(R"({"columns": [{"name": "x", )" + cells + "}]}");
    EXPECT_TRUE(IsInvalid(table, words));
    EXPECT_TRUE(IsInvalid(table, "column \"x\""));
  }
}

TEST(TableCodec, MixedValuesAreRefused) {
  EXPECT_TRUE(IsInvalid(Decode(R"({"rows": [{"x": 1}, {"x": [1]}]})"), "column \"x\""));
  EXPECT_TRUE(IsInvalid(Decode(R"({"rows": [{"x": [1]}, {"x": 1}]})"), "column \"x\""));
  EXPECT_TRUE(
      IsInvalid(Decode(R"({"rows": [{"x": {"colour": 1}}]})"), "\"colour\" is not an index"));
}

TEST(TableCodec, ASmallMessageCannotAskForAHugeTable) {
  v1::Table message;
  for (int i = 0; i < 20000; ++i)
    (*message.add_rows()->mutable_fields())[std::to_string(i)].set_number_value(1);
  EXPECT_TRUE(
      Fails(DecodeTable(message, nullptr), absl::StatusCode::kResourceExhausted, "packed columns"));
}

}  // namespace
}  // namespace learnd
