#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1/reflection.pb.h"

namespace learnd {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

constexpr const char* kServices[] = {"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection",
                                     "inference.GRPCInferenceService", "learnd.v1.Learnd"};

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    Response& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto message;
  file.CopyTo(&message);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      message.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i)
    AddWithImports(*file.dependency(i), added, response);
}

Response Reflect(const Request& request) {
  Response response;
  *response.mutable_original_request() = request;
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (request.has_list_services()) {
    for (const char* name : kServices)
      response.mutable_list_services_response()->add_service()->set_name(name);
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, response);
  } else {
    response.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

class ReflectionCall final : public PipelinedCall {
 public:
  using PipelinedCall::PipelinedCall;

 private:
  bool IsQuick(const grpc::ByteBuffer&) override { return false; }

  void Handle(grpc::ByteBuffer& bytes) override {
    Request request;
    if (absl::Status parsed = Parse(bytes, request); !parsed.ok()) return Promise()(parsed);
    Promise()(Serialize(Reflect(request)));
  }
};

}  // namespace

void AddReflection(MethodTable& table) {
  const auto start = [](const CallEnvironment& call) {
    return (new ReflectionCall(call))->Start();
  };
  // The two versions have the same messages.
  table.Add("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Need::kAnyRight, start);
  table.Add("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Need::kAnyRight,
            start);
}

}  // namespace learnd
