// A large, well conditioned problem is solved from the Cholesky factor of its Gram matrix. Any
// other goes through shifted CholeskyQR: the factor of the slightly shifted Gram matrix brings the
// columns near to orthonormal, and the Gram matrix of those resolves singular values down to
// 1e-13, as Householder QR would, while reading the rows a block at a time with vector kernels.
// Either way, iterative refinement against the rows themselves finishes the solution.

#include "core/math/least_squares.h"

#include "core/math/decompositions.h"
#include "core/math/gram.h"

namespace learnd {
namespace {

// Below this many entries the most accurate way takes no time worth saving.
constexpr size_t kSmallEntries = 1 << 16;
constexpr double kWellConditioned = 1e-7;  // Least eigenvalue of the scaled Gram matrix.
constexpr double kRelativeShift = 1e-11;
// A combination of columns is zero if it is this small beside the columns' own sizes.
constexpr double kNegligible = 3e-13;
// Caps the size given to a column with an offset, whose values may well be exact.
constexpr double kMostOffset = 1e3;

// The score of one row in extended precision.
long double ExtendedScore(const RowBlock& block, size_t row, std::span<const long double> w) {
  const size_t stride = block.shape.stride();
  long double score = 0;
  for (size_t j = 0; j <= block.shape.constant(); ++j)
    score += w[j] * block.dense[row * stride + j];
  if (block.offsets == nullptr) return score;
  for (size_t e = block.offsets[row]; e < block.offsets[row + 1]; ++e) {
    score += w[stride + block.indices[e]] * block.values[e];
  }
  return score;
}

class Solver {
 public:
  Solver(const Matrix& x, std::span<const double> y, std::span<const double> weights, double l2,
         FitContext& context)
      : x_(x), shape_(x.shape()), y_(y), weights_(weights), l2_(l2), context_(context) {}

  absl::StatusOr<LeastSquaresFit> Solve() {
    RETURN_IF_ERROR(Factorise());
    LeastSquaresFit fit;
    ASSIGN_OR_RETURN(const double mean_square, Refine(fit));
    const size_t rank = cholesky_ ? varying_.size() : whitener_.count;
    fit.dependent = varying_.size() - rank;
    if (l2_ > 0 || x_.rows() <= rank || rank == 0) return fit;
    if (cholesky_) whitener_ = cholesky_->Whitener();
    const double variance = mean_square * x_.rows() / static_cast<double>(x_.rows() - rank);
    fit.uncertainty = {x_.rows(), rank, std::sqrt(variance), AsCoefficients(whitener_)};
    return fit;
  }

 private:
  double Penalty(size_t column) const { return column == shape_.constant() ? 0 : l2_; }

  // Sets varying_, variances_ and either cholesky_ or whitener_.
  absl::Status Factorise() {
    ASSIGN_OR_RETURN(Symmetric gram, Gram(x_, weights_, "multiplying features", context_));
    const size_t constant = shape_.constant();
    for (size_t j = 0; j < gram.side; ++j) {
      const double mean = j == constant ? 0 : gram(std::max(j, constant), std::min(j, constant));
      const double variance = gram(j, j) - mean * mean;
      if (!(variance > 1e-14 * gram(j, j))) continue;
      varying_.push_back(j);
      variances_.push_back(variance);
    }
    gram = gram.Select(varying_);
    for (size_t i = 0; i < gram.side; ++i) gram(i, i) += Penalty(varying_[i]);
    if (x_.entries() > kSmallEntries) {
      cholesky_ = Cholesky::Of(gram);
      if (cholesky_ && cholesky_->SmallestScaledEigenvalue() > kWellConditioned) {
        return absl::OkStatus();
      }
      cholesky_.reset();
    }
    return Whiten(gram);
  }

