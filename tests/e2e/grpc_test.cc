// The API as any gRPC client sees it, with gRPC's default settings and no help from the library.

#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "learnd/v1/service.grpc.pb.h"
#include "proto/table_codec.h"
#include "tests/support/served.h"

namespace learnd {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

absl::Status ToStatus(const grpc::Status& status) {
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

template <class Message>
Message FromJson(const std::string& json) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message).ok()) << json;
  return message;
}

class Grpc : public ServedTest {
 protected:
  explicit Grpc(std::vector<std::string> flags = {}) : ServedTest(std::move(flags)) {}

  absl::StatusOr<v1::PredictResponse> Predict(const v1::PredictRequest& request) {
    grpc::ClientContext context;
    v1::PredictResponse reply;
    RETURN_IF_ERROR(ToStatus(stub_->Predict(&context, request, &reply)));
    return reply;
  }
  absl::StatusOr<v1::PredictResponse> Predict(const std::string& json) {
    return Predict(FromJson<v1::PredictRequest>(json));
  }

  absl::StatusOr<v1::Job> TrainJob(const std::string& json) {
    grpc::ClientContext context;
    const auto jobs = stub_->Train(&context, FromJson<v1::TrainRequest>(json));
    v1::Job job;
    while (jobs->Read(&job)) {
    }
    RETURN_IF_ERROR(ToStatus(jobs->Finish()));
    return job;
  }

  // Sends every message without waiting, and collects the replies.
  absl::Status Update(const std::vector<v1::StreamUpdateRequest>& requests) {
    grpc::ClientContext context;
    const auto stream = stub_->StreamUpdate(&context);
    for (const v1::StreamUpdateRequest& request : requests) stream->Write(request);
    stream->WritesDone();
    replies_.clear();
    for (v1::StreamUpdateResponse reply; stream->Read(&reply);) replies_.push_back(reply);
    return ToStatus(stream->Finish());
  }

  static v1::StreamUpdateRequest Open(const std::string& more = "") {
    auto request = FromJson<v1::StreamUpdateRequest>(
        R"({"open": {"model": "m", "producer": "p", "columns": {"roles": {"target": "y"}})" + more +
        "}}");
    EncodeColumns(ExampleRows(50), *request.mutable_open()->mutable_sample());
    return request;
  }

  static v1::StreamUpdateRequest Batch(uint64_t sequence, uint64_t seed) {
    v1::StreamUpdateRequest request;
    request.mutable_batch()->set_sequence(sequence);
    EncodeColumns(ExampleRows(10, seed), *request.mutable_batch()->mutable_table());
    return request;
  }

  // A call with one message each way, as bytes.
  absl::StatusOr<std::string> CallRaw(const std::string& method, const std::string& bytes) {
    grpc::ClientContext context;
    const grpc::Slice slice(bytes);
    const grpc::ByteBuffer request(&slice, 1);
    grpc::ByteBuffer reply;
    std::promise<grpc::Status> done;
    grpc::GenericStub(channel_).UnaryCall(
        &context, method, {}, &request, &reply,
        [&](const grpc::Status& status) { done.set_value(status); });
    RETURN_IF_ERROR(ToStatus(done.get_future().get()));
    grpc::Slice whole;
    RETURN_IF_ERROR(ToStatus(reply.DumpToSingleSlice(&whole)));
    return std::string(whole.begin(), whole.end());
  }

  std::shared_ptr<grpc::Channel> channel_ =
      grpc::CreateChannel(server_.address(), grpc::InsecureChannelCredentials());
  std::unique_ptr<v1::Learnd::Stub> stub_ = v1::Learnd::NewStub(channel_);
  std::vector<v1::StreamUpdateResponse> replies_;
};

// A length-delimited field of a message that this program has no generated code for.
std::string StringField(int number, const std::string& text) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(text.size())} + text;
}

