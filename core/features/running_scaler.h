#pragma once

#include <span>
#include <vector>

#include "core/math/aligned_vector.h"
#include "core/math/kernels/online_scaling.h"
#include "core/model/state.h"

namespace learnd {

// Centres and scales the columns of a stream by what it has shown so far.
//
// Each column's centre and spread stay fixed for a block of rows and are then revised from the
// last two blocks, which grow to 4,096 rows. So a row costs no division, a model can be adjusted
// for each revision, and a wild early value is soon forgotten. A later one has little effect,
// because values are tallied as at most kReach spreads from the centre.
class RunningScaler {
 public:
  enum class Spread : uint8_t { kNone, kStandardDeviation, kRange };
  static constexpr double kReach = 6;

  // A revision of a settled column: old scaled value = new scaled value * ratio + shift.
  struct Revision {
    size_t column;
    double shift;
    double ratio;
  };

  // Rows have `width` values: `columns` numbers and then zeros. The first of those, if there is
  // one, is scaled to 1 to serve as an intercept.
  RunningScaler(Spread spread, size_t columns, size_t width);

  // A missing value, and any value of a column that has been constant, gives 0.
  void Scale(std::span<const double> row, double limit, float* scaled) const {
    kernels::ScaleRow(row, planes_.data(), limit, scaled);
  }
  // Returns the revisions that `row` led to, valid until the next call.
  std::span<const Revision> Add(std::span<const double> row) {
    if (spread_ == Spread::kNone || !kernels::TallyRow(row, planes_.data())) return {};
    return Revise();
  }

  double centre(size_t column) const { return planes_[kernels::kCentre * width_ + column]; }
  // 0 while the column has been constant.
  double inverse_spread(size_t column) const {
    return planes_[kernels::kInverseSpread * width_ + column];
  }
  double spread(size_t column) const { return planes_[kSpread * width_ + column]; }

  void Save(absl::string_view name, StateWriter& state) const { state.Array(name, planes_); }
  absl::Status Load(absl::string_view name, const StateReader& state);
  size_t MemoryBytes() const { return planes_.size() * sizeof(double); }

 private:
  enum Plane : uint8_t {
    kSpread = kernels::kFirstFreePlane,
    kLastCount,  // These five are of the block before the current one.
    kLastMean,
    kLastVariance,
    kLastLow,
    kLastHigh,
    kPlanes,
  };
  struct Summary;

  double& at(size_t plane, size_t column) { return planes_[plane * width_ + column]; }
  std::span<const Revision> Revise();
  void ReviseColumn(size_t column);
  Summary EndBlock(size_t column);
  void StartBlock(size_t column, double centre, double spread, double length);

  Spread spread_;
  size_t columns_;
  size_t width_;
  AlignedVector<double> planes_;
  std::vector<Revision> revisions_;
};

}  // namespace learnd
