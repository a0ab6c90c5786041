#include "server/telemetry/telemetry.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <list>
#include <mutex>

namespace learnd {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

Histogram::BucketBoundaries LatencyBuckets() {
  return {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10};
}

class MethodMetrics final : public CallMetrics {
 public:
  MethodMetrics(const std::string& method, Family<Counter>& calls, Family<Histogram>& seconds)
      : method_(method),
        calls_(calls),
        succeeded_(calls.Add({{"method", method}, {"code", "OK"}})),
        seconds_(seconds.Add({{"method", method}}, LatencyBuckets())) {}

  void Ended(absl::StatusCode code) override {
    if (code == absl::StatusCode::kOk) return succeeded_.Increment();
    calls_.Add({{"method", method_}, {"code", absl::StatusCodeToString(code)}}).Increment();
  }
  void Answered(double seconds) override { seconds_.Observe(seconds); }

 private:
  const std::string method_;
  Family<Counter>& calls_;
  Counter& succeeded_;
  Histogram& seconds_;
};

}  // namespace

struct Telemetry::Families {
  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Family<Counter>& calls = Counters("learnd_calls_total", "Calls that have ended.");
  Family<Histogram>& call_seconds =
      Histograms("learnd_request_seconds", "Time from a request message to its reply.");
  Histogram& commit_seconds =
      Histograms("learnd_commit_seconds", "Time to write and sync one group of changes.")
          .Add({}, LatencyBuckets());
  Counter& predicted = Counters("learnd_rows_predicted_total", "Rows scored by Predict.").Add({});
  Counter& unseen = Counters("learnd_unseen_categories_total",
                             "Predicted cells with a category new to the model.")
                        .Add({});
  Counter& learned = Counters("learnd_rows_learned_total", "Streamed rows learned.").Add({});
  Counter& duplicates =
      Counters("learnd_rows_duplicate_total", "Streamed rows that had been sent before.").Add({});
  Counter& refused = Counters("learnd_rows_refused_total", "Streamed rows refused.").Add({});
  Family<Counter>& jobs = Counters("learnd_jobs_ended_total", "Training jobs that have ended.");
  Histogram& job_seconds = Histograms("learnd_job_seconds", "Running time of training jobs.")
                               .Add({}, Histogram::BucketBoundaries{0.1, 1, 10, 60, 600, 3600});
  std::mutex methods_mutex;
  std::list<MethodMetrics> methods;
};

Telemetry::Telemetry() : families_(std::make_unique<Families>()) {}
Telemetry::~Telemetry() = default;

CallMetrics& Telemetry::Call(const std::string& method) {
  const std::lock_guard lock(families_->methods_mutex);
  return families_->methods.emplace_back(method, families_->calls, families_->call_seconds);
}

void Telemetry::Committed(double seconds) { families_->commit_seconds.Observe(seconds); }

void Telemetry::Predicted(size_t rows, size_t unseen_categories) {
  families_->predicted.Increment(static_cast<double>(rows));
  if (unseen_categories > 0) families_->unseen.Increment(static_cast<double>(unseen_categories));
}

void Telemetry::Updated(size_t learned, size_t duplicates, size_t refused) {
  families_->learned.Increment(static_cast<double>(learned));
  families_->duplicates.Increment(static_cast<double>(duplicates));
  families_->refused.Increment(static_cast<double>(refused));
}

void Telemetry::JobEnded(const absl::Status& outcome, double seconds) {
  const char* state = outcome.ok()                 ? "succeeded"
                      : absl::IsCancelled(outcome) ? "cancelled"
                                                   : "failed";
  families_->jobs.Add({{"state", state}}).Increment();
  families_->job_seconds.Observe(seconds);
}

std::string Telemetry::Render(const std::vector<Gauge>& gauges) const {
  std::vector<prometheus::MetricFamily> families = families_->registry.Collect();
  for (const Gauge& gauge : gauges) {
    auto family = std::ranges::find(families, gauge.name, &prometheus::MetricFamily::name);
    if (family == families.end()) {
      family =
          families.insert(family, {gauge.name, gauge.help,
                                   gauge.name.ends_with("_total") ? prometheus::MetricType::Counter
                                                                  : prometheus::MetricType::Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    for (const auto& [name, value] : gauge.labels) metric.label.push_back({name, value});
    metric.gauge.value = metric.counter.value = gauge.value;
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace learnd
