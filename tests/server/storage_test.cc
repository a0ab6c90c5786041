#include <future>

#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"
#include "server/storage/model_records.h"
#include "server/storage/sweeper.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using absl::StatusCode;

class Storage : public testing::Test {
 protected:
  Storage() {
    head_ = Write([](Sql& sql) { return AddHead(sql, Must(FindOrAddModel(sql, "m")), {}); });
    Snapshot(0);
  }

  absl::StatusOr<std::unique_ptr<Database>> Open() {
    return Database::Open(folder_.Path("store"), [](double) {});
  }

  template <class Change>
  std::invoke_result_t<Change, Sql&> Write(const Change& change) {
    return Must(database_->WriteValue(change));
  }

  int64_t Execute(const char* statement) {
    return Write([&](Sql& sql) { return sql.Integer(statement).value_or(-1); });
  }

  absl::StatusOr<Appended> Append(const std::string& producer, uint64_t sequence,
                                  const std::string& features) {
    const LogBatch batch{producer, sequence, "at " + features, 10, features, Checksum(features)};
    return database_->WriteValue([&](Sql& sql) { return AppendToLog(sql, head_, batch); });
  }

  void Snapshot(uint64_t position, uint64_t min_log_bytes = 0) {
    const auto blob = Must(BlobWriter::Of(*database_, "s"));
    Must(database_->Write([&](Sql& sql) {
      return AddSnapshot(sql, head_, {position, blob->Keep(sql), 0, 100 * position}, min_log_bytes);
    }));
  }

  std::vector<uint64_t> SnapshotPositions() {
    std::vector<uint64_t> positions;
    for (const SnapshotRecord& snapshot :
         Write([&](Sql& sql) { return ListSnapshots(sql, head_); })) {
      positions.push_back(snapshot.position);
    }
    return positions;
  }

  void Sweep(const Retention& retention = {}) {
    while (Write([&](Sql& sql) { return SweepOnce(sql, retention); })) {
    }
  }

  TemporaryFolder folder_;
  std::unique_ptr<Database> database_ = Must(Open());
  int64_t head_ = 0;
};
using UpdateLog = Storage;

TEST_F(Storage, ASecondServerIsRefused) {
  EXPECT_TRUE(Fails(Open(), StatusCode::kFailedPrecondition, "another learnd"));
}

TEST_F(Storage, AStoreFromALaterBuildIsRefused) {
  Execute("PRAGMA user_version = 99");
  database_.reset();
  EXPECT_TRUE(Fails(Open(), StatusCode::kFailedPrecondition, "format 99"));
}

TEST_F(Storage, FailedWorkIsUndoneAndItsGroupIsNot) {
  std::promise<void> all_submitted;
  const auto ignore = [](const absl::Status&) {};
  database_->Submit(
      [&](Sql&) {
        all_submitted.get_future().wait();
        return absl::OkStatus();
      },
      ignore);
  std::vector<bool> succeeded;
  for (const std::string name : {"first", "refused", "bad-sql", "last"}) {
    database_->Submit(
        [name](Sql& sql) {
          Must(FindOrAddModel(sql, name));
          if (name == "bad-sql") sql.Run("DELETE FROM nowhere");
          return name == "refused" ? Invalid("no") : absl::OkStatus();
        },
        [&](const absl::Status& status) { succeeded.push_back(status.ok()); });
  }
  all_submitted.set_value();
  EXPECT_EQ(Execute("SELECT count(*) FROM models WHERE name IN ('first', 'last')"), 2);
  EXPECT_EQ(Execute("SELECT count(*) FROM models"), 3);
  EXPECT_THAT(succeeded, testing::ElementsAre(true, false, false, true));
}

TEST_F(Storage, ABlobOfSeveralChunksReadsBackAndDamageIsNoticed) {
  const std::string bytes = std::string(kChunkBytes, 'a') + std::string(kChunkBytes, 'b') + "c";
  const auto writer = Must(BlobWriter::Of(*database_, bytes));
  const int64_t blob = Write([&](Sql& sql) { return writer->Keep(sql); });
  EXPECT_TRUE(Must(ReadBlob(*database_, blob)) == bytes);
  Execute("UPDATE chunks SET data = 'd' WHERE number = 2");
  EXPECT_TRUE(Fails(ReadBlob(*database_, blob), StatusCode::kDataLoss, "damaged"));
}

