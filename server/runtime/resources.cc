#include "server/runtime/resources.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"

namespace learnd {
namespace {

namespace fs = std::filesystem;

// The argument of sched_setattr(2), whose kernel header clashes with <sched.h>.
struct SchedulingAttributes {
  uint32_t size = sizeof(SchedulingAttributes);
  uint32_t policy = 0;
  uint64_t flags = 0;
  int32_t nice = 0;
  uint32_t priority = 0;
  uint64_t runtime_nanoseconds = 0;
  uint64_t deadline = 0;
  uint64_t period = 0;
};

// The positive numbers at the start of a file. "max" and -1 mean no limit, and give none.
std::vector<int64_t> ReadLimits(const fs::path& file) {
  std::ifstream in(file);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; in >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void ApplyGroup(const fs::path& group, Resources& resources) {
  std::vector<int64_t> cpu;  // Quota and period.
  for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ranges::copy(ReadLimits(group / file), std::back_inserter(cpu));
  }
  if (cpu.size() == 2) {
    resources.threads = std::min<int64_t>(resources.threads, (cpu[0] + cpu[1] - 1) / cpu[1]);
  }
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    for (const uint64_t limit : ReadLimits(group / file)) {
      resources.memory_bytes = std::min(resources.memory_bytes, limit);
    }
  }
}

}  // namespace

Resources MachineResources() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  return {known ? CPU_COUNT(&allowed) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
          static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
}

Resources WithinCgroups(Resources resources, const fs::path& root) {
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "id:controllers:path". Version 2 has no controllers, and is mounted at the top.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    fs::path group = root / "sys/fs/cgroup" / parts[1];
    ApplyGroup(group, resources);
    for (const fs::path& step : fs::path(parts[2]).relative_path()) {
      ApplyGroup(group /= step, resources);
    }
  }
  return resources;
}

void YieldToServing() {
  // At the lowest priority a job would all but stop whenever another program is busy. The long
  // time slice, from Linux 6.12, lets any thread that wakes take the core at once.
  SchedulingAttributes attributes{.policy = SCHED_BATCH,
                                  .nice = std::max(10, getpriority(PRIO_PROCESS, 0)),
                                  .runtime_nanoseconds = 100'000'000};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

uint64_t ResidentBytes() {
  uint64_t size = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void KeepFreeMemory() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
}

void ReleaseFreeMemory() { malloc_trim(0); }

}  // namespace learnd
