#include "tests/fuzz/parsers.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "client/files/table_reader.h"
#include "core/catalog.h"
#include "core/features/mail/mail_features.h"
#include "core/features/text.h"
#include "core/learners/trees/import.h"
#include "core/model/recipe_text.h"
#include "proto/table_bytes.h"
#include "proto/table_codec.h"
#include "proto/wire_rows.h"
#include "server/rpc/inference_json.h"
#include "server/rpc/spamd_protocol.h"
#include "server/rpc/tensors.h"
#include "tests/support/examples.h"
#include "tests/support/foreign_models.h"
#include "tests/support/process.h"

namespace learnd {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
using Examples = std::vector<std::string>;

// Visits every cell. What was accepted once must be accepted again.
absl::Status Use(const Table& table) {
  v1::Table rows;
  EncodeRows(table.Slice(0, std::min<size_t>(table.rows(), 100)), rows);
  const absl::StatusOr<Table> again = ParseTable(SerializeTable(table));
  LEARND_CHECK(again.ok() && again->rows() == table.rows());
  return absl::OkStatus();
}

absl::Status ReadFileOfRows(const std::string& bytes) {
  static const TemporaryFolder folder;
  client::ReadOptions options;
  if (bytes.starts_with("basket")) options.format = client::FileFormat::kBaskets;
  ASSIGN_OR_RETURN(const Table table, client::ReadTable(folder.Write("rows", bytes), options));
  return ParseTable(SerializeTable(table)).status();
}

Examples Files() {
  return {"id,when,note,x\n007,31/01/2024 1:05 PM,\"a \"\"b\"\"\nc\",1.5e3\n8,2/2/2024,NA,-2\n",
          "\xEF\xBB\xBFSales\r\n\r\na;b;\r\n1.234,5;TRUE;\r\n0,5;false;\r\n",
          "\377\376a\0\t\0b\0\n\0001\0\t\0x\0\n\0"s,
          R"({"x": 1, "v": [1, 2], "s": {"3": 0.5}, "l": ["a"], "t": "Jan 5, 2024"}
{"x": null})",
          "1 qid:3 1:0.5 7:2 # note\n-1 2:1\n",
          "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02wxyz"s,
          "basket,milk\nbread\nmilk,eggs,tea\n"};
}

absl::Status ReadWire(const std::string& bytes) {
  v1::Table message;
  if (!message.ParseFromString(bytes)) return Invalid("it is no message");
  ASSIGN_OR_RETURN(const Table table, DecodeTable(message, nullptr));
  return Use(table);
}

Examples Messages() {
  const Table table({{"v", Column::Vectors(Buffer<float>({1, 2, 3, 4}), 2)},
                     {"t", Column::Text(std::vector{"one"s, ""s})},
                     {"s", Column::Sparse(Buffer<uint64_t>({0, 1, 2}), Buffer<uint32_t>({9, 3}),
                                          Buffer<float>({1, 2}))},
                     {"l", Column::Lists(Buffer<uint64_t>({0, 1, 3}), ExampleRows(3).column(2))}});
  Examples examples;
  for (const Table& rows : {table, ExampleRows(3)}) {
    v1::Table named;
    EncodeRows(rows, named);
    examples.insert(examples.end(), {SerializeTable(rows), named.SerializeAsString()});
  }
  return examples;
}

// What the short cut accepts, Protobuf accepts too, and with the same meaning.
absl::Status ReadNamedRows(const std::string& bytes) {
  google::protobuf::Arena arena;
  auto& rest = *google::protobuf::Arena::CreateMessage<v1::PredictRequest>(&arena);
  google::protobuf::io::ArrayInputStream pieces(bytes.data(), static_cast<int>(bytes.size()), 7);
  WireRows rows;
  if (!rows.Parse(pieces, rest)) return Invalid("it is left to Protobuf");
  v1::PredictRequest whole;
  LEARND_CHECK(whole.ParseFromString(bytes));
  const absl::StatusOr<Table> table = rows.Decode();
  const absl::StatusOr<Table> expected = DecodeTable(whole.table(), nullptr);
  LEARND_CHECK(table.ok() == expected.ok());
  LEARND_CHECK(!table.ok() || SerializeTable(*table) == SerializeTable(*expected));
  whole.clear_table();
  LEARND_CHECK(whole.SerializeAsString() == rest.SerializeAsString());
  return table.status();
}