TEST_F(Grpc, NamedValuesTrainAndPredictWithLabelsBesideProbabilities) {
  const v1::Job job = Must(
      TrainJob(R"({"model": "m", "columns": {"roles": {"target": "y"}}, "data": {"table": {"rows": [
      {"x": 1, "y": 10}, {"x": 9, "y": 2}, {"x": 2, "y": 10}, {"x": 8, "y": 2}]}}})"));
  EXPECT_EQ(job.learner(), "auto");
  const v1::PredictResponse reply =
      Must(Predict(R"({"model": "m", "table": {"rows": [{"x": 9, "z": "unused"}]}})"));
  EXPECT_EQ(reply.state().version(), 1);
  const auto& row = reply.table().rows(0).fields();
  EXPECT_EQ(row.at("prediction").string_value(), "2");
  EXPECT_GT(row.at("probabilities").struct_value().fields().at("2").number_value(), 0.5);
}

TEST_F(Grpc, ARetryCountsOnceAndAReconnectingProducerIsToldWhereToResume) {
  Must(Update({Open(), Batch(1, 1), Batch(2, 2)}));
  const std::string learned = Exported("m");
  Must(Update({Open(), Batch(1, 1), Batch(2, 2)}));
  EXPECT_EQ(replies_.at(0).opened().next_sequence(), 3);
  EXPECT_EQ(replies_.at(1).acknowledgement().duplicates(), 10);
  EXPECT_EQ(replies_.at(1).acknowledgement().applied(), 0);
  EXPECT_EQ(replies_.at(1).acknowledgement().position(), 10);
  EXPECT_TRUE(Exported("m") == learned);
}

TEST_F(Grpc, NothingBehindAFailedBatchIsLearned) {
  EXPECT_TRUE(Fails(Update({Open(), Batch(1, 1), Batch(3, 3), Batch(2, 2)}),
                    StatusCode::kOutOfRange, "its next is 2"));
  EXPECT_EQ(replies_.size(), 2);
  EXPECT_TRUE(
      Fails(Update({Open(), Batch(1, 9), Batch(2, 2)}), StatusCode::kAlreadyExists, "other rows"));
  EXPECT_EQ(Position("m"), 10);
}

TEST_F(Grpc, ARefusedRowIsReportedAndTheRestAreLearned) {
  Must(Update(
      {Open(), FromJson<v1::StreamUpdateRequest>(R"({"batch": {"sequence": 1, "table": {"rows": [
      {"a": 1, "b": 2, "colour": "red", "y": "yes"}, {"a": 1}, {"a": null, "y": "no"}]}}})")}));
  const auto& acknowledgement = replies_.at(1).acknowledgement();
  EXPECT_EQ(acknowledgement.applied(), 2);
  EXPECT_EQ(acknowledgement.refusals().at(0).row(), 1);
  EXPECT_EQ(acknowledgement.position(), 3);
  EXPECT_EQ(acknowledgement.metrics().rows(), 2);
}

TEST_F(Grpc, MinPositionReadsOwnUpdates) {
  Must(Update({Open(), Batch(1, 1)}));
  const std::string request =
      R"({"model": "m", "table": {"rows": [{"a": 1, "b": 1, "colour": "red"}]}, "min_position": )";
  EXPECT_EQ(Must(Predict(request + "10}")).state().position(), 10);
  EXPECT_TRUE(Fails(Predict(request + "11}"), StatusCode::kOutOfRange, "at position 10"));
}

