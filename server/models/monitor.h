#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "core/evaluate/input_drift.h"
#include "core/evaluate/loss_drift.h"
#include "core/model/model.h"
#include "server/runtime/clock.h"

// How a loaded model is doing. It is kept in memory only. All of it is thread-safe.

namespace learnd {

// Whether drift that was found at `time`, which is 0 for never, still counts.
bool IsRecentDrift(int64_t time);

// The scores of the latest labelled rows, and the latest rise in their loss.
class QualityWatch {
 public:
  struct Report {
    Metrics metrics;
    std::optional<LossRise> rise;
    int64_t rise_time = 0;
  };

  explicit QualityWatch(const Task& task) : task_(task) {}

  // As Scorer::Add. The rows start at `position`, by default their count. True if the rise changed.
  bool Add(const Table& predictions, const Dataset& truth, std::optional<uint64_t> position);
  Report Read() const;
  std::optional<LossRise> rise() const;
  void Clear();

 private:
  const Task& task_;
  mutable std::mutex mutex_;
  std::vector<double> losses_;
  std::unique_ptr<Scorer> window_;
  size_t window_rows_ = 0;
  std::unique_ptr<Scorer> last_window_;
  uint64_t rows_ = 0;
  std::unique_ptr<LossDrift> drift_;
  int64_t rise_time_ = 0;
};

// The rows that a model is given, of which it looks at one in four, and fewer in a large table or
// when they come very fast.
class InputWatch {
 public:
  struct Report {
    struct Column {
      std::string name;
      double missing_rate = 0;
      int64_t drift_time = 0;
    };
    bool any_rows = false;
    double unseen_categories = 0;  // In a predicted row, on average.
    double missing_rate = 0;
    std::vector<Column> columns;  // Those that have drifted or have missing cells.

    bool drifting() const;
  };

  explicit InputWatch(const Schema& inputs) : inputs_(inputs) {}

  // `unseen_categories` is given for rows that were predicted. Never waits.
  void Add(const Table& rows, std::optional<uint64_t> unseen_categories);
  Report Read() const;

 private:
  const Schema& inputs_;
  std::atomic<uint64_t> rows_ = 0;
  mutable std::mutex mutex_;
  std::unique_ptr<InputDrift> drift_;
  std::map<std::string, int64_t> drift_times_;
  const Stopwatch age_;
  double spent_until_ = 0;
  double predicted_ = 0;
  double unseen_ = 0;
};

struct Monitor {
  // `signature` must outlive it.
  explicit Monitor(const Signature& signature)
      : learned(*signature.task), served(*signature.task), inputs(signature.inputs) {}

  QualityWatch learned;  // Each row scored just before a live head learned it.
  QualityWatch served;   // Predictions as they were served, scored when their labels came.
  InputWatch inputs;
};

}  // namespace learnd
