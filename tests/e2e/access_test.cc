// Tokens and rights, for every RPC that the server's own descriptors list.

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/descriptor_database.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/empty.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "tests/support/served.h"

namespace learnd {
namespace {

namespace protobuf = google::protobuf;
using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct TokenFile {
  TokenFile() {
    for (const char* right : {"predict", "update", "train", "admin"}) Add(right, right, "*");
    Add("team", "admin", "exact,team-*");
  }

  Outcome Edit(std::vector<std::string> words) const {
    words.insert(words.begin(), {BuiltProgram("learnd"), "token", "--tokens", path});
    return Process(words).Wait();
  }
  void Add(const std::string& name, const std::string& rights, const std::string& models) {
    const Outcome made = Edit({"add", name, "--rights", rights, "--models", models});
    EXPECT_EQ(made.exit_code, 0) << made.err;
    tokens[name] = std::string(absl::StripSuffix(made.out, "\n"));
  }

  TemporaryFolder folder;
  std::string path = folder.Path("tokens");
  std::map<std::string, std::string> tokens;
};

// The first cell of the row of the manual's table that lists `method`; empty if none does.
std::string DocumentedRight(const std::string& method) {
  const std::string page = ReadFile(BuiltProgram("../../../docs/security.md"));
  for (const absl::string_view row : absl::StrSplit(page.substr(page.find("| Right |")), '\n')) {
    if (!absl::StartsWith(row, "|")) break;
    const std::vector<std::string> words =
        absl::StrSplit(row, absl::ByAnyChar("|`:, "), absl::SkipEmpty());
    if (std::ranges::contains(words, method)) return words[0];
  }
  return "";
}

// Sets each field that names a model or a data set.
void SetNames(protobuf::Message& message, const std::string& name) {
  for (const char* field_name : {"model", "model_name", "name", "open"}) {
    const auto* field = message.GetDescriptor()->FindFieldByName(field_name);
    if (field == nullptr) continue;
    if (field->message_type() == nullptr) {
      message.GetReflection()->SetString(&message, field, name);
    } else {
      SetNames(*message.GetReflection()->MutableMessage(&message, field), name);
    }
  }
}

class Rights : protected TokenFile, public ServedTest {
 protected:
  Rights() : ServedTest({"--tokens", path}) {}

  client::Client As(const std::string& name) const {
    return Must(client::Client::Connect(server_.address(), {.token = tokens.at(name)}));
  }

