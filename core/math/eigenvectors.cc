#include "core/math/eigenvectors.h"

#include <Eigen/Eigenvalues>

#include "core/math/cancellable.h"
#include "core/math/quick_random.h"

namespace learnd {

absl::StatusOr<EigenSystem> EigenSystem::Of(Symmetric a, const FitContext& context) {
  const size_t side = a.side;
  EigenSystem system;
  double largest = 0;
  for (const double value : a.values) largest = std::max(largest, std::abs(value));
  system.size_ = largest > 0 ? largest : 1;
  for (double& value : a.values) value /= system.size_;
  system.diagonal_.resize(side);
  system.beside_.resize(side);
  Doubles p(side);
  for (size_t i = side; i-- > 0;) {
    if (i % 16 == 0) RETURN_IF_ERROR(context.CheckCancelled());
    system.diagonal_[i] = a(i, i);
    double* v = &a(i, 0);
    const double length = std::sqrt(kernels::Dot(v, v, i));
    if (length < 1e-100) {
      std::fill_n(v, i, 0);
      continue;
    }
    system.beside_[i - 1] = -std::copysign(length, v[i - 1]);
    v[i - 1] -= system.beside_[i - 1];
    const double factor = 1 / std::sqrt(length * std::abs(v[i - 1]));
    for (size_t j = 0; j < i; ++j) v[j] *= factor;
    // A becomes A - v q' - q v', where p = A v and q = p - (p . v / 2) v.
    for (size_t j = 0; j < i; ++j) {
      p[j] = kernels::Dot(&a(j, 0), v, j + 1);
      kernels::AddScaled(v[j], &a(j, 0), p.data(), j);
    }
    kernels::AddScaled(-kernels::Dot(p.data(), v, i) / 2, v, p.data(), i);
    for (size_t j = i; j-- > 0;) {
      kernels::AddScaled(-v[j], p.data(), &a(j, 0), j + 1);
      kernels::AddScaled(-p[j], v, &a(j, 0), j + 1);
    }
  }
  system.reflections_ = std::move(a);
  const auto size = static_cast<Eigen::Index>(side);
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(Eigen::VectorXd::Map(system.diagonal_.data(), size),
                                Eigen::VectorXd::Map(system.beside_.data(), size - 1),
                                Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success)
    return Invalid("the eigenvalues did not converge; rescale the data");
  for (Eigen::Index i = size; i-- > 0;)
    system.values_.push_back(solver.eigenvalues()[i] * system.size_);
  return system;
}

// Gaussian elimination with partial pivoting. A pivot of about 0 is what makes the result an
// eigenvector, and is only kept from being exactly so.
void EigenSystem::SolveShifted(double shift, std::span<double> x) const {
  using Row = std::array<double, 4>;  // Three entries from the diagonal on, and the right side.
  const size_t side = x.size();
  std::vector<Row> upper(side);
  Row row = {diagonal_[0] - shift, beside_[0], 0, x[0]};
  for (size_t i = 0; i < side; ++i) {
    Row next =
        i + 1 < side ? Row{beside_[i], diagonal_[i + 1] - shift, beside_[i + 1], x[i + 1]} : Row();
    if (std::abs(next[0]) > std::abs(row[0])) std::swap(row, next);
    row[0] = std::copysign(std::max(std::abs(row[0]), 1e-15), row[0]);
    upper[i] = row;
    const double factor = next[0] / row[0];
    row = {next[1] - factor * row[1], next[2] - factor * row[2], 0, next[3] - factor * row[3]};
  }
  double after = 0;
  double after_that = 0;
  for (size_t i = side; i-- > 0;) {
    x[i] = (upper[i][3] - upper[i][1] * after - upper[i][2] * after_that) / upper[i][0];
    after_that = std::exchange(after, x[i]);
  }
}

absl::StatusOr<Columns> EigenSystem::Vectors(size_t count, const FitContext& context) const {
  const size_t side = diagonal_.size();
  Columns vectors = {side, count, Doubles(side * count)};
  const auto column = [&](size_t index) { return std::span(&vectors(0, index), side); };
  QuickRandom random(1);
  for (size_t k = 0; k < count; ++k) {
    RETURN_IF_ERROR(context.CheckCancelled());
    const std::span x = column(k);
    for (double& value : x) value = random.Uniform() - 0.5;
    // Just beside a repeated eigenvalue, all of its directions grow alike.
    const double shift = values_[k] / size_ + 1e-13 * values_[0] / size_;
    for (int round = 0; round < 4; ++round) {
      if (round < 3) SolveShifted(shift, x);
      for (size_t earlier = 0; earlier < k; ++earlier)
        AddScaled(-Dot(x, column(earlier)), column(earlier), x);
      const double length = std::sqrt(Dot(x, x));
      for (double& value : x) value /= length;
    }
  }
  RETURN_IF_ERROR(TryInRuns(count, 8, context, [&](size_t begin, size_t end) {
    for (size_t i = 1; i < side; ++i) {
      const std::span v(&reflections_.values[i * side], i);
      for (size_t k = begin; k < end; ++k) AddScaled(-Dot(v, column(k)), v, column(k));
    }
    return absl::OkStatus();
  }));
  return vectors;
}

}  // namespace learnd
