#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace learnd {

// A value that is read when the metrics are. It is a counter if its name ends in _total.
struct Gauge {
  std::string name;
  std::string help;
  std::vector<std::pair<std::string, std::string>> labels;
  double value = 0;
};

// The counts and latencies of one RPC. Thread-safe.
class CallMetrics {
 public:
  virtual ~CallMetrics() = default;
  virtual void Ended(absl::StatusCode code) = 0;
  // The time from a request to its reply. A two-way stream has many.
  virtual void Answered(double seconds) = 0;
};

// The server's Prometheus metrics. No label comes from a request, so the series are bounded.
// Thread-safe.
class Telemetry {
 public:
  Telemetry();
  ~Telemetry();

  // Valid for the life of this object.
  CallMetrics& Call(const std::string& method);

  void Committed(double seconds);
  void Predicted(size_t rows, size_t unseen_categories);
  void Updated(size_t learned, size_t duplicates, size_t refused);
  void JobEnded(const absl::Status& outcome, double seconds);

  // All metrics and `gauges`, in Prometheus's text format.
  std::string Render(const std::vector<Gauge>& gauges) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace learnd