  // Sends one message, whatever the method's shape, and gives the first reply.
  template <class Reply = protobuf::Empty>
  absl::StatusOr<Reply> Call(const std::string& method, const std::string& header,
                             const protobuf::Message& request) const {
    grpc::ClientContext context;
    if (!header.empty()) context.AddMetadata("authorization", header);
    const std::unique_ptr<grpc::ClientReaderWriter<protobuf::Message, Reply>> stream(
        grpc::internal::ClientReaderWriterFactory<protobuf::Message, Reply>::Create(
            channel_.get(), {method.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
    stream->WriteLast(request, {});
    Reply reply;
    const bool answered = stream->Read(&reply);
    if (answered) context.TryCancel();
    const grpc::Status status = stream->Finish();
    if (answered || status.ok()) return reply;
    return absl::Status(static_cast<StatusCode>(status.error_code()), status.error_message());
  }

  absl::Status Call(const protobuf::MethodDescriptor& method, const std::string& header,
                    const std::string& name = "") {
    const std::unique_ptr<protobuf::Message> request(
        messages_.GetPrototype(method.input_type())->New());
    SetNames(*request, name);
    return Call("/" + method.service()->full_name() + "/" + method.name(), header, *request)
        .status();
  }

  std::string Header(const std::string& name) const { return "Bearer " + tokens.at(name); }

  std::vector<const protobuf::MethodDescriptor*> Methods() {
    const auto reflect = [&](const grpc::reflection::v1::ServerReflectionRequest& request) {
      return Must(Call<grpc::reflection::v1::ServerReflectionResponse>(
          "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Header("admin"), request));
    };
    grpc::reflection::v1::ServerReflectionRequest request;
    request.set_list_services("");
    const auto listing = reflect(request);
    std::vector<const protobuf::MethodDescriptor*> methods;
    for (const auto& service : listing.list_services_response().service()) {
      request.set_file_containing_symbol(service.name());
      const auto files = reflect(request);
      for (const std::string& bytes : files.file_descriptor_response().file_descriptor_proto()) {
        protobuf::FileDescriptorProto file;
        file.ParseFromString(bytes);
        if (added_.insert(file.name()).second) files_.Add(file);
      }
      const protobuf::ServiceDescriptor* found = pool_.FindServiceByName(service.name());
      for (int i = 0; i < found->method_count(); ++i) methods.push_back(found->method(i));
    }
    EXPECT_GT(methods.size(), 20);
    return methods;
  }

  void TrainAsAdmin(const std::string& model) const {
    Must(As("admin").Train(model, rows_, {.columns = TargetY()}));
  }

  const Table rows_ = ExampleRows(100);

 private:
  const std::shared_ptr<grpc::Channel> channel_ = [this] {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel(server_.address(), grpc::InsecureChannelCredentials(),
                                     arguments);
  }();
  std::set<std::string> added_;
  protobuf::SimpleDescriptorDatabase files_;
  protobuf::DescriptorPool pool_{&files_};
  protobuf::DynamicMessageFactory messages_;
};

TEST_F(Rights, EveryCallButHealthNeedsATokenWithTheRightThatTheManualGives) {
  const std::set<std::string> health = {"Check", "Watch", "ServerLive", "ServerReady"};
  for (const protobuf::MethodDescriptor* method : Methods()) {
    SCOPED_TRACE(method->full_name());
    if (health.contains(method->name())) {
      EXPECT_EQ(Call(*method, ""), absl::OkStatus());
      continue;
    }
    for (const std::string& header : {std::string(), std::string("Bearer "), tokens["admin"],
                                      Header("admin") + "x", "Basic " + tokens["admin"]}) {
      EXPECT_TRUE(Fails(Call(*method, header), StatusCode::kUnauthenticated, "token"));
    }
    const std::string needed = DocumentedRight(method->name());
    ASSERT_NE(needed, "") << "add the RPC to the table of rights in docs/security.md";
    for (const std::string right : {"predict", "update", "train", "admin"}) {
      const absl::Status status = Call(*method, Header(right));
      const bool allowed = right == needed || right == "admin" || needed == "any";
      EXPECT_EQ(absl::IsPermissionDenied(status), !allowed) << right << ": " << status;
      EXPECT_FALSE(absl::IsUnauthenticated(status) || absl::IsUnimplemented(status)) << status;
    }
  }
}

TEST_F(Rights, EveryCallRefusesANameBeyondTheTokensLimit) {
  // These name nothing, or filter what they give, which the next test checks.
  const std::set<std::string> nameless = {
      "Check",     "Watch",        "ServerLive", "ServerReady",  "ServerMetadata",
      "GetStatus", "ListLearners", "ListModels", "ListDatasets", "ServerReflectionInfo",
      "ListJobs",  "WatchJob",     "CancelJob"};
  TrainAsAdmin("other");
  for (const protobuf::MethodDescriptor* method : Methods()) {
    if (nameless.contains(method->name())) continue;
    SCOPED_TRACE(method->full_name());
    for (const char* name : {"other", "absent", "exactly", "team"})
      EXPECT_TRUE(
          Fails(Call(*method, Header("team"), name), StatusCode::kPermissionDenied, "team"));
    for (const char* name : {"exact", "team-a"})
      EXPECT_THAT(Call(*method, Header("team"), name).ToString(), Not(HasSubstr("is not for")));
  }
}

TEST_F(Rights, ALimitCoversListingsJobsAndData) {
  const client::Client team = As("team");
  TrainAsAdmin("other");
  // More than a page of them come before the team's own.
  for (int i = 0; i < 510; ++i)
    Must(As("admin").PutDataset(absl::StrCat("d", i), rows_.Slice(0, 1)));
  Must(team.PutDataset("team-data", rows_, TargetY()));
  const uint64_t own = Must(team.Train("team-a", client::StoredDataset{"team-data"}, {})).id;
  Must(team.Evaluate("team-a@1", ExampleRows(100'000)));  // Through a temporary upload.

  EXPECT_THAT(Must(team.ListModels()),
              ElementsAre(testing::Field(&client::ModelSummary::name, "team-a")));
  EXPECT_THAT(Must(team.ListDatasets()),
              ElementsAre(testing::Field(&client::DatasetInfo::name, "team-data")));
  EXPECT_THAT(Must(team.ListJobs()), ElementsAre(testing::Field(&client::Job::id, own)));
  Must(team.WatchJob(own));
  const uint64_t foreign = Must(As("admin").ListJobs()).back().id;
  const auto denied = [](const auto& result) {
    return Fails(result, StatusCode::kPermissionDenied, "is not for");
  };
  EXPECT_TRUE(denied(team.WatchJob(foreign)));
  EXPECT_TRUE(denied(team.CancelJob(foreign)));
  EXPECT_TRUE(denied(team.Train("team-b", client::StoredDataset{"d1"}, {})));
  EXPECT_TRUE(denied(team.Evaluate("team-a", client::StoredDataset{"d1"})));
  EXPECT_TRUE(denied(team.Predict("other@1", rows_)));
  EXPECT_TRUE(denied(team.Analyze("profile", client::StoredDataset{"d1"}, {})));
  EXPECT_TRUE(denied(team.ChainModels("team-c", {{"other", "x"}, {"team-a"}})));

  // An analysis that names no model is its token's own.
  const uint64_t profile = Must(team.Analyze("profile", rows_, {})).id;
  EXPECT_THAT(Must(team.WatchJob(profile)).findings, HasSubstr("columns"));
  EXPECT_TRUE(Fails(team.WatchJob(Must(As("admin").Analyze("profile", rows_, {})).id),
                    StatusCode::kPermissionDenied, "another token's"));
  EXPECT_EQ(Must(team.ListJobs()).size(), 2);
}

TEST_F(Rights, TokensComeAndGoWithoutARestartAndARevokedStreamEnds) {
  const auto open = [&](const std::string& name) {
    return Must(As(name).StreamUpdate("m", {name, {}, TargetY(), rows_}, nullptr));
  };
  const auto revoked = open("update");
  const auto kept = open("admin");
  ASSERT_EQ(Edit({"revoke", "update"}).exit_code, 0);
  Add("new", "predict", "*");
  while (!As("new").GetStatus().ok()) std::this_thread::sleep_for(std::chrono::milliseconds(20));

  EXPECT_TRUE(Fails(As("update").GetStatus(), StatusCode::kUnauthenticated, "revoked"));
  revoked->Send(rows_, "").IgnoreError();
  EXPECT_TRUE(Fails(revoked->Finish(), StatusCode::kUnauthenticated, "revoked"));
  Must(kept->Send(rows_, ""));
  Must(kept->Finish());
  EXPECT_EQ(Must(As("new").GetModel("m")).state.position, rows_.rows());
}

TEST_F(Rights, TheHistoryNamesTheTokenThatMadeEachChange) {
  Must(As("train").Train("m", rows_, {{"online_linear"}, TargetY()}));
  Must(As("admin").SetAlias("m", "stable"));
  const auto stream = Must(As("update").StreamUpdate("m", {"p"}, nullptr));
  Must(stream->Send(rows_, ""));
  Must(stream->Finish());
  const client::History history = Must(As("admin").GetHistory("m"));
  std::vector<std::string> actors;
  for (const client::History::Event& event : history.events) actors.push_back(event.actor);
  EXPECT_THAT(actors, ElementsAre("train", "admin", "update"));
  EXPECT_EQ(history.producers.at(0).actor, "update");
}

TEST_F(Rights, ANameIsNeverAPath) {
  for (const char* name : {"../m", "/m", "a/b", "..", ".m"})
    EXPECT_TRUE(IsInvalid(As("admin").Train(name, rows_, {.columns = TargetY()}), "cannot name"));
}

TEST(TokenFiles, BadLinesAreNamedButNotQuoted) {
  const TokenFile file;
  const std::string good = ReadFile(file.path);
  EXPECT_THAT(good, Not(HasSubstr(file.tokens.at("admin"))));
  const std::string digest = " sha256:" + std::string(64, 'a');
  for (const std::string& line :
       {std::string("SECRET"), std::string("n SECRET admin"), "n" + digest + " SECRET",
        "n" + digest + " predict SECRET*x", "n" + digest + " predict a, SECRET",
        "admin" + digest + " admin"}) {
    file.folder.Write("tokens", good + line);
    const Outcome outcome = file.Edit({"add", "more", "--rights", "predict"});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.err,
                testing::AllOf(HasSubstr("tokens line 6: "), Not(HasSubstr("SECRET"))));
  }
  file.folder.Write("tokens", good);
  EXPECT_THAT(file.Edit({"add", "admin", "--rights", "admin"}).err, HasSubstr("has a token"));
  // An unset variable in a script must not lift the limit.
  EXPECT_EQ(file.Edit({"add", "more", "--rights", "admin", "--models", ""}).exit_code, 1);
  EXPECT_THAT(file.Edit({"revoke", "absent"}).err, HasSubstr("has no token"));
  EXPECT_EQ(ReadFile(file.path), good);
}

}  // namespace
}  // namespace learnd
