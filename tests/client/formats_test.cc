#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/client/reading.h"

namespace learnd::client {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

std::string Gzip(const std::string& content) { return Process({"gzip"}, content).Wait().out; }

TEST(JsonLines, ValuesBecomeColumnsOfEveryType) {
  EXPECT_EQ(
      Show(ReadContent(
          R"({"x": 1.5, "w": "a\u00e9", "ok": true, "v": [1, 2], "l": ["p", "q"], "s": {"7": 2}}

{"w": null, "x": NaN, "id": 123456789012345678901234}
{"v": [3, null], "ok": false, "x": "2", "l": ["q"], "s": {"1": 1, "9": -1}})",
          {}, "data")),
      "x: 1.5 _ 2 | w: <aé> _ _ | ok: <true> _ <false> | v: [1 2] _ [3 nan] | "
      "l: [<p><q>] _ [<q>] | s: {7:2} _ {1:1 9:-1} | id: _ <123456789012345678901234> _");
}

TEST(JsonLines, BadLinesAreLocated) {
  const std::string good = Repeat("{\"x\": 1, \"v\": [1, 2]}\n", 1500);
  const std::pair<std::string, std::string> cases[] = {
      {R"({"x": 1)", "line 1501: this is not valid JSON"},
      {R"({"x": 1} {"x": 2})", "line 1501: this is not valid JSON"},
      {R"({"x": 1x})", "line 1501, column \"x\": this is not valid JSON"},
      {R"({"x": "many"})", "line 1501, column \"x\": \"many\" is not a number"},
      {R"({"x": 1, "x": 2})", "has this key twice"},
      {R"({"v": [1]})", "has 1 numbers, but the column's have 2"},
      {R"({"v": 1})", "the column is of type vector"},
      {R"({"v": {"deep": 1}})", "flatten it"},
      {"{\"x\": \"\xFF\"}", "not UTF-8"},
      {R"({"late": 1})", "\"late\" is in none of the first 1,000 lines"}};
  for (const auto& [line, words] : cases) {
    EXPECT_TRUE(IsInvalid(ReadContent(good + line, {}, "a.jsonl"), words)) << line;
  }
  const Table table = Must(ReadContent(
      good + R"({"late": 1})", {.use = {.types = {{"late", ColumnType::kNumber}}}}, "a.jsonl"));
  EXPECT_EQ(Show(table.Slice(1499, 1501)), "x: 1 _ | v: [1 2] _ | late: _ 1");
  EXPECT_TRUE(IsInvalid(ReadContent("[{\"x\": 1}]", {}, "a.json"), "is a JSON array"));
}

TEST(Libsvm, ReadsLabelsAndEntries) {
  EXPECT_EQ(Show(ReadContent("# made up\n+1 qid:3 1:0.5 30:-2 # first\r\n-1\n\n0\t4000000000:1e1",
                             {}, "data")),
            "label: 1 -1 0 | features: {1:0.5 30:-2} _ {4000000000:10}");
  for (const char* entry : {"3", "3:", "3:x", "-3:1", "4294967296:1", "3:1,"}) {
    EXPECT_TRUE(IsInvalid(ReadContent("1 1:1\n0 "s + entry, {}, "a.svm"),
                          "line 2: \""s + entry + "\" is not INDEX:VALUE"));
  }
}

TEST(Idx, PixelsStayBytesBesideTheirLabels) {
  const TemporaryFolder folder;
  const std::string images = "\0\0\x08\x03\0\0\0\2\0\0\0\1\0\0\0\2\x01\x02\x03\xFF"s;
  const ReadOptions options = {.labels =
                                   folder.Write("labels", Gzip("\0\0\x08\x01\0\0\0\2\x07\x1E"s))};
  const Table table = Must(ReadContent(images, options, "images"));
  EXPECT_EQ(Show(table), "pixels: [1 2] [3 255] | label: <7> <30>");
  EXPECT_TRUE(std::holds_alternative<Buffer<uint8_t>>(table.column(0).numbers()));
  EXPECT_EQ(Show(ReadContent("\0\0\x0B\x01\0\0\0\1\xFF\xFE"s, {}, "shorts")), "pixels: [-2]");

  EXPECT_TRUE(IsInvalid(ReadContent(images.substr(0, 18), options, "images"), "cut short"));
  EXPECT_TRUE(IsInvalid(ReadContent(images + "x", options, "images"), "goes on after the 2 rows"));
  EXPECT_TRUE(IsInvalid(ReadContent("\0\0\x08\x01\0\0\0\1\1"s, options, "one"), "has 2 labels"));
  EXPECT_TRUE(
      IsInvalid(ReadContent("\0\0\x08\x02\0\0\0\1\xFF\0\0\0"s, {}, "wide"), "a row must have"));
}

