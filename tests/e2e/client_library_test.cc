#include <atomic>
#include <csignal>

#include "client/client.h"
#include "tests/support/process.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd::client {
namespace {

const ColumnUse kTargetY = {.roles = {{kTargetRole, "y"}}};

// y = 2x + 1, with x spread over [0, 100).
Table Line(size_t rows) {
  std::vector<double> x;
  std::vector<double> y;
  for (size_t row = 0; row < rows; ++row) {
    x.push_back(static_cast<double>(row * 37 % 1000) / 10);
    y.push_back(2 * x.back() + 1);
  }
  return Table({{"x", NumberColumn(x)}, {"y", NumberColumn(y)}});
}

TEST(ClientLibrary, LargeTablesTravelInChunksAndLeaveNothingBehind) {
  const TestServer server;
  const Client client(server.address());
  const Table table = Line(400000);
  EXPECT_EQ(Must(client.Train("line", table, {.columns = kTargetY})).rows, table.rows());
  EXPECT_EQ(Must(client.Evaluate("line", table)).metrics.rows, table.rows());
  EXPECT_TRUE(Must(client.ListDatasets()).empty());

  const Prediction prediction = Must(client.Predict("line", table));
  EXPECT_EQ(prediction.state.version, 1);
  ASSERT_EQ(prediction.table.rows(), table.rows());
  for (size_t row = 0; row < table.rows(); row += 997) {
    ASSERT_NEAR(prediction.table.column(0).number(row), table.column(1).number(row), 1e-3);
  }
}

TEST(ClientLibrary, FailedSourceLeavesTheStoredDatasetAlone) {
  const TestServer server;
  const Client client(server.address());
  Must(client.PutDataset("d", Line(10)));
  int calls = 0;
  const TableSource failing = [&]() -> absl::StatusOr<std::optional<Table>> {
    if (++calls == 3) return Invalid("the source broke");
    return Line(5);
  };
  EXPECT_TRUE(IsInvalid(client.PutDataset("d", failing), "the source broke"));
  const Client::DatasetContent content = Must(client.GetDataset("d"));
  EXPECT_EQ(content.info.rows, 10);
  EXPECT_EQ(Must(content.rows())->rows(), 10);
  EXPECT_FALSE(Must(content.rows()).has_value());
}

TEST(ClientLibrary, UpdatesStayWithinTheWindowAndResume) {
  TestServer server;
  const UpdateOptions options = {
      .producer = "p", .columns = kTargetY, .sample = Line(2000), .window = 3};
  std::atomic<uint64_t> acknowledged = 0;
  const auto stream =
      Must(Client(server.address()).StreamUpdate("m", options, [&](const Acknowledgement& reply) {
        EXPECT_EQ(reply.sequence, ++acknowledged);
        return absl::OkStatus();
      }));
  for (uint64_t sent = 1; sent <= 50; ++sent) {
    Must(stream->Send(Line(10), absl::StrCat("after ", sent)));
    EXPECT_LE(sent - acknowledged, options.window);
  }
  Must(stream->Finish());
  EXPECT_EQ(acknowledged, 50);

  const auto resumed = Must(Client(server.address()).StreamUpdate("m", {.producer = "p"}, nullptr));
  EXPECT_EQ(resumed->start().next_sequence, 51);
  EXPECT_EQ(resumed->start().rows, 500);
  EXPECT_EQ(resumed->start().cursor, "after 50");
  server.Stop(SIGKILL);
  resumed->Send(Line(10), "").IgnoreError();
  EXPECT_TRUE(Fails(resumed->Finish(), absl::StatusCode::kUnavailable, server.address()));
}

TEST(ClientLibrary, HandlersErrorEndsTheStream) {
  const TestServer server;
  const Client client(server.address());
  Must(client.Train("line", Line(100), {.columns = kTargetY}));
  const auto stream =
      client.StreamPredict("line", {}, [](const Prediction&) { return Invalid("enough"); });
  EXPECT_TRUE(IsInvalid(stream->Send(Line(100000)), "enough"));
  EXPECT_TRUE(IsInvalid(stream->Finish(), "enough"));
}

}  // namespace
}  // namespace learnd::client
