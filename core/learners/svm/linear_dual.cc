#include "core/learners/svm/dual.h"
#include "core/math/loss.h"
#include "core/math/random.h"

namespace learnd {
namespace {

// All that a step needs of one row, in one cache line.
struct Variable {
  double b;
  double target;
  double ridge;      // 1 / 2c for the squared loss.
  double curvature;  // That, and the row's squared length.
  double lower;
  double upper;
  uint64_t first_entry;
  uint32_t entries;
  uint32_t row;
};

class CoordinateDescent {
 public:
  CoordinateDescent(const RowBlock& x, double epsilon)
      : x_(x), stride_(x.shape.stride()), epsilon_(epsilon), w_(x.shape.columns()) {}

  void Prefetch(const Variable& variable) const {
    for (size_t e = 0; e < std::min<size_t>(variable.entries + 15, 96); e += 16) {
      __builtin_prefetch(x_.indices + variable.first_entry + std::min<size_t>(e, variable.entries));
      __builtin_prefetch(x_.values + variable.first_entry + std::min<size_t>(e, variable.entries));
    }
    for (size_t j = 0; j < std::min<size_t>(x_.shape.dense, 64); j += 8) {
      __builtin_prefetch(x_.dense + variable.row * stride_ + j);
    }
  }

  // Takes the best step in one variable, and returns the objective's slope that it followed. For
  // one that stays, returns minus the least slope that holds it there.
  double Step(Variable& variable) {
    const double b = variable.b;
    const double residual = variable.target - Score(variable) - variable.ridge * b;
    const double up = b < variable.upper ? residual - (b < 0 ? -epsilon_ : epsilon_) : -INFINITY;
    const double down = b > variable.lower ? -residual - (b > 0 ? -epsilon_ : epsilon_) : -INFINITY;
    const double slope = std::max(up, down);
    if (slope <= 0) return slope;
    const double free =
        SoftThreshold(b + residual / variable.curvature, epsilon_ / variable.curvature);
    variable.b = std::clamp(free, variable.lower, variable.upper);
    Add(variable, variable.b - b);
    return slope;
  }

  Doubles Finish() && { return std::move(w_); }

 private:
  double Score(const Variable& variable) const {
    const double* w = w_.data() + stride_;
    const uint32_t* indices = x_.indices + variable.first_entry;
    const float* values = x_.values + variable.first_entry;
    double sums[4] = {x_.shape.dense == 0
                          ? w_[0]
                          : kernels::Dot(x_.dense + variable.row * stride_, w_.data(), stride_)};
    size_t e = 0;
    for (; e + 4 <= variable.entries; e += 4) {
      for (size_t i = 0; i < 4; ++i) sums[i] += w[indices[e + i]] * values[e + i];
    }
    for (; e < variable.entries; ++e) sums[0] += w[indices[e]] * values[e];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  void Add(const Variable& variable, double change) {
    if (x_.shape.dense == 0) {
      w_[0] += change;
    } else {
      kernels::AddScaled(change, x_.dense + variable.row * stride_, w_.data(), stride_);
    }
    double* w = w_.data() + stride_;
    const size_t end = variable.first_entry + variable.entries;
    for (size_t e = variable.first_entry; e < end; ++e) w[x_.indices[e]] += change * x_.values[e];
  }

  const RowBlock x_;
  const size_t stride_;
  const double epsilon_;
  Doubles w_;
};

AlignedVector<Variable> MakeVariables(const DualProblem& problem, const RowBlock& x,
                                      std::span<const double> squared_lengths, bool squared) {
  AlignedVector<Variable> variables;
  variables.reserve(x.rows);
  for (uint32_t row = 0; row < x.rows; ++row) {
    if (problem.costs[row] < 1e-200) continue;
    const double ridge = squared ? 0.5 / problem.costs[row] : 0;
    const auto widen = [&](double bound) {
      return squared && bound != 0 ? bound * INFINITY : bound;
    };
    const uint64_t first = x.offsets == nullptr ? 0 : x.offsets[row];
    const auto entries =
        static_cast<uint32_t>(x.offsets == nullptr ? 0 : x.offsets[row + 1] - first);
    variables.push_back({0, problem.targets[row], ridge, ridge + squared_lengths[row],
                         widen(problem.Lower(row)), widen(problem.Upper(row)), first, entries,
                         row});
  }
  return variables;
}

}  // namespace

std::vector<double> SquaredLengths(const RowBlock& x) {
  std::vector<double> lengths(x.rows);
  std::vector<double> sums(x.shape.sparse);  // An index may repeat.
  for (size_t row = 0; row < x.rows; ++row) {
    const std::span dense(x.dense + row * x.shape.stride(), x.shape.stride());
    double length = Dot(dense, dense);
    const size_t begin = x.offsets == nullptr ? 0 : x.offsets[row];
    const size_t end = x.offsets == nullptr ? 0 : x.offsets[row + 1];
    for (size_t e = begin; e < end; ++e) sums[x.indices[e]] += x.values[e];
    for (size_t e = begin; e < end; ++e) {
      const double value = std::exchange(sums[x.indices[e]], 0);
      length += value * value;
    }
    lengths[row] = length;
  }
  return lengths;
}

absl::StatusOr<LinearSolution> SolveLinearDual(const DualProblem& problem, const RowBlock& x,
                                               std::span<const double> squared_lengths,
                                               bool squared, uint64_t seed,
                                               const Interruption& interruption) {
  constexpr size_t kMostPasses = 1000;
  constexpr size_t kAhead = 6;
  AlignedVector<Variable> variables = MakeVariables(problem, x, squared_lengths, squared);
  CoordinateDescent descent(x, problem.epsilon);
  Random random(seed);
  size_t active = variables.size();
  double last_steepest = INFINITY;
  bool converged = false;
  for (size_t pass = 0; pass < kMostPasses && !converged; ++pass) {
    random.Shuffle(std::span(variables).first(active));
    const bool whole = active == variables.size();
    double steepest = 0;
    size_t kept = 0;
    for (size_t i = 0; i < active; ++i) {
      if (i % 8192 == 0 && interruption.Happened()) return interruption.status();
      if (i + kAhead < active) descent.Prefetch(variables[i + kAhead]);
      const double slope = descent.Step(variables[i]);
      steepest = std::max(steepest, slope);
      // One that is firmly held is set aside until the others have settled.
      if (slope >= -last_steepest) std::swap(variables[kept++], variables[i]);
    }
    const bool settled = steepest <= problem.tolerance;
    converged = settled && whole;
    active = settled ? variables.size() : kept;
    last_steepest = steepest;
  }
  LinearSolution solution = {std::move(descent).Finish(), converged};
  if (!AllFinite(solution.w))
    return Invalid("the features are too large to multiply; rescale them");
  return solution;
}

}  // namespace learnd
