#include "core/learners/cluster/mixture.h"

#include <numeric>

#include "core/math/decompositions.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

RowBlock Squares(const RowBlock& block, double* __restrict out) {
  const size_t count = block.rows * block.shape.stride();
  for (size_t i = 0; i < count; ++i) out[i] = block.dense[i] * block.dense[i];
  return {block.shape, block.rows, out};
}

}  // namespace

size_t Mixture::FreeParameters() const {
  return size() * (1 + width() + (full_ ? width() * (width() + 1) / 2 : width())) - 1;
}

double Mixture::covariance(size_t k, size_t i, size_t j) const {
  if (!full_) return i == j ? covariances_[k * width() + i] : 0;
  return covariances_[(k * width() + std::max(i, j)) * width() + std::min(i, j)];
}

bool Mixture::Derive() {
  const size_t stride = shape_.stride();
  const double log_of_tau = std::log(2 * std::numbers::pi);
  coefficients_.assign(size() * stride * (full_ ? width() : 2), 0);
  offsets_.clear();
  for (size_t k = 0; k < size(); ++k) {
    double& offset = offsets_.emplace_back(std::log(weights_[k]) - 0.5 * log_of_tau * width());
    if (!full_) {
      for (size_t i = 0; i < width(); ++i) {
        const double variance = covariance(k, i, i);
        coefficients_[k * stride + i] = mean(k, i) / variance;
        coefficients_[(size() + k) * stride + i] = -0.5 / variance;
        offset -= 0.5 * (std::log(variance) + mean(k, i) * mean(k, i) / variance);
      }
      coefficients_[k * stride + width()] = offset;
      continue;
    }
    const double* own = &covariances_[k * width() * width()];
    const std::optional<Cholesky> factor =
        Cholesky::Of({width(), Doubles(own, own + width() * width())});
    if (!factor) return false;
    const Columns whitener = factor->Whitener();
    for (size_t i = 0; i < width(); ++i) {
      double* row = &coefficients_[(k * width() + i) * stride];
      std::copy_n(&whitener.values[i * width()], i + 1, row);
      row[width()] = -kernels::Dot(row, &means_[k * width()], i + 1);
      offset += std::log(whitener(i, i));
    }
  }
  return AllFinite(offsets_);
}

void Mixture::Explain(const RowBlock& block, Scratch& scratch, double* shares, double* logs) const {
  const size_t stride = shape_.stride();
  double* work = scratch.Get(block.rows * (stride + size()));
  if (full_) {
    for (size_t k = 0; k < size(); ++k) {
      kernels::Multiply(block, &coefficients_[k * width() * stride], width(), work);
      for (size_t row = 0; row < block.rows; ++row) {
        const double* z = work + row * width();
        shares[row * size() + k] =
            offsets_[k] - 0.5 * std::transform_reduce(z, z + width(), z, 0.0);
      }
    }
  } else {
    double* curved = work + block.rows * stride;
    kernels::Multiply(block, coefficients_.data(), size(), shares);
    kernels::Multiply(Squares(block, work), &coefficients_[size() * stride], size(), curved);
    kernels::AddScaled(1, curved, shares, block.rows * size());
  }
  for (size_t row = 0; row < block.rows; ++row) {
    // Far smaller shares would be denormal numbers, which are slow.
    const std::span own(shares + row * size(), size());
    const double floor = std::ranges::max(own) - 300;
    for (double& value : own) value = std::max(value, floor);
    logs[row] = Softmax(own);
  }
}

void Mixture::Tally(const RowBlock& block, const double* shares, Scratch& scratch,
                    double* sums) const {
  const size_t stride = shape_.stride();
  double* work = scratch.Get(block.rows * (2 * stride + 1));
  if (!full_) {
    kernels::AddTransposedProduct(block, shares, size(), sums);
    return kernels::AddTransposedProduct(Squares(block, work), shares, size(),
                                         sums + size() * stride);
  }
  // Most rows have no share to speak of in most components.
  double* rows = work + block.rows * stride;
  double* weights = rows + block.rows * stride;
  for (size_t k = 0; k < size(); ++k) {
    size_t count = 0;
    for (size_t row = 0; row < block.rows; ++row) {
      if (shares[row * size() + k] < 1e-20) continue;
      std::copy_n(block.dense + row * stride, stride, rows + count * stride);
      weights[count++] = shares[row * size() + k];
    }
    if (count > 0) kernels::AddGram({shape_, count, rows}, weights, work, sums + k * SumsOfEach());
  }
}