TEST(Gzip, MembersJoinAndDamageIsAnError) {
  const std::string zipped = Gzip("x\n" + Repeat("1\n2\n", 100000));
  EXPECT_EQ(Must(ReadContent(zipped + Gzip("3\n"), {}, "a.csv.gz")).rows(), 200001);
  EXPECT_TRUE(IsInvalid(ReadContent(zipped.substr(0, zipped.size() - 5)), "cut short"));
  std::string damaged = zipped;
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_TRUE(IsInvalid(ReadContent(damaged), "damaged gzip"));
}

TEST(Gzip, ReadsMayEndAnywhereInAMember) {
  const TemporaryFolder folder;
  // This header has a file's name. With an odd size, members meet every offset of a read.
  std::string member = Process({"gzip", "-c", folder.Write("rows", "12\n345\n")}).Wait().out;
  if (member.size() % 2 == 0) member.insert(10, "x");
  const Table table = Must(ReadContent(Gzip("x\n") + Repeat(member, 70000)));
  EXPECT_EQ(Show(table.Slice(139998, table.rows())), "x: 12 345");
}

TEST(TableReader, RowsBeforeABadOneComeFirstWithTheirLines) {
  const TemporaryFolder folder;
  const auto reader = Must(OpenTable(folder.Write("a.csv", "x,y\n1,2\n\n3,4\n5\n6,7\n")));
  const RowBatch batch = *Must(reader->Next());
  EXPECT_EQ(Show(batch.table), "x: 1 3 | y: 2 4");
  EXPECT_THAT(reader->Locate(batch.places[1]), testing::EndsWith("a.csv line 4"));
  EXPECT_TRUE(IsInvalid(reader->Next(), "line 5"));
}

TEST(TableReader, HashesIgnoreLineEndsButNotTheHeader) {
  const auto hashes = [](const std::string& content) {
    const TemporaryFolder folder;
    const RowBatch batch =
        *Must(Must(OpenTable(folder.Write("a.csv", content), {.hash_rows = true}))->Next());
    return std::vector(batch.hashes.begin(), batch.hashes.end());
  };
  const std::vector<uint64_t> plain = hashes("x,y\n1,2\n3,4\n");
  EXPECT_NE(plain[0], plain[1]);
  EXPECT_EQ(hashes("x,y\r\n1,2\r\n\r\n3,4"), plain);
  EXPECT_NE(hashes("y,x\n1,2\n3,4\n"), plain);
}

TEST(TableReader, GivesRowsFromAnOpenPipeAndStopsWithoutItsEnd) {
  const TemporaryFolder folder;
  const std::string path = folder.Path("pipe");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int pipe = open(path.c_str(), O_RDWR);
  ASSERT_EQ(write(pipe, "x\n1\n2", 5), 5);
  auto reader = Must(OpenTable(path, {.model = ModelColumns{.required = {{"x"}}}}));
  EXPECT_EQ(Show(Must(reader->Next())->table), "x: 1");
  ASSERT_EQ(write(pipe, "3\n", 2), 2);
  EXPECT_EQ(Show(Must(reader->Next())->table), "x: 23");
  reader.reset();
  close(pipe);
}

TEST(TableReader, RowsMayBeLongButNotEndless) {
  const std::string start = "x,text\n" + Repeat("1,a\n", 2000);
  const Table table = Must(ReadContent(start + "2," + std::string(5 << 20, 'b') + "\n3,c\n"));
  EXPECT_EQ(table.column(1).text(2000).size(), 5 << 20);
  EXPECT_TRUE(IsInvalid(ReadContent(start + "2,\"" + std::string(33 << 20, '\n')),
                        "line 2002: the row is longer than 32 MiB"));
}

TEST(Baskets, ReadsTheSameAsPeopleSaveThem) {
  for (const char* content :
       {"tea,milk\n\"jam, red\"\n", "sep=;\ntea;milk\njam, red\n",
        "tea ; milk;\r\n\r\n\"jam, red\";;", "\xEF\xBB\xBFtea\tmilk\n\"jam, red\"\t\n"}) {
    EXPECT_EQ(Show(ReadContent(content, {.format = FileFormat::kBaskets})),
              "items: [<tea><milk>] [<jam, red>]");
  }
  EXPECT_EQ(Show(ReadContent("1 25 3 \n25\n", {}, "a.baskets")), "items: [<1><25><3>] [<25>]");
  EXPECT_TRUE(IsInvalid(ReadContent("tea\n\"jam\n", {}, "a.baskets"), "line 2"));
}

TEST(Baskets, AHeaderThatNamesTheColumnsMeansATable) {
  const ReadOptions options = {.baskets_unless_named = {"basket", "item"}};
  EXPECT_EQ(Show(ReadContent("basket,item\n1,tea\n", options)), "basket: 1 | item: <tea>");
  EXPECT_EQ(Show(ReadContent("basket,tea\n", options)), "items: [<basket><tea>]");
}

}  // namespace
}  // namespace learnd::client