Examples NamedRowRequests() {
  Examples examples;
  for (const size_t rows : {1, 3}) {
    v1::PredictRequest request;
    request.set_model("m");
    request.set_top(3);
    EncodeRows(ExampleRows(rows), *request.mutable_table());
    examples.push_back(request.SerializeAsString());
  }
  return examples;
}

absl::Status ReadModel(const std::string& bytes) {
  ASSIGN_OR_RETURN(const TrainedModel trained, ReadModelFile(bytes, StandardCatalog(), 1 << 30));
  LEARND_CHECK(DecodeModel(Encode(trained), StandardCatalog()).ok());
  Model& model = *trained.model;
  Table rows = ExampleRows(3);
  std::vector<NamedColumn> columns(rows.columns().begin(), rows.columns().end());
  for (const Field& input : model.signature().inputs) {
    if (std::ranges::contains(columns, input.name, &NamedColumn::name)) continue;
    if (columns.size() > 100 || input.width > 1000) return absl::OkStatus();
    columns.emplace_back(input.name, Column::Missing(input.type, 3, input.width));
  }
  rows = Table(std::move(columns));
  PredictContext context = {.explain = true, .for_scoring = true};
  if (const auto outputs = model.Predict(rows, context); outputs.ok()) SerializeTable(*outputs);
  if (OnlineModel* online = model.online()) {
    if (const auto features = online->Extract(rows); features.ok()) {
      online->Update(*features).IgnoreError();
    }
  }
  LEARND_CHECK(model.Describe().is_object() && !Encode(trained).empty());
  return absl::OkStatus();
}

// The bytes lack their checksum, which no mutation would get right.
absl::Status ReadState(const std::string& bytes) {
  const uint64_t checksum = StableHash(bytes);
  return ReadModel(bytes + std::string(reinterpret_cast<const char*>(&checksum), sizeof(checksum)));
}

Examples States() {
  Examples examples;
  for (const char* text :
       {"logistic", "naive_bayes", "tree", "boosted_trees(trees=2)", "knn", "svm", "mlp(layers=2)",
        "voting(tree, logistic)", "pipeline(pca, logistic)", "kmeans(k=2)", "bayes_net"}) {
    const Recipe recipe = *StandardCatalog().Resolve(*ExpandRecipe({text}));
    FitContext context;
    auto fit = (*StandardCatalog().Create(recipe))->Fit({ExampleRows(40), TargetY()}, context);
    std::string& state = examples.emplace_back(Encode({recipe, std::move(fit->model)}));
    state.resize(state.size() - sizeof(uint64_t));
  }
  return examples;
}

absl::Status ReadRecipe(const std::string& bytes) {
  ASSIGN_OR_RETURN(const Recipe recipe, ExpandRecipe({bytes}));
  return StandardCatalog().Create(recipe).status();
}

Examples Recipes() {
  return {"stacking(folds=3, # why\n mlp(layers=2,3), svm(class_weights=\"a:2,b:1\"))",
          R"(tune(space="svm.c=0.1..9; 1.k=1|3", threshold=costs:1:5, pipeline(select, svm)))"};
}

absl::Status ReadMessage(const std::string& bytes) {
  static MailHasher hasher(MailHasher::kFewestBits);
  const MailFeatures features = hasher.Hash(ReadMail(SplitMessage(bytes)));
  LEARND_CHECK(MailFeatures::Unpack(features.Pack(), MailHasher::kFewestBits).has_value());
  MailFeatures::Unpack(bytes, MailHasher::kFewestBits);
  return absl::OkStatus();
}