void Mixture::Maximise(const double* sums, double ridge) {
  const size_t stride = shape_.stride();
  means_.clear();
  covariances_.assign(size() * width() * (full_ ? width() : 1), 0);
  for (size_t k = 0; k < size(); ++k) {
    const double* linear = full_ ? sums + k * SumsOfEach() + width() * stride : sums + k * stride;
    weights_[k] = linear[width()] + 1e-15;
    for (size_t i = 0; i < width(); ++i) {
      means_.push_back(linear[i] / weights_[k]);
      const double* products =
          full_ ? sums + k * SumsOfEach() + i * stride : sums + (size() + k) * stride;
      double* out = &covariances_[(full_ ? k * width() + i : k) * width()];
      for (size_t j = full_ ? 0 : i; j <= i; ++j)
        out[j] = products[j] / weights_[k] - mean(k, i) * mean(k, j);
      out[i] = std::max(out[i], 0.0) + ridge + 1e-13 * products[i] / weights_[k];
    }
  }
  const double total = std::reduce(weights_.begin(), weights_.end());
  for (double& weight : weights_) weight /= total;
}

absl::StatusOr<Mixture> Mixture::Fit(const Matrix& x, std::span<const int32_t> clusters,
                                     size_t count, const Settings& settings, FitContext& context,
                                     std::vector<double>& history) {
  Mixture mixture(x.shape(), settings.full);
  mixture.weights_.resize(count);
  const size_t likelihood = count * mixture.SumsOfEach();  // Its place among the sums.
  const Pass pass = {
      .sums = likelihood + 1, .work = x.rows() * (likelihood + 64 * count), .block_rows = 96};
  Doubles sums;
  for (size_t round = 0;; ++round) {
    const auto add = [&](const RowBlock& block, size_t first, double* own, Scratch& scratch) {
      std::vector<double> shares(block.rows * (count + 1));
      double* logs = &shares[block.rows * count];
      if (round > 0) mixture.Explain(block, scratch, shares.data(), logs);
      for (size_t row = 0; round == 0 && row < block.rows; ++row)
        shares[row * count + clusters[first + row]] = 1;
      own[likelihood] += std::reduce(logs, logs + block.rows);
      mixture.Tally(block, shares.data(), scratch, own);
    };
    RETURN_IF_ERROR(SumOverBlocks(x, pass, context, add, sums));
    if (round > 0) history.push_back(sums[likelihood]);
    if (round == settings.max_iterations ||
        (round > 1 && !(history.back() - history.end()[-2] > settings.tolerance * x.rows()))) {
      return mixture;
    }
    mixture.Maximise(sums.data(), settings.ridge);
    if (!mixture.Derive()) return Invalid("a component collapsed; raise ridge, or lower k");
  }
}

// Solves W x = z for standard normal z.
void Mixture::Sample(size_t k, Random& random, std::span<double> out) const {
  for (size_t i = 0; i < width(); ++i) {
    if (!full_) {
      out[i] = mean(k, i) + std::sqrt(covariance(k, i, i)) * random.Normal();
      continue;
    }
    const double* row = &coefficients_[(k * width() + i) * shape_.stride()];
    out[i] = (random.Normal() - row[width()] - kernels::Dot(row, out.data(), i)) / row[i];
  }
}

void Mixture::Save(StateWriter state) const {
  state.Scalar<uint8_t>("full", full_);
  state.Array("weights", weights_);
  state.Array("means", means_);
  state.Array("covariances", covariances_);
}

absl::StatusOr<Mixture> Mixture::Load(const StateReader& state, MatrixShape shape) {
  ASSIGN_OR_RETURN(const uint8_t full, state.Scalar<uint8_t>("full"));
  Mixture mixture(shape, full != 0);
  ASSIGN_OR_RETURN(mixture.weights_, state.Array<double>("weights"));
  ASSIGN_OR_RETURN(mixture.means_, state.Array<double>("means", mixture.size() * shape.dense));
  ASSIGN_OR_RETURN(
      mixture.covariances_,
      state.Array<double>("covariances", mixture.means_.size() * (full != 0 ? shape.dense : 1)));
  if (shape.sparse > 0 || mixture.means_.empty() || !mixture.Derive())
    return state.Damaged("its Gaussians are impossible");
  return mixture;
}

}  // namespace learnd
