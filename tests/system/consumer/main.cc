// Usage: consumer ADDRESS FILE. Trains on the column "side" and prints the first row's prediction.

#include <iostream>

#include "client/client.h"
#include "client/files/table_reader.h"
#include "core/data/status.h"

namespace {

absl::Status TrainAndPredict(const std::string& address, const std::string& path) {
  ASSIGN_OR_RETURN(const auto client, learnd::client::Client::Connect(address, {}));
  ASSIGN_OR_RETURN(const auto rows, learnd::client::ReadTable(path));
  RETURN_IF_ERROR(client.Train("m", rows, {.columns = {.roles = {{"target", "side"}}}}).status());
  ASSIGN_OR_RETURN(const auto reply, client.Predict("m", rows));
  std::cout << reply.table.Find("prediction")->text(0) << "\n";
  return absl::OkStatus();
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  const absl::Status status = TrainAndPredict(words[1], words[2]);
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
