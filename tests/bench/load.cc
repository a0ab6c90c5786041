// Load for the benchmarks. Each command but the first prints one JSON object and stops by itself.
//
//   bench_load empty-server
//   bench_load predict ADDRESS MODEL FORM SECONDS CALLS_AT_ONCE [TOKEN]
//   bench_load train ADDRESS MODEL DATASET LEARNER [PARAMETER VALUE]...
//   bench_load stream ADDRESS MODEL FLOAT_FILE BATCH_ROWS [SECONDS]
//   bench_load lag ADDRESS MODEL FLOAT_FILE BATCH_ROWS SECONDS ROWS_PER_SECOND OTHER_ADDRESS
//
// A row has the 30 numbers x0 to x29, or the vector x. FORM is vector, columns or rows; or for Open
// Inference, tensor or tensors. FLOAT_FILE holds 32-bit floats, column
// after column, with the labels y last. With SECONDS, the file is sent over and over.

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "client/client.h"
#include "core/data/status.h"
#include "inference/open_inference.pb.h"
#include "learnd/v1/service.grpc.pb.h"
#include "server/runtime/clock.h"

namespace learnd {
namespace {

constexpr int kFeatures = 30;

class EmptyService final : public v1::Learnd::WithCallbackMethod_Predict<v1::Learnd::Service> {
  grpc::ServerUnaryReactor* Predict(grpc::CallbackServerContext* context, const v1::PredictRequest*,
                                    v1::PredictResponse*) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

absl::Status ServeEmpty() {
  EmptyService service;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&service)
                          .BuildAndStart();
  std::cerr << "ready grpc=127.0.0.1:" << port << std::endl;
  server->Wait();
  return absl::OkStatus();
}

float Cell(int column) { return 0.1F * static_cast<float>(column % 7); }

std::string OneRowTensors(const std::string& model, bool named) {
  inference::ModelInferRequest request;
  request.set_model_name(model);
  for (int i = 0; i < kFeatures; ++i) {
    if (named || i == 0) {
      auto& tensor = *request.add_inputs();
      tensor.set_name(named ? absl::StrCat("x", i) : "input");
      tensor.set_datatype("FP32");
      tensor.add_shape(1);
      if (!named) tensor.add_shape(kFeatures);
      request.add_raw_input_contents();
    }
    const float value = Cell(i);
    request.mutable_raw_input_contents(named ? i : 0)
        ->append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  return request.SerializeAsString();
}

std::string OneRowTable(const std::string& model, const std::string& form) {
  v1::PredictRequest request;
  request.set_model(model);
  v1::Table& table = *request.mutable_table();
  if (form == "rows") table.add_rows();
  if (form == "vector") table.add_columns()->set_name("x");
  for (int i = 0; i < kFeatures; ++i) {
    const std::string name = absl::StrCat("x", i);
    const float value = Cell(i);
    if (form == "rows") {
      (*table.mutable_rows(0)->mutable_fields())[name].set_number_value(value);
    } else if (form == "vector") {
      v1::Vectors& vectors = *table.mutable_columns(0)->mutable_vectors();
      vectors.set_width(kFeatures);
      vectors.mutable_values()->add_floats(value);
    } else {
      v1::Column& column = *table.add_columns();
      column.set_name(name);
      column.mutable_numbers()->add_floats(value);
    }
  }
  return request.SerializeAsString();
}

// The client neither builds nor parses messages, so that the server's work is all that differs.
absl::Status Predict(const std::string& address, const std::string& model, const std::string& form,
                     double seconds, int calls_at_once, const std::string& token) {
  const bool open_inference = form.starts_with("tensor");
  const grpc::Slice bytes(open_inference ? OneRowTensors(model, form == "tensors")
                                         : OneRowTable(model, form));
  const grpc::ByteBuffer request(&bytes, 1);
  const std::string header = "Bearer " + token;
  struct Call {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
    Stopwatch stopwatch;
  };
  grpc::GenericStub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::CompletionQueue queue;
  const std::string method =
      open_inference ? "/inference.GRPCInferenceService/ModelInfer" : "/learnd.v1.Learnd/Predict";
  const auto start = [&] {
    auto* call = new Call;
    if (!token.empty()) call->context.AddMetadata("authorization", header);
    const auto reader = stub.PrepareUnaryCall(&call->context, method, request, &queue);
    reader->StartCall();
    reader->Finish(&call->reply, &call->status, call);
  };
  constexpr double kWarmUpSeconds = 0.2;
  const Stopwatch stopwatch;
  std::vector<double> latencies;
  for (int i = 0; i < calls_at_once; ++i) start();
  for (int open = calls_at_once; open > 0;) {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    if (!call->status.ok()) return absl::UnknownError(call->status.error_message());
    const double now = stopwatch.Seconds();
    if (now > kWarmUpSeconds) latencies.push_back(call->stopwatch.Seconds());
    if (now < kWarmUpSeconds + seconds) {
      start();
    } else {
      --open;
    }
  }
  std::ranges::sort(latencies);
  absl::PrintF("{\"calls_per_second\": %f, \"p99_microseconds\": %f}\n", latencies.size() / seconds,
               1e6 * latencies[latencies.size() * 99 / 100]);
  return absl::OkStatus();
}

Table ReadFloatFile(const std::string& path) {
  BufferWriter<float> floats(std::filesystem::file_size(path) / sizeof(float));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(floats.data()),
            static_cast<std::streamsize>(floats.size() * sizeof(float)));
  const Buffer<float> all = std::move(floats).Finish();
  const size_t rows = all.size() / (kFeatures + 1);
  std::vector<NamedColumn> columns;
  for (int i = 0; i <= kFeatures; ++i) {
    columns.push_back({i < kFeatures ? absl::StrCat("x", i) : "y",
                       Column::Numbers(all.Slice(i * rows, (i + 1) * rows))});
  }
  return Table(std::move(columns));
}

absl::Status Stream(const std::string& address, const std::string& model, const Table& table,
                    size_t batch_rows, double seconds) {
  const Stopwatch stopwatch;
  size_t rows = 0;
  double log_loss = 0;
  const auto count = [&](const client::Acknowledgement& acknowledgement) {
    rows += acknowledgement.applied;
    log_loss = acknowledgement.metrics.values.at("log_loss");
    return absl::OkStatus();
  };
  client::UpdateOptions options{.producer = address,
                                .columns = {.roles = {{kTargetRole, "y"}}},
                                .sample = table.Slice(0, client::kSampleRows)};
  options.window = std::clamp<size_t>(65536 / batch_rows, options.window, 512);
  ASSIGN_OR_RETURN(const auto stream, client::Client(address).StreamUpdate(model, options, count));
  do {
    for (size_t begin = 0; begin < table.rows() && (seconds == 0 || stopwatch.Seconds() < seconds);
         begin += batch_rows) {
      RETURN_IF_ERROR(
          stream->Send(table.Slice(begin, std::min(begin + batch_rows, table.rows())), ""));
    }
  } while (stopwatch.Seconds() < seconds);
  RETURN_IF_ERROR(stream->Finish());
  absl::PrintF("{\"rows_per_second\": %f, \"log_loss\": %f}\n", rows / stopwatch.Seconds(),
               log_loss);
  return absl::OkStatus();
}

// Streams at a steady rate, and times how long after each acknowledgement a plain Predict on
// another replica first reflects it. That replica is asked every millisecond.
absl::Status Lag(const std::vector<std::string>& words) {
  using Sighting = std::pair<uint64_t, double>;  // A position, and when.
  const std::string& model = words[2];
  const Table table = ReadFloatFile(words[3]);
  const size_t batch_rows = std::stoul(words[4]);
  const double rate = std::stod(words[6]);
  const auto rows = static_cast<size_t>(std::stod(words[5]) * rate);
  const Table row = table.Slice(0, 1);
  const client::Client other(words[7]);
  ASSIGN_OR_RETURN(const client::Prediction first, other.Predict(model, row));
  const Stopwatch stopwatch;
  std::vector<Sighting> acknowledged;
  std::vector<Sighting> seen;
  const auto note = [&](const client::Acknowledgement& acknowledgement) {
    acknowledged.emplace_back(acknowledgement.position, stopwatch.Seconds());
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const auto stream, client::Client(words[1]).StreamUpdate(
                                          model, {.producer = "lag", .window = 256}, note));
  std::jthread watcher([&](const std::stop_token& stop) {
    while (!stop.stop_requested() &&
           (seen.empty() || seen.back().first < first.state.position + rows)) {
      const auto prediction = other.Predict(model, row);
      if (!prediction.ok()) return;
      seen.emplace_back(prediction->state.position, stopwatch.Seconds());
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  for (size_t sent = 0; sent < rows; sent += batch_rows) {
    std::this_thread::sleep_for(std::chrono::duration<double>(sent / rate - stopwatch.Seconds()));
    const size_t begin = sent % (table.rows() - batch_rows);
    RETURN_IF_ERROR(stream->Send(table.Slice(begin, begin + batch_rows), ""));
  }
  RETURN_IF_ERROR(stream->Finish());
  watcher.join();
  std::vector<double> lags;
  for (const auto& [position, when] : acknowledged) {
    const auto sighting = std::ranges::lower_bound(seen, position, {}, &Sighting::first);
    if (sighting == seen.end()) return absl::UnknownError("the other replica failed");
    lags.push_back(1000 * (sighting->second - when));
  }
  std::ranges::sort(lags);
  absl::PrintF("{\"rows_per_second\": %f, \"median_ms\": %f, \"p99_ms\": %f, \"most_ms\": %f}\n",
               rows / acknowledged.back().second, lags[lags.size() / 2],
               lags[lags.size() * 99 / 100], lags.back());
  return absl::OkStatus();
}

// Times the call alone, as the peers' fits are timed without Python's start-up.
absl::Status Train(const std::vector<std::string>& words) {
  client::TrainOptions options{{words[4]}};
  for (size_t i = 5; i + 1 < words.size(); i += 2)
    options.recipe.parameters[words[i]] = words[i + 1];
  const client::Client client(words[1]);
  RETURN_IF_ERROR(client.GetStatus().status());
  const Stopwatch stopwatch;
  RETURN_IF_ERROR(client.Train(words[2], client::StoredDataset{words[3]}, options).status());
  absl::PrintF("{\"seconds\": %f}\n", stopwatch.Seconds());
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "empty-server") return ServeEmpty();
  if (words.size() >= 6 && words[0] == "predict") {
    return Predict(words[1], words[2], words[3], std::stod(words[4]), std::stoi(words[5]),
                   words.size() > 6 ? words[6] : "");
  }
  if (words.size() == 8 && words[0] == "lag") return Lag(words);
  if (words.size() >= 5 && words[0] == "train") return Train(words);
  if (words.size() >= 5 && words[0] == "stream") {
    return Stream(words[1], words[2], ReadFloatFile(words[3]), std::stoul(words[4]),
                  words.size() > 5 ? std::stod(words[5]) : 0);
  }
  return Invalid("the commands are at the top of tests/bench/load.cc");
}

}  // namespace
}  // namespace learnd

int main(int argc, char** argv) {
  // As in learnd, so that the empty handler is not slowed by it.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const absl::Status status = learnd::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
