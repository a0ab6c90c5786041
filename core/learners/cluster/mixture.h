#pragma once

#include "core/math/matrix.h"
#include "core/math/random.h"

namespace learnd {

// A weighted sum of Gaussians over the dense features of a matrix.
class Mixture {
 public:
  // One round of EM after another, from the Gaussians of `clusters`, numbered below `count`. Each
  // variance has `ridge` added. Appends each round's log-likelihood to `history`, the last being
  // the result's.
  struct Settings {
    bool full = true;
    double ridge = 0;
    size_t max_iterations = 0;
    double tolerance = 0;  // The least gain for each row.
  };
  static absl::StatusOr<Mixture> Fit(const Matrix& x, std::span<const int32_t> clusters,
                                     size_t count, const Settings& settings, FitContext& context,
                                     std::vector<double>& history);
  static absl::StatusOr<Mixture> Load(const StateReader& state, MatrixShape shape);
  void Save(StateWriter state) const;

  size_t size() const { return weights_.size(); }
  bool full() const { return full_; }
  size_t FreeParameters() const;
  std::span<const double> weights() const { return weights_; }
  double mean(size_t k, size_t i) const { return means_[k * width() + i]; }
  double covariance(size_t k, size_t i, size_t j) const;

  // Writes each row's probability of each component, and its log density.
  void Explain(const RowBlock& block, Scratch& scratch, double* shares, double* logs) const;
  void Sample(size_t k, Random& random, std::span<double> out) const;
  size_t MemoryBytes() const { return 8 * (2 * covariances_.size() + coefficients_.size()); }

 private:
  Mixture(MatrixShape shape, bool full) : shape_(shape), full_(full) {}

  size_t width() const { return shape_.dense; }
  size_t SumsOfEach() const { return shape_.stride() * (full_ ? shape_.stride() : 2); }
  void Tally(const RowBlock& block, const double* shares, Scratch& scratch, double* sums) const;
  void Maximise(const double* sums, double ridge);
  // False if a covariance is not positive definite.
  bool Derive();

  MatrixShape shape_;
  bool full_;
  std::vector<double> weights_;
  std::vector<double> means_;
  std::vector<double> covariances_;  // For each component, a square or its diagonal.
  // Full: for each component, the rows of the affine map that makes it standard. Diagonal: the
  // coefficients of x in each log density, and then those of x^2.
  Doubles coefficients_;
  std::vector<double> offsets_;  // Full: the log of the weight times the density at the mean.
};

}  // namespace learnd