Examples Mail() {
  return {
      "From: a@example.org\nSubject: =?iso-8859-1?Q?caf=E9?= =?utf-8?B?w6k=?=\n"
      "Content-Type: multipart/alternative; boundary=\"b\"\n\n--b\n"
      "Content-Type: text/html; charset=koi8-r\nContent-Transfer-Encoding: quoted-printable\n\n"
      "<a href=3D\"x\">&eacute;&#65;</a><!-- c --><style>p</style>\n--b\n"
      "Content-Type: message/rfc822\n\nSubject: inner\nContent-Transfer-Encoding: base64\n\n"
      "aGVsbG8=\n--b--\n"};
}

absl::Status ReadSpamd(const std::string& bytes) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(bytes, absl::MaxSplits("\r\n\r\n", 1));
  const std::vector<absl::string_view> lines = absl::StrSplit(parts.first, "\r\n");
  ASSIGN_OR_RETURN(SpamdRequest request, ParseSpamdVerb(lines[0]));
  for (const absl::string_view line : std::span(lines).subspan(1)) {
    RETURN_IF_ERROR(ParseSpamdHeader(line, request));
  }
  if (!request.compressed) return absl::OkStatus();
  return Inflate(parts.second, [](size_t) { return absl::OkStatus(); }).status();
}

Examples SpamdRequests() {
  std::string packed(100, '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>("Subject: hi\n\nhello"), 18);
  return {"CHECK SPAMC/1.5\r\nCompress: zlib\r\nUser: u\r\n\r\n" + packed.substr(0, size),
          "TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nContent-length: 2\r\n\r\nhi"};
}

// A NUL parts the JSON from the binary data.
absl::Status ReadRest(const std::string& bytes) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(bytes, absl::MaxSplits('\0', 1));
  ASSIGN_OR_RETURN(const auto request, DecodeInferJson(parts.first, parts.second));
  absl::StatusOr<Table> table;
  for (const Schema& inputs : {Schema{{"a", ColumnType::kNumber}, {"t", ColumnType::kCategory}},
                               Schema{{"s", ColumnType::kSparse}},
                               Schema{{"a", ColumnType::kNumber}, {"v", ColumnType::kVector, 2}}}) {
    if (!table.ok()) table = DecodeTensors(request, inputs);
  }
  RETURN_IF_ERROR(table.status());
  inference::ModelInferResponse response;
  RETURN_IF_ERROR(EncodeTensors(ExampleRows(2), request, response));
  std::string binary;
  EncodeInferJson(request, response, binary);
  return ParseTable(SerializeTable(*table)).status();
}

Examples RestRequests() {
  return {
      R"({"id": "1", "inputs": [{"name": "a", "datatype": "FP16", "shape": [2], "parameters":)"
      R"( {"binary_data_size": 4}}, {"name": "t", "datatype": "BYTES", "shape": [2, 1],)"
      R"( "data": [["x"], [null]]}], "outputs": [{"name": "y"}]})"
      "\0abcd"s,
      R"({"inputs": [{"name": "input", "datatype": "INT32", "shape": [1, 3], "data": [1,2,3]}]})",
      R"({"inputs": [{"name": "s", "datatype": "FP64", "shape": [1, 2], "data": [0, 2.5]}]})"};
}

}  // namespace

const std::vector<Parser>& AllParsers() {
  static const std::vector<Parser> parsers = {
      {"files", ReadFileOfRows, Files},
      {"wire", ReadWire, Messages},
      {"rows", ReadNamedRows, NamedRowRequests},
      {"state", ReadState, States},
      {"imports", ReadModel, [] { return Examples{kXgboost, kLightGbm}; }},
      {"recipes", ReadRecipe, Recipes},
      {"mail", ReadMessage, Mail},
      {"spamd", ReadSpamd, SpamdRequests},
      {"rest", ReadRest, RestRequests}};
  return parsers;
}

}  // namespace learnd