  absl::Status Whiten(const Symmetric& gram) {
    double shift = kRelativeShift;
    std::optional<Cholesky> shifted = Cholesky::Of(Shifted(gram, shift));
    while (!shifted) {
      RETURN_IF_ERROR(context_.CheckCancelled());
      shift *= 100;
      if (shift > 1) return Invalid("the features are too large or too small to multiply");
      shifted = Cholesky::Of(Shifted(gram, shift));
    }
    const Columns rough = shifted->Whitener();
    shifted.reset();
    ASSIGN_OR_RETURN(const Symmetric second, WhitenedGram(rough));
    ASSIGN_OR_RETURN(const RankSplit split,
                     SplitByRank(second, kNegligible * kNegligible / shift, context_));
    ASSIGN_OR_RETURN(whitener_, Product(rough, split.whitener, context_));
    if (split.null.count == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Columns null, Product(rough, split.null, context_));
    return ProjectOff(null);
  }

  Symmetric Shifted(Symmetric gram, double shift) const {
    for (size_t i = 0; i < gram.side; ++i) {
      const double offset = varying_[i] < shape_.dense ? x_.Offset(varying_[i]) : 0;
      gram(i, i) +=
          shift * (gram(i, i) + std::min(offset * offset, kMostOffset * kMostOffset * gram(i, i)));
    }
    return gram;
  }

  // T' (X' W X / n + l2 I) T, from the products X T rather than from the Gram matrix.
  absl::StatusOr<Symmetric> WhitenedGram(const Columns& t) {
    const MatrixShape whitened = {.dense = t.count};
    const size_t side = whitened.stride();
    const Doubles coefficients = AsCoefficients(t, side);
    const Pass pass = {.sums = side * side,
                       .work = (x_.entries() + x_.rows() * side) * side,
                       .block_rows = kGramBlockRows,
                       .stage = "orthogonalising features"};
    const auto add = [&](const RowBlock& block, size_t first, double* sums, Scratch& scratch) {
      double* products = scratch.Get(2 * block.rows * side);
      kernels::Multiply(block, coefficients.data(), side, products);
      kernels::AddGram({whitened, block.rows, products},
                       weights_.empty() ? nullptr : &weights_[first], products + block.rows * side,
                       sums);
    };
    Doubles sums;
    RETURN_IF_ERROR(SumOverBlocks(x_, pass, context_, add, sums));
    Symmetric gram = {t.count, Doubles(t.count * t.count)};
    if (l2_ > 0) {
      const Columns penalised = ScaleRows(t, [&](size_t i) { return Penalty(varying_[i]); });
      ASSIGN_OR_RETURN(Columns penalty, TransposedProduct(t, penalised, context_));
      gram.values = std::move(penalty.values);
    }
    for (size_t i = 0; i < gram.side; ++i) {
      for (size_t j = 0; j <= i; ++j) gram(i, j) += sums[i * side + j] / x_.rows();
    }
    return gram;
  }

  // Takes from whitener_ its part along `null`, measured over standardised features.
  absl::Status ProjectOff(const Columns& null) {
    const Columns measured = ScaleRows(
        null, [&](size_t i) { return varying_[i] == shape_.constant() ? 0 : variances_[i]; });
    ASSIGN_OR_RETURN(Columns overlap, TransposedProduct(measured, null, context_));
    const std::optional<Cholesky> factor = Cholesky::Of({null.count, std::move(overlap.values)});
    if (!factor) return absl::OkStatus();  // Still a solution, if not quite the shortest.
    ASSIGN_OR_RETURN(Columns along, TransposedProduct(measured, whitener_, context_));
    factor->Solve(along.values);
    ASSIGN_OR_RETURN(const Columns part, Product(null, along, context_));
    AddScaled(-1, part.values, whitener_.values);
    return absl::OkStatus();
  }

  static Columns ScaleRows(Columns a, absl::FunctionRef<double(size_t)> factor) {
    for (size_t j = 0; j < a.count; ++j) {
      for (size_t i = 0; i < a.rows; ++i) a(i, j) *= factor(i);
    }
    return a;
  }

  // `t` over all columns, with zeros for any outputs beyond its own.
  Doubles AsCoefficients(const Columns& t, size_t outputs = 0) const {
    outputs = std::max(outputs, t.count);
    Doubles coefficients(shape_.columns() * outputs);
    for (size_t k = 0; k < t.count; ++k) {
      for (size_t i = 0; i < t.rows; ++i) {
        coefficients[shape_.Coefficient(varying_[i], k, outputs)] = t(i, k);
      }
    }
    return coefficients;
  }

