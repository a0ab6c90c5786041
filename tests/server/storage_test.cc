#include <future>
#include <latch>

#include "server/storage/backup.h"
#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"
#include "server/storage/job_records.h"
#include "server/storage/lease.h"
#include "server/storage/model_records.h"
#include "server/storage/schema.h"
#include "server/storage/sweeper.h"
#include "tests/support/postgres.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

// A place for a store, on the engine that is named.
struct Place {
  explicit Place(const std::string& engine) {
    if (engine == "PostgreSQL") location.url = postgres.emplace().url();
  }

  absl::StatusOr<std::unique_ptr<Database>> Open() const {
    return Database::Open(location, [](double) {});
  }

  TemporaryFolder folder;
  std::optional<TestPostgres> postgres;
  StoreLocation location{folder.Path("store")};
};

class Storage : public testing::TestWithParam<std::string> {
 protected:
  Storage() {
    head_ = Write([](Sql& sql) { return AddHead(sql, Must(FindOrAddModel(sql, "m")), {}); });
    Snapshot(0);
  }

  absl::StatusOr<std::unique_ptr<Database>> Open() { return place_.Open(); }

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
    return database_->WriteValue([&](Sql& sql) { return LogAppender(sql, head_).Append(batch); });
  }

  void Snapshot(uint64_t position, uint64_t min_log_bytes = 0) {
    const auto blob = Must(BlobWriter::Of(*database_, "s"));
    Must(database_->Write([&](Sql& sql) {
      return AddSnapshot(sql, head_, {position, blob->Keep(sql), 0, 100 * position},
                         {min_log_bytes});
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

  absl::Status ReadFrom(uint64_t position) {
    const auto ignore = [](const LogRecord&) { return absl::OkStatus(); };
    return database_->Read([&](Sql& sql) { return ReadLog(sql, head_, position, 1000, ignore); });
  }

  Place place_{GetParam()};
  std::unique_ptr<Database> database_ = Must(Open());
  int64_t head_ = 0;
};
using EmbeddedStorage = Storage;
using SharedStorage = Storage;

std::string EngineName(const testing::TestParamInfo<std::string>& test) { return test.param; }
INSTANTIATE_TEST_SUITE_P(, Storage, testing::Values("SQLite", "PostgreSQL"), EngineName);
INSTANTIATE_TEST_SUITE_P(, EmbeddedStorage, testing::Values("SQLite"), EngineName);
INSTANTIATE_TEST_SUITE_P(, SharedStorage, testing::Values("PostgreSQL"), EngineName);

TEST_P(EmbeddedStorage, ASecondServerIsRefused) {
  EXPECT_TRUE(Fails(Open(), StatusCode::kFailedPrecondition, "another learnd"));
}

TEST_P(Storage, AStoreFromALaterBuildIsRefused) {
  Execute("INSERT INTO format VALUES (99)");
  database_.reset();
  EXPECT_TRUE(Fails(Open(), StatusCode::kFailedPrecondition, "format 99"));
}

TEST_P(Storage, FailedWorkIsUndoneAndItsGroupIsNot) {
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
  EXPECT_THAT(succeeded, ElementsAre(true, false, false, true));
}

TEST_P(Storage, ABlobOfSeveralChunksReadsBackAndDamageIsNoticed) {
  const std::string bytes = std::string(kChunkBytes, 'a') + std::string(kChunkBytes, 'b') + "c";
  const auto writer = Must(BlobWriter::Of(*database_, bytes));
  const int64_t blob = Write([&](Sql& sql) { return writer->Keep(sql); });
  EXPECT_TRUE(Must(ReadBlob(*database_, blob)) == bytes);
  Execute("UPDATE chunks SET data = 'd' WHERE number = 2");
  EXPECT_TRUE(Fails(ReadBlob(*database_, blob), StatusCode::kDataLoss, "damaged"));
}

TEST_P(Storage, AbandonedAndDeletedThingsAreSweptAway) {
  Must(BlobWriter::Of(*database_, std::string(kChunkBytes, 'x')));
  Must(Append("p", 1, "x"));
  Must(database_->Write([](Sql& sql) {
    DeleteModel(sql, Must(FindModel(sql, "m")));
    return absl::OkStatus();
  }));
  EXPECT_TRUE(Fails(Append("p", 2, "y"), StatusCode::kAborted, "deleted"));
  Sweep();
  EXPECT_EQ(
      Execute("SELECT count(*) FROM (SELECT 1 FROM blobs UNION ALL SELECT 1 FROM log UNION ALL "
              "SELECT 1 FROM heads UNION ALL SELECT 1 FROM producers) AS left_over"),
      0);
}

TEST_P(Storage, OnlyAnUnclaimedTemporaryUploadExpires) {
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

TEST_P(Storage, RetryAfterLostReplyIsAppliedOnce) {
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

TEST_P(Storage, AGapOrAReusedNumberIsAnError) {
  Must(Append("p", 1, "one"));
  EXPECT_TRUE(Fails(Append("p", 3, "three"), StatusCode::kOutOfRange, "its next is 2"));
  EXPECT_TRUE(Fails(Append("p", 1, "other"), StatusCode::kAlreadyExists, "other rows"));
  EXPECT_EQ(Execute("SELECT position FROM models"), 10);
}

TEST_P(Storage, RetentionAlwaysLeavesASnapshotAndAllLaterLog) {
  for (uint64_t sequence = 1; sequence <= 4; ++sequence) {
    Must(Append("p", sequence, "x"));
    if (sequence < 4) Snapshot(10 * sequence);
  }
  Sweep();
  EXPECT_EQ(Execute("SELECT count(*) FROM log"), 4);
  Sweep({.days = 0, .least_seconds = 3600});
  EXPECT_EQ(Execute("SELECT count(*) FROM log"), 4);
  Sweep({.bytes = 2500});
  EXPECT_THAT(SnapshotPositions(), ElementsAre(30, 20, 10));
  EXPECT_EQ(Execute("SELECT min(position) FROM log"), 10);
  Sweep({.days = 0});
  EXPECT_THAT(SnapshotPositions(), ElementsAre(30));
  EXPECT_EQ(Execute("SELECT min(position) FROM log"), 30);
  EXPECT_TRUE(Must(Append("p", 1, "x")).duplicate);
  Must(ReadFrom(30));
  EXPECT_TRUE(Fails(ReadFrom(20), StatusCode::kOutOfRange, "no longer has position 20"));
}

TEST_P(Storage, CloseSnapshotsDoNotPileUp) {
  for (uint64_t position = 1; position <= 7; ++position) Snapshot(position, 300);
  EXPECT_THAT(SnapshotPositions(), ElementsAre(7, 6, 3, 0));
}

TEST_P(Storage, OnlyTheFirstToAskTakesAPeriodicSnapshot) {
  const auto begin = [&](uint64_t last_known, uint64_t now) {
    return Write([&](Sql& sql) { return BeginSnapshot(sql, head_, last_known, now); });
  };
  EXPECT_EQ(begin(0, 100), std::nullopt);
  EXPECT_EQ(begin(0, 100), 100);
  EXPECT_EQ(begin(100, 200), std::nullopt);
}

TEST_P(Storage, TextKeepsAnyBytesAndSortsBytewise) {
  const std::vector<std::string> names = {std::string("A\0'$1", 5), "B", "a", "n\\x00", "\xff\xfe"};
  for (const std::string& name : names)
    Write([&](Sql& sql) { return Must(FindOrAddModel(sql, name)); });
  std::vector<std::string> listed;
  for (const ModelSummary& summary : Write([](Sql& sql) { return ListModels(sql, "", 9); }))
    listed.push_back(summary.model.name);
  EXPECT_THAT(listed, ElementsAre(names[0], "B", "a", "m", names[3], names[4]));
}

TEST_P(Storage, AReadSeesOneStateThroughout) {
  Must(database_->Read([&](Sql& sql) {
    EXPECT_EQ(Must(FindModel(sql, "m")).position, 0);
    Must(Append("p", 1, "x"));
    EXPECT_EQ(FindLogEnds(sql, {head_, 77}, "").at(head_).position, 0);
    return absl::OkStatus();
  }));
  EXPECT_EQ(Write([&](Sql& sql) { return FindLogEnds(sql, {head_}, ""); }).at(head_).position, 10);
}

TEST_P(Storage, ChangesAreListedUntilTheyAreTooOld) {
  const auto after_announcing = [&](int count, int64_t revision) {
    return Write([&](Sql& sql) {
      for (int i = 0; i < count; ++i) AnnounceChange(sql, absl::StrCat("m", i));
      return ChangesSince(sql, revision);
    });
  };
  const CatalogueChanges few = after_announcing(3, 1);
  EXPECT_THAT(few.names, ElementsAre("m1", "m2"));
  EXPECT_TRUE(few.complete);
  EXPECT_FALSE(after_announcing(1001, few.revision).complete);
}

TEST_P(Storage, OnlyTheLatestClaimOnAJobCanEndIt) {
  const auto blob = Must(BlobWriter::Start(*database_));
  const int64_t data = Execute("SELECT max(id) FROM blobs");
  JobRecord first{.model = "m"};
  first.id = Write([&](Sql& sql) { return AddJob(sql, first, {"request", data}); });
  const auto claim = [&](JobRecord& job) {
    return Write([&](Sql& sql) { return ClaimJob(sql, job, 1); });
  };
  JobRecord rival = first;
  EXPECT_EQ(claim(first), "request");
  EXPECT_EQ(claim(rival), std::nullopt);
  JobRecord second = first;
  EXPECT_EQ(claim(second), "request");
  EXPECT_EQ(second.interruptions, 1);

  second.seconds = -2.5;
  EXPECT_FALSE(Write([&](Sql& sql) { return EndJob(sql, first); }));
  Must(ReadBlob(*database_, data));
  EXPECT_TRUE(Write([&](Sql& sql) { return EndJob(sql, second); }));
  EXPECT_EQ(Write([&](Sql& sql) { return Must(FindJob(sql, first.id)); }).seconds, -2.5);
  EXPECT_TRUE(absl::IsNotFound(ReadBlob(*database_, data).status()));
}

TEST_P(Storage, WhatADeadServerHeldIsReleasedAndALiveOnesIsNot) {
  Must(database_->Write([&](Sql& sql) {
    sql.Run("INSERT INTO servers VALUES (7, 0)");
    sql.Run("INSERT INTO blobs (state, server) VALUES ('transient', 7)");
    CloseHead(sql, head_, 7);
    return absl::OkStatus();
  }));
  EXPECT_TRUE(Fails(Append("p", 1, "x"), StatusCode::kAborted, "being replaced"));
  const auto own = Must(BlobWriter::Of(*database_, std::string(kChunkBytes, 'x')));
  const Lease lease(*database_, 0.05);
  WaitUntil([&] { return Append("p", 1, "x").ok(); });
  EXPECT_EQ(Execute("SELECT server FROM blobs WHERE state = 'discarded'"), 7);
  Write([&](Sql& sql) { return own->Keep(sql); });
}

TEST_P(Storage, ABlobThatWasDiscardedWhileItWasWrittenCannotBeKept) {
  const auto blob = Must(BlobWriter::Of(*database_, std::string(kChunkBytes, 'x')));
  Execute("UPDATE blobs SET state = 'discarded' WHERE state = 'transient'");
  EXPECT_TRUE(Fails(database_->WriteValue([&](Sql& sql) { return blob->Keep(sql); }),
                    StatusCode::kUnavailable, "lost touch"));
}

TEST_P(Storage, AMigrationKeepsTheRowsRunsOnceAndIsAllOrNothing) {
  std::vector<const char*> migrations(Migrations().begin(), Migrations().end());
  const auto migrate = [&] {
    return database_->Write([&](Sql& sql) { return MigrateSchema(sql, migrations); });
  };
  migrations.push_back("ALTER TABLE models ADD COLUMN note TEXT; UPDATE models SET note = name;");
  migrations.push_back("ALTER TABLE nowhere ADD COLUMN note TEXT;");
  EXPECT_FALSE(migrate().ok());
  EXPECT_EQ(Write(StoredFormat), Migrations().size());
  migrations.pop_back();
  Must(migrate());
  Must(migrate());
  EXPECT_EQ(Write(StoredFormat), migrations.size());
  EXPECT_EQ(Execute("SELECT count(*) FROM models WHERE note = 'm'"), 1);
}

TEST_P(Storage, ABackupRestoresOnTheOtherEngineWhichGoesOnGivingOutIds) {
  Must(Append("p", 1, std::string("\0\xff", 2)));
  const std::string file = place_.folder.Path("backup");
  EXPECT_EQ(Must(BackUp(place_.location, file)).models, 1);
  EXPECT_TRUE(Fails(BackUp(place_.location, file), StatusCode::kAlreadyExists, "new name"));
  EXPECT_TRUE(Fails(Restore(place_.location, file), StatusCode::kFailedPrecondition, "is using"));
  database_.reset();
  EXPECT_TRUE(Fails(Restore(place_.location, file), StatusCode::kFailedPrecondition, "not empty"));

  const Place other(GetParam() == "SQLite" ? "PostgreSQL" : "SQLite");
  Must(Restore(other.location, file));
  database_ = Must(other.Open());
  Must(ReadFrom(0));
  EXPECT_TRUE(Must(Append("p", 1, std::string("\0\xff", 2))).duplicate);
  EXPECT_EQ(Write([](Sql& sql) { return Must(FindOrAddModel(sql, "next")).id; }), 2);
  Snapshot(10);
  database_.reset();
}

TEST_P(Storage, ADamagedBackupIsRefusedAndRestoresNothing) {
  Must(Append("p", 1, "needle"));
  const std::string file = place_.folder.Path("backup");
  Must(BackUp(place_.location, file));
  const std::string whole = ReadFile(file);
  std::string altered = whole;
  altered[altered.rfind("needle")] = 'N';
  const Place other(GetParam());
  for (const std::string& bytes :
       {altered, whole.substr(0, whole.size() / 2), std::string("a,b\n"), std::string()}) {
    EXPECT_TRUE(IsInvalid(Restore(other.location, other.folder.Write("bad", bytes)), "damaged"));
  }
  EXPECT_TRUE(IsInvalid(Restore(other.location, other.folder.Path("absent")), "No such file"));
  EXPECT_FALSE(BackUp(other.location, other.folder.Path("of nothing")).ok());
  EXPECT_EQ(Must(Must(other.Open())->ReadValue(CountModels)), 0);
}

TEST_P(EmbeddedStorage, TheFileShrinksAfterDeletes) {
  const auto size = [&] {
    return std::filesystem::file_size(place_.location.folder / "learnd.db");
  };
  auto blob = Must(BlobWriter::Of(*database_, std::string(50 * kChunkBytes, 'x')));
  EXPECT_GT(size(), 40 * kChunkBytes);
  blob.reset();
  Sweep();
  EXPECT_LT(size(), 8 * kChunkBytes);
}

TEST_P(SharedStorage, ServersThatStartTogetherSetUpTheTablesOnce) {
  Must(database_->Write([](Sql& sql) {
    sql.Run("DROP SCHEMA learnd CASCADE");
    return absl::OkStatus();
  }));
  std::vector<std::future<absl::Status>> starts;
  for (int i = 0; i < 8; ++i)
    starts.push_back(std::async(std::launch::async, [&] { return Open().status(); }));
  for (auto& start : starts) Must(start.get());
  EXPECT_EQ(Execute("SELECT count(*) FROM format"), Migrations().size());
}

TEST_P(SharedStorage, ServersAppendToSeveralLogsInAnyOrderWithNoGapsOrDeadlocks) {
  const int64_t second =
      Write([](Sql& sql) { return AddHead(sql, Must(FindOrAddModel(sql, "n")), {}); });
  constexpr int kServers = 3;
  constexpr int kBatches = 300;
  std::vector<std::unique_ptr<Database>> servers;
  for (int i = 0; i < kServers; ++i) servers.push_back(Must(Open()));
  for (uint64_t sequence = 1; sequence <= kBatches; ++sequence) {
    for (int i = 0; i < 2 * kServers; ++i) {
      const int64_t head = i % 2 == 0 ? head_ : second;
      const LogBatch batch{absl::StrCat("p", i), sequence, "", 1, "x", Checksum("x")};
      servers[i % kServers]->Submit(
          [=](Sql& sql) { return LogAppender(sql, head).Append(batch).status(); },
          [](const absl::Status& status) { EXPECT_EQ(status, absl::OkStatus()); },
          WriteScope::Log(head));
    }
  }
  servers.clear();
  EXPECT_EQ(Execute("SELECT count(*) FROM log"), 2 * kServers * kBatches);
  EXPECT_EQ(Execute("SELECT max(position) FROM log"), kServers * kBatches - 1);
}

TEST_P(SharedStorage, AServerThatFreezesInAWriteIsCutOffAndToldSo) {
  const auto frozen = Must(Open());
  std::latch writing(1);
  std::latch thaw(1);
  auto stalled = std::async(std::launch::async, [&] {
    return frozen->Write([&](Sql& sql) {
      Must(FindOrAddModel(sql, "stalled"));
      writing.count_down();
      thaw.wait();
      return absl::OkStatus();
    });
  });
  writing.wait();
  EXPECT_EQ(Append("p", 1, "x").status(), absl::OkStatus());
  thaw.count_down();
  EXPECT_TRUE(absl::IsUnavailable(stalled.get()));
  EXPECT_EQ(Must(frozen->WriteValue(CountModels)), 1);
}

TEST_P(SharedStorage, AnOutageFailsCallsAndPostponesTidyingUntilItIsOver) {
  Must(Append("p", 1, "x"));
  Must(ReadFrom(0));
  auto blob = Must(BlobWriter::Of(*database_, std::string(kChunkBytes, 'x')));
  place_.postgres->Crash();
  blob.reset();
  EXPECT_TRUE(Fails(Append("p", 2, "y"), StatusCode::kUnavailable, "cannot connect"));
  EXPECT_FALSE(database_->reachable());
  place_.postgres->Start();
  EXPECT_EQ(Must(Append("p", 2, "y")).end, 20);
  Must(ReadFrom(0));
  EXPECT_EQ(Execute("SELECT count(*) FROM blobs WHERE state = 'transient'"), 0);
}

}  // namespace
}  // namespace learnd
