// Times Predict on one thread, and prints one JSON object.
//
//   bench_score MODEL_FILE FLOAT_FILE BATCH_ROWS [explain | ADDRESS MODEL]
//
// FLOAT_FILE holds the model's inputs as 32-bit floats, column after column. With an address, each
// batch is one call to that server, and otherwise the model runs in this process.

#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/strings/str_format.h"
#include "client/client.h"
#include "core/catalog.h"
#include "core/learners/trees/import.h"
#include "server/runtime/clock.h"

namespace learnd {
namespace {

std::string ReadFile(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

Table ReadInputs(const std::string& path, const Schema& inputs) {
  const std::string bytes = ReadFile(path);
  BufferWriter<float> floats(bytes.size() / sizeof(float));
  std::memcpy(floats.data(), bytes.data(), floats.size() * sizeof(float));
  const Buffer<float> all = std::move(floats).Finish();
  const size_t rows = all.size() / inputs.size();
  std::vector<NamedColumn> columns;
  for (size_t i = 0; i < inputs.size(); ++i) {
    columns.push_back({inputs[i].name, Column::Numbers(all.Slice(i * rows, (i + 1) * rows))});
  }
  return Table(std::move(columns));
}

absl::Status Run(const std::vector<std::string>& words) {
  if (words.size() < 3 || words.size() > 5) return Invalid("see the top of tests/bench/score.cc");
  ASSIGN_OR_RETURN(const TrainedModel trained,
                   ReadModelFile(ReadFile(words[0]), StandardCatalog(), SIZE_MAX));
  const Table table = ReadInputs(words[1], trained.model->signature().inputs);
  const size_t batch_rows = std::stoul(words[2]);
  std::optional<client::Client> client;
  if (words.size() == 5) client.emplace(words[3]);
  double least = INFINITY;
  for (int round = 0; round < 3; ++round) {
    const Stopwatch stopwatch;
    for (size_t begin = 0; begin < table.rows(); begin += batch_rows) {
      const Table batch = table.Slice(begin, std::min(begin + batch_rows, table.rows()));
      PredictContext context{.explain = words.back() == "explain"};
      RETURN_IF_ERROR(client ? client->Predict(words[4], batch).status()
                             : trained.model->Predict(batch, context).status());
    }
    least = std::min(least, stopwatch.Seconds());
  }
  absl::PrintF("{\"seconds\": %f}\n", least);
  return absl::OkStatus();
}

}  // namespace
}  // namespace learnd

int main(int argc, char** argv) {
  const absl::Status status = learnd::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