TEST_F(Grpc, BadInputGetsTheRightCodeAndChangesNothing) {
  Must(Update({Open(), Batch(1, 1)}));
  const std::string before = Exported("m");
  const auto rows = [](const std::string& row) { return R"("table": {"rows": [)" + row + "]}"; };
  const std::string wrong_type = rows(R"({"a": "tall", "b": 1, "colour": "red", "y": "no"})");
  const std::string ragged =
      R"("table": {"columns": [{"name": "a", "numbers": {"floats": [1]}}, {"name": "b", "numbers": {"floats": [1, 2]}}]})";
  for (const auto& [table, words] : std::map<std::string, std::string>{
           {wrong_type, R"(model "m": row 1, column "a": "tall" is not a number)"},
           {ragged, R"(column "b" has 2 rows)"},
           {rows(R"({"a": 1, "colour": "red", "y": "no"})"), R"(model "m" needs column "b")"}}) {
    EXPECT_TRUE(IsInvalid(Predict(R"({"model": "m", )" + table + "}"), words));
    EXPECT_TRUE(IsInvalid(Update({Open(), FromJson<v1::StreamUpdateRequest>(
                                              R"({"batch": {"sequence": 2, )" + table + "}}")}),
                          words));
  }
  EXPECT_TRUE(Fails(Predict(R"({"model": "absent"})"), StatusCode::kNotFound, "\"absent\""));
  EXPECT_TRUE(Fails(Predict(R"({"model": "m@7"})"), StatusCode::kNotFound, "no version 7"));
  EXPECT_TRUE(IsInvalid(Predict(R"({"model": "../m"})"), "cannot name a model"));
  EXPECT_TRUE(IsInvalid(Update({Batch(2, 2)}), "`open`"));
  EXPECT_TRUE(Fails(Update({Open(R"(, "recipe": {"parameters": {"rule": "sgd"}})")}),
                    StatusCode::kFailedPrecondition, "its parameter \"rule\""));
  EXPECT_TRUE(IsInvalid(
      TrainJob(R"({"model": "n", "recipe": {"learner": "linear", "parameters": {"l3": "1"}}})"),
      "no parameter \"l3\""));
  EXPECT_TRUE(
      IsInvalid(TrainJob(R"({"model": "n", "columns": {"roles": {"target": "z"}}, "data": {)" +
                         wrong_type + "}}"),
                "needs column \"z\""));
  EXPECT_TRUE(Fails(TrainJob(R"({"model": "n", "data": {"dataset": "absent"}})"),
                    StatusCode::kNotFound, "data set \"absent\""));
  EXPECT_TRUE(IsInvalid(Import("n", before.substr(0, before.size() - 1)), "damaged"));
  for (const char* method :
       {"Predict", "GetModel", "StreamUpdate", "PutDataset", "Train", "ExportModel"}) {
    EXPECT_TRUE(IsInvalid(CallRaw(absl::StrCat("/learnd.v1.Learnd/", method), "\xff\xff"),
                          "not a valid learnd.v1."))
        << method;
  }
  EXPECT_TRUE(Fails(CallRaw("/learnd.v1.Learnd/Predict", std::string(65 << 20, 'x')),
                    StatusCode::kResourceExhausted, "67108864"));

  EXPECT_TRUE(Exported("m") == before);
  EXPECT_EQ(Must(Client().ListModels()).size(), 1);
}

TEST_F(Grpc, AnOversizedMessageEndsAStreamWithAnError) {
  v1::StreamUpdateRequest huge = Batch(2, 2);
  huge.mutable_batch()->set_cursor(std::string(65 << 20, 'x'));
  EXPECT_TRUE(
      Fails(Update({Open(), Batch(1, 1), huge}), StatusCode::kResourceExhausted, "67108864"));
  EXPECT_EQ(Position("m"), 10);
}

TEST_F(Grpc, AnUploadThatIsCutShortStoresNothing) {
  grpc::ClientContext context;
  v1::Dataset reply;
  const auto upload = stub_->PutDataset(&context, &reply);
  upload->Write(FromJson<v1::PutDatasetRequest>(R"({"name": "d", "chunk": {"rows": [{"x": 1}]}})"));
  upload->WritesDone();
  EXPECT_TRUE(IsInvalid(ToStatus(upload->Finish()), "`last`"));
  EXPECT_THAT(Must(Client().ListDatasets()), testing::IsEmpty());
}

