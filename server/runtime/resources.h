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

// Has the allocator keep some freed memory. Messages of a megabyte come and go all the time, and
// returning each to the system costs a tenth of a stream's speed. Call before starting threads.
void KeepFreeMemory();
// Hands freed memory back to the system.
void ReleaseFreeMemory();

}  // namespace learnd