TEST_F(Storage, AbandonedAndDeletedThingsAreSweptAway) {
  Must(BlobWriter::Of(*database_, "abandoned"));
  Must(Append("p", 1, "x"));
  Must(database_->Write([](Sql& sql) {
    DeleteModel(sql, Must(FindModel(sql, "m")));
    return absl::OkStatus();
  }));
  EXPECT_TRUE(Fails(Append("p", 2, "y"), StatusCode::kAborted, "deleted"));
  Sweep();
  EXPECT_EQ(
      Execute("SELECT count(*) FROM (SELECT 1 FROM blobs UNION ALL SELECT 1 FROM log UNION ALL "
              "SELECT 1 FROM heads UNION ALL SELECT 1 FROM producers)"),
      0);
}

TEST_F(Storage, OnlyAnUnclaimedTemporaryUploadExpires) {
  for (const std::string name : {"named", "~old", "~new"}) {
    const auto blob = Must(BlobWriter::Of(*database_, "rows"));
    Must(database_->Write([&](Sql& sql) {
      PutDataset(sql, {name, blob->Keep(sql)});
      return absl::OkStatus();
    }));
  }
  Execute("UPDATE datasets SET created = 0 WHERE name != '~new'");
  Sweep();
  EXPECT_EQ(Execute("SELECT count(*) FROM datasets WHERE name = '~old'"), 0);
  EXPECT_EQ(Execute("SELECT count(*) FROM datasets"), 2);
}

TEST_F(UpdateLog, RetryAfterLostReplyIsAppliedOnce) {
  EXPECT_EQ(Must(Append("p", 1, "one")).end, 10);
  EXPECT_EQ(Must(Append("q", 1, "one")).end, 20);
  const Appended retry = Must(Append("p", 1, "one"));
  EXPECT_TRUE(retry.duplicate);
  EXPECT_EQ(retry.end, 10);
  EXPECT_EQ(Must(Append("p", 2, "two")).end, 30);
  const ProducerRecord producer = Write([](Sql& sql) { return FindProducer(sql, 1, "p"); });
  EXPECT_EQ(producer.rows, 20);
  EXPECT_EQ(producer.cursor, "at two");
}

TEST_F(UpdateLog, AGapOrAReusedNumberIsAnError) {
  Must(Append("p", 1, "one"));
  EXPECT_TRUE(Fails(Append("p", 3, "three"), StatusCode::kOutOfRange, "its next is 2"));
  EXPECT_TRUE(Fails(Append("p", 1, "other"), StatusCode::kAlreadyExists, "other rows"));
  EXPECT_EQ(Execute("SELECT position FROM models"), 10);
}

TEST_F(UpdateLog, RetentionAlwaysLeavesASnapshotAndAllLaterLog) {
  for (uint64_t sequence = 1; sequence <= 4; ++sequence) {
    Must(Append("p", sequence, "x"));
    if (sequence < 4) Snapshot(10 * sequence);
  }
  Sweep();
  EXPECT_EQ(Execute("SELECT count(*) FROM log"), 4);
  Sweep({.bytes = 2500});
  EXPECT_THAT(SnapshotPositions(), testing::ElementsAre(30, 20, 10));
  EXPECT_EQ(Execute("SELECT min(position) FROM log"), 10);
  Sweep({.days = 0});
  EXPECT_THAT(SnapshotPositions(), testing::ElementsAre(30));
  EXPECT_EQ(Execute("SELECT min(position) FROM log"), 30);
  EXPECT_TRUE(Must(Append("p", 1, "x")).duplicate);
}

TEST_F(UpdateLog, CloseSnapshotsDoNotPileUp) {
  for (uint64_t position = 1; position <= 7; ++position) Snapshot(position, 300);
  EXPECT_THAT(SnapshotPositions(), testing::ElementsAre(7, 6, 3, 0));
}

}  // namespace
}  // namespace learnd