TEST_F(Grpc, ADefaultClientTrainsOn200MegabytesAndExportsAModelOf50) {
  constexpr size_t kRows = 2000;
  constexpr size_t kWidth = 250;
  std::vector<float> values(kRows * kWidth);
  Random random(1);
  for (float& value : values) value = static_cast<float>(random.Uniform());
  const Table rows = ExampleRows(kRows);
  const Table chunk({{"v", Column::Vectors(Buffer<float>(values), kWidth)},

                     {"y", *rows.Find("y")}});
  v1::PutDatasetRequest request;
  request.set_name("large");
  EncodeColumns(chunk, *request.mutable_chunk());
  grpc::ClientContext upload_context;
  v1::Dataset dataset;
  const auto upload = stub_->PutDataset(&upload_context, &dataset);
  for (int i = 1; i <= 100; ++i) {
    request.set_last(i == 100);
    upload->Write(request);
  }
  Must(ToStatus(upload->Finish()));
  EXPECT_GT(dataset.bytes(), 200'000'000);
  EXPECT_EQ(
      Must(TrainJob(
               R"({"model": "m", "data": {"dataset": "large"}, "recipe": {"learner": "naive_bayes"},
      "columns": {"roles": {"target": "y"}}})"))
          .rows(),
      100 * kRows);

  constexpr size_t kWide = 1 << 20;
  const Table wide(
      {{"v", Column::Vectors(Buffer<uint8_t>(std::vector<uint8_t>(2 * kWide, 1)), kWide)},
       {"y", Column::Categories({0, 1}, {"a", "b"})}});
  Must(Train("wide", wide, {"naive_bayes"}));
  grpc::ClientContext export_context;
  const auto download =
      stub_->ExportModel(&export_context, FromJson<v1::ExportModelRequest>(R"({"model": "wide"})"));
  std::string bytes;
  for (v1::ExportModelResponse part; download->Read(&part);) bytes += part.chunk();
  Must(ToStatus(download->Finish()));
  EXPECT_GT(bytes.size(), 50'000'000);
  Must(Import("copy", bytes));
  EXPECT_TRUE(Exported("copy") == bytes);
}

TEST_F(Grpc, HealthAndReflectionAnswer) {
  const std::string serving = "\x08\x01";
  EXPECT_EQ(Must(CallRaw("/grpc.health.v1.Health/Check", "")), serving);
  EXPECT_EQ(Must(CallRaw("/grpc.health.v1.Health/Check", StringField(1, "learnd.v1.Learnd"))),
            serving);
  const std::string reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  constexpr int kFileContainingSymbol = 4;
  EXPECT_THAT(Must(CallRaw(reflection, StringField(kFileContainingSymbol, "learnd.v1.Learnd"))),
              HasSubstr("StreamUpdateRequest"));
  EXPECT_THAT(
      Must(CallRaw(reflection, StringField(kFileContainingSymbol, "grpc.health.v1.Health"))),
      HasSubstr("HealthCheckRequest"));
}

class SmallServer : public Grpc {
 protected:
  SmallServer() : Grpc({"--memory", "200MB"}) {}
};

// This server holds 10 MB of such uploads in memory, so the later ones move to the store part way.
TEST_F(SmallServer, AnUploadWithNoNameGivesOneResultOnceWhereverItWaits) {
  const Table rows = ExampleRows(150'000);
  std::vector<std::string> names;
  for (int i = 0; i < 5; ++i) names.push_back(Must(Client().PutDataset("", rows, TargetY())).name);
  Must(Train("expected", rows, {"logistic"}));
  for (const std::string& name : names) {
    Must(Client().Train("m", client::StoredDataset{name}, {{"logistic"}}));
    EXPECT_TRUE(Exported("m") == Exported("expected"));
    EXPECT_EQ(Must(Client().GetModel("m")).lineage->facts.at("data_digest"),
              Must(Client().GetModel("expected")).lineage->facts.at("data_digest"));
    EXPECT_TRUE(Fails(Client().Evaluate("m", client::StoredDataset{name}).status(),
                      StatusCode::kNotFound, "no data set"));
  }
}

TEST_F(SmallServer, ShedsAFloodOfLargeCallsAnswersSmallOnesAndRecovers) {
  Must(Train("slow", ExampleRows(1000), {"svm"}));
  v1::PredictRequest large;
  large.set_model("slow");
  EncodeColumns(ExampleRows(150'000), *large.mutable_table());
  std::atomic<bool> shed = false;
  InParallel(0, 8, [&](int /*caller*/) {
    while (!shed) {
      if (const absl::Status status = Predict(large).status(); !status.ok()) {
        EXPECT_TRUE(Fails(status, StatusCode::kResourceExhausted, "overloaded"));
        shed = true;
      }
      EXPECT_EQ(Client().Predict("slow", ExampleRows(100)).status(), absl::OkStatus());
    }
  });
  EXPECT_EQ(Predict(large).status(), absl::OkStatus());
}

}  // namespace
}  // namespace learnd