  // The inverse of the Hessian times `gradient`, both over the varying columns.
  Doubles NewtonStep(Doubles gradient) const {
    if (cholesky_) {
      cholesky_->Solve(gradient);
      return gradient;
    }
    Doubles step(gradient.size());
    for (size_t k = 0; k < whitener_.count; ++k) {
      const std::span column(&whitener_.values[k * whitener_.rows], whitener_.rows);
      AddScaled(Dot(column, gradient), column, step);
    }
    return step;
  }

  // The sums X' W (X w - y), followed by the weighted sum of squared errors.
  absl::StatusOr<Doubles> Errors(std::span<const long double> w, bool extended) {
    const Doubles rounded(w.begin(), w.end());
    const Pass pass = {
        .sums = w.size() + 1, .work = 8 * x_.entries(), .block_rows = BlockRows(shape_.stride())};
    const auto add = [&](const RowBlock& block, size_t first, double* sums, Scratch& scratch) {
      double* errors = scratch.Get(block.rows);
      if (!extended) kernels::Multiply(block, rounded.data(), 1, errors);
      double squares = 0;
      for (size_t r = 0; r < block.rows; ++r) {
        const double error = extended
                                 ? static_cast<double>(ExtendedScore(block, r, w) - y_[first + r])
                                 : errors[r] - y_[first + r];
        errors[r] = weights_.empty() ? error : error * weights_[first + r];
        squares += error * errors[r];
      }
      sums[w.size()] += squares;
      kernels::AddTransposedProduct(block, errors, 1, sums);
    };
    Doubles sums;
    RETURN_IF_ERROR(SumOverBlocks(x_, pass, context_, add, sums));
    return sums;
  }

  // Takes Newton steps until they stop shrinking. Returns the mean squared error.
  absl::StatusOr<double> Refine(LeastSquaresFit& fit) {
    const bool extended = x_.entries() <= kSmallEntries || (!cholesky_ && shape_.dense < 32);
    const int most_rounds = cholesky_ ? 2 : 8;
    std::vector<long double> w(shape_.columns());
    // Keeps the digits that an offset of the target would take.
    if (x_.has_intercept()) w[shape_.constant()] = y_[0];
    double mean_square = 0;
    double last_gain = std::numeric_limits<double>::infinity();
    for (int round = 0; round < most_rounds; ++round) {
      ASSIGN_OR_RETURN(const Doubles sums, Errors(w, extended && round > 0));
      Doubles gradient;
      for (const size_t j : varying_) {
        gradient.push_back(sums[j] / x_.rows() + Penalty(j) * static_cast<double>(w[j]));
      }
      const Doubles step = NewtonStep(gradient);
      const double gain = Dot(gradient, step);
      mean_square = std::max(0.0, sums.back() / x_.rows() - gain);
      if (round > 1 && !(gain < last_gain / 16)) break;
      last_gain = gain;
      for (size_t i = 0; i < step.size(); ++i) w[varying_[i]] -= step[i];
    }
    fit.coefficients.assign(w.begin(), w.end());
    for (size_t j = 0; extended && j < w.size(); ++j) {
      fit.corrections.push_back(static_cast<double>(w[j] - fit.coefficients[j]));
    }
    return mean_square;
  }

  const Matrix& x_;
  const MatrixShape shape_;
  const std::span<const double> y_;
  const std::span<const double> weights_;
  const double l2_;
  FitContext& context_;

  std::vector<size_t> varying_;  // The intercept, and the columns that are no multiple of it.
  std::vector<double> variances_;
  std::optional<Cholesky> cholesky_;
  Columns whitener_;
};

}  // namespace

absl::StatusOr<LeastSquaresFit> SolveLeastSquares(const Matrix& x, std::span<const double> y,
                                                  std::span<const double> weights, double l2,
                                                  FitContext& context) {
  return Solver(x, y, weights, l2, context).Solve();
}

}  // namespace learnd
