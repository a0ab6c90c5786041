#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "learnd/v1/service.grpc.pb.h"

namespace learnd::client {

// The channel behind a Client. Internal to the library.
class Connection {
 public:
  explicit Connection(const std::string& address);

  v1::Learnd::Stub& stub() const { return *stub_; }
  // `status` as ours, with gRPC's account of a failed connection put in plain words.
  absl::Status Translate(const grpc::Status& status) const;

 private:
  std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<v1::Learnd::Stub> stub_;
};

}  // namespace learnd::client
