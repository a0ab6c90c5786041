// Reads a file into memory with the client library, and prints the time and rows as JSON.
// Usage: bench_read FILE [IDX_LABELS]

#include <iostream>

#include "absl/time/clock.h"
#include "client/files/table_reader.h"

int main(int count, char** words) {
  if (count < 2) return 2;
  const absl::Time start = absl::Now();
  const absl::StatusOr<learnd::Table> table =
      learnd::client::ReadTable(words[1], {.labels = count > 2 ? words[2] : ""});
  if (!table.ok()) {
    std::cerr << table.status() << "\n";
    return 1;
  }
  std::cout << "{\"seconds\": " << absl::ToDoubleSeconds(absl::Now() - start)
            << ", \"rows\": " << table->rows() << "}\n";
}
