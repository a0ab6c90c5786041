#pragma once

#include <span>
#include <vector>

#include "core/evaluate/splits.h"
#include "core/learners/svm/dual.h"

namespace learnd {

// Turns a machine's score into the log odds of its positive side.
struct Calibration {
  double slope = 2;
  double intercept = 0;

  double operator()(double score) const { return slope * score + intercept; }
};

// Collects scores, and fits a Calibration to them by Platt's method. A weak prior, and a slope
// above 0, keep a few unlucky rows from turning the machine round.
class Calibrator {
 public:
  void Add(double score, bool positive, double weight) {
    rows_.push_back({score, positive, weight});
  }
  Calibration Fit() const;

 private:
  struct Row {
    double score;
    bool positive;
    double weight;
  };
  std::vector<Row> rows_;
};

// Which rows of a classifier's problem to hold out, so as to calibrate on scores that the machine
// has not been fitted to. `count` folds are used in turn until enough rows have been held out.
class CalibrationFolds {
 public:
  CalibrationFolds(const DualProblem& problem, size_t count, uint64_t seed);

  // 0 if there are too few rows or folds, so that the fitted rows must serve.
  size_t used() const { return used_; }
  bool complete() const { return used_ == folds_.count(); }
  std::vector<uint32_t> HeldOut(size_t fold) const { return folds_.HeldOut(fold); }
  // The problem without those rows. It need not be solved as closely.
  DualProblem Without(size_t fold) const;

 private:
  const DualProblem& problem_;
  Folds folds_;
  size_t used_;
};

// Each is saved as its two numbers.
void SaveCalibrations(std::span<const Calibration> calibrations, StateWriter& state);
absl::StatusOr<std::vector<Calibration>> LoadCalibrations(const StateReader& state, size_t count);

}  // namespace learnd
