#pragma once

#include <cstdint>
#include <filesystem>

namespace learnd {

struct Resources {
  int threads = 1;
  uint64_t memory_bytes = 0;
};

// What the machine and this process's CPU affinity allow.
Resources MachineResources();

// `resources` cut down to the limits of this process's control groups, version 1 or 2, and of
// their ancestors. `root` is the folder that holds proc/ and sys/.
Resources WithinCgroups(Resources resources, const std::filesystem::path& root = "/");

// Lowers the priority of the calling thread, and of those that it starts.
void YieldToServing();

uint64_t ResidentBytes();

// Hands freed memory back to the system, which the allocator is slow to do after a large job.
void ReleaseFreeMemory();

}  // namespace learnd
