#include <sys/resource.h>
#include <unistd.h>

#include <future>
#include <latch>

#include "core/math/parallel.h"
#include "server/jobs/job_queue.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using absl::StatusCode;

absl::Status RunUntilStopped(JobContext& context, JobRecord&) {
  while (context.CheckCancelled().ok()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return context.CheckCancelled();
}

class Jobs : public testing::Test {
 protected:
  uint64_t Submit(JobQueue::Work work) {
    return Must(queue_.Submit("m", "learner", std::move(work)));
  }

  JobRecord Await(uint64_t id, const std::function<bool(const JobRecord&)>& wanted) {
    while (true) {
      for (const JobRecord& job : Must(queue_.List())) {
        if (job.id == id && wanted(job)) return job;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  absl::Status Outcome(uint64_t id) {
    return Await(id, [](const JobRecord& job) { return job.phase == JobRecord::Phase::kEnded; })
        .outcome;
  }

  TemporaryFolder folder_;
  std::unique_ptr<Database> database_ =
      Must(Database::Open({folder_.Path("store")}, [](double) {}));
  JobQueue queue_{
      *database_, {.threads = 1, .memory_bytes = 100'000'000}, 2, [](const JobRecord&) {}, nullptr};
};

TEST_F(Jobs, AQueuedJobIsCancelledWithoutWaitingForItsTurn) {
  const uint64_t running = Submit(RunUntilStopped);
  Submit(RunUntilStopped);
  const uint64_t queued = Submit(RunUntilStopped);
  EXPECT_TRUE(absl::IsCancelled(Must(queue_.Cancel(queued)).outcome));
  Must(queue_.Cancel(running));
  EXPECT_TRUE(absl::IsCancelled(Outcome(running)));
}

TEST_F(Jobs, OneThatCouldNeverFitIsRefusedWithItsEstimate) {
  const uint64_t id =
      Submit([](JobContext& context, JobRecord&) { return context.ReserveMemory(250'000'000); });
  EXPECT_TRUE(
      Fails(Outcome(id), StatusCode::kResourceExhausted, "about 250 MB and jobs may use 100 MB"));
}

TEST_F(Jobs, TwoThatDoNotFitTogetherTakeTurns) {
  std::latch both_loaded(2);
  std::atomic<int> holding = 0;
  const auto work = [&](JobContext& context, JobRecord&) {
    RETURN_IF_ERROR(context.ReserveMemory(40'000'000));
    both_loaded.arrive_and_wait();
    RETURN_IF_ERROR(context.ReserveMemory(80'000'000));
    EXPECT_EQ(++holding, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    --holding;
    return absl::OkStatus();
  };
  for (const uint64_t id : {Submit(work), Submit(work)}) Must(Outcome(id));
}

TEST_F(Jobs, NestedLoopsStayWithinTheThreadBudgetAtLowPriority) {
  Must(Outcome(Submit([](JobContext&, JobRecord&) {
    const pid_t only_thread = gettid();
    EXPECT_GE(getpriority(PRIO_PROCESS, only_thread), 10);
    ParallelFor(
        50, [&](size_t) { ParallelFor(50, [&](size_t) { EXPECT_EQ(gettid(), only_thread); }); });
    return absl::OkStatus();
  })));
}

TEST_F(Jobs, TooManyAreRefusedAndDrainingEndsTheRest) {
  for (int job = 0; job < 100; ++job) Submit(RunUntilStopped);
  EXPECT_TRUE(
      Fails(queue_.Submit("m", "", RunUntilStopped), StatusCode::kResourceExhausted, "100 jobs"));
  queue_.Drain(0);
  for (const JobRecord& job : Must(queue_.List())) EXPECT_EQ(job.outcome, ServerStoppedError());
}

Resources UnderCgroups(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.Path(name)).parent_path());
    root.Write(name, content);
  }
  return WithinCgroups({64, 1000}, root.Path(""));
}

TEST(Resources, FollowTheTightestVersion2Ancestor) {
  const Resources found = UnderCgroups({{"proc/self/cgroup", "0::/pod/app\n"},
                                        {"sys/fs/cgroup/pod/cpu.max", "150000 100000\n"},
                                        {"sys/fs/cgroup/pod/memory.max", "max\n"},
                                        {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
                                        {"sys/fs/cgroup/pod/app/memory.max", "500\n"}});
  EXPECT_EQ(found.threads, 2);
  EXPECT_EQ(found.memory_bytes, 500);
}

TEST(Resources, FollowVersion1InAContainerThatSeesOnlyItsOwnGroup) {
  const auto with_quota = [](const std::string& quota) {
    return UnderCgroups({{"proc/self/cgroup", "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n"},
                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}});
  };
  EXPECT_EQ(with_quota("400000\n").threads, 4);
  EXPECT_EQ(with_quota("-1\n").threads, 64);
  EXPECT_EQ(with_quota("-1\n").memory_bytes, 1000);
}

}  // namespace
}  // namespace learnd
