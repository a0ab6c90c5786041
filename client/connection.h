#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "client/client.h"
#include "learnd/v1/service.grpc.pb.h"

namespace learnd::client {

// ConnectOptions, with the content of the files.
struct Credentials {
  std::string token;
  std::string ca;
  std::string certificate;
  std::string key;
  std::string server_name;
  std::optional<bool> tls;

  bool UseTls(const std::string& address) const;
};

absl::StatusOr<Credentials> ReadCredentials(const ConnectOptions& options);

// The channel behind a Client. Internal to the library.
class Connection {
 public:
  Connection(const std::string& address, const Credentials& credentials);

  v1::Learnd::Stub& stub() const { return *stub_; }
  // `status` as ours, with gRPC's account of a failed connection put in plain words.
  absl::Status Translate(const grpc::Status& status) const;

 private:
  std::string ExplainFailureToConnect(const std::string& account) const;

  std::string address_;
  bool tls_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<v1::Learnd::Stub> stub_;
};

}  // namespace learnd::client
