#pragma once

#include "client/client.h"
#include "tests/support/examples.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace learnd {

// A recipe that trains until it is stopped.
inline client::Recipe EndlessRecipe() {
  return {"logistic", {{"solver", "gd"}, {"learning_rate", "1e-9"}, {"max_iterations", "1e9"}}};
}

// A server of a test's own, used through the client library.
class Served {
 public:
  explicit Served(std::vector<std::string> flags = {}) : server_(std::move(flags)) {}

  // Follows the server across restarts.
  client::Client Client() const { return client::Client(server_.address()); }

  std::string Exported(const std::string& model) const {
    std::string bytes;
    Must(Client().ExportModel(model, [&](absl::string_view chunk) {
      bytes.append(chunk.data(), chunk.size());
      return absl::OkStatus();
    }));
    return bytes;
  }

  absl::StatusOr<client::ModelState> Import(
      const std::string& model, absl::string_view bytes,
      client::LivePolicy live = client::LivePolicy::kRefuse) const {
    const auto next = [&]() -> absl::StatusOr<std::string> {
      std::string chunk(bytes.substr(0, 1 << 20));
      bytes.remove_prefix(chunk.size());
      return chunk;
    };
    return Client().ImportModel(model, next, live);
  }

  absl::StatusOr<client::Job> Train(const std::string& model, const Table& rows,
                                    const client::Recipe& recipe = {},
                                    client::LivePolicy live = client::LivePolicy::kRefuse) const {
    return Client().Train(model, rows, {recipe, TargetY(), live});
  }

  // Sends what `producer` has not yet sent of `rows`.
  absl::Status Stream(const std::string& model, const Table& rows, size_t batch_rows,
                      const std::string& producer = "p",
                      const client::Client::AcknowledgementHandler& handler = nullptr,
                      const client::Recipe& recipe = {}) const {
    const Table sample = rows.Slice(0, std::min(rows.rows(), client::kSampleRows));
    ASSIGN_OR_RETURN(const auto stream,
                     Client().StreamUpdate(model, {producer, recipe, TargetY(), sample}, handler));
    for (size_t begin = stream->start().rows; begin < rows.rows(); begin += batch_rows) {
      RETURN_IF_ERROR(
          stream->Send(rows.Slice(begin, std::min(begin + batch_rows, rows.rows())), ""));
    }
    return stream->Finish();
  }

  uint64_t Position(const std::string& model) const {
    return Must(Client().GetModel(model)).state.position;
  }

  // Starts a job that never ends, and goes away once it reports progress.
  uint64_t StartEndlessJob() const {
    const auto until_progress = [](const client::Job& job) { return job.fraction == 0; };
    return Must(Client().Train("endless", ExampleRows(20'000), {EndlessRecipe(), TargetY()},
                               until_progress))
        .id;
  }

  void Restart(int signal) {
    server_.Stop(signal);
    server_.Start();
  }

  TestServer& server() { return server_; }

 protected:
  TestServer server_;
};

class ServedTest : public testing::Test, protected Served {
 protected:
  explicit ServedTest(std::vector<std::string> flags = {}) : Served(std::move(flags)) {}
};

}  // namespace learnd
