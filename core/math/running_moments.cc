#include "core/math/running_moments.h"

#include "core/math/kernels/triangles.h"

namespace learnd {

using kernels::TriangleSize;

void RunningMoments::Add(std::span<const double> x, double weight) {
  const size_t size = x.size();
  weights_.resize(size, weight_);
  means_.resize(size);
  products_.resize(full_ ? TriangleSize(size) : size);
  scratch_.resize(size);
  // Nearly every element has had the weight of the one before, whose factors then serve again.
  double before = -1;
  double share = 0;
  double root = 0;
  for (size_t i = 0; i < size; ++i) {
    scratch_[i] = 0;
    if (std::isnan(x[i])) continue;
    if (weights_[i] != before) {
      before = weights_[i];
      share = weight / (before + weight);
      root = std::sqrt(before * share);
    }
    const double deviation = x[i] - means_[i];
    weights_[i] += weight;
    means_[i] += share * deviation;
    scratch_[i] = root * deviation;
  }
  weight_ += weight;
  if (full_) return kernels::AddOuterTriangle(scratch_.data(), size, products_.data());
  for (size_t i = 0; i < size; ++i) products_[i] += scratch_[i] * scratch_[i];
}

double RunningMoments::Variance(size_t i) const {
  return weights_[i] > 0 ? products_[full_ ? TriangleSize(i) + i : i] / weights_[i] : 0;
}

Symmetric RunningMoments::Covariance() const {
  Symmetric covariance = {width(), Doubles(width() * width())};
  std::vector<double> factors;
  for (const double weight : weights_) factors.push_back(weight > 0 ? 1 / std::sqrt(weight) : 0);
  for (size_t i = 0; i < width(); ++i) {
    for (size_t j = 0; j <= i; ++j)
      covariance(i, j) = products_[TriangleSize(i) + j] * factors[i] * factors[j];
  }
  return covariance;
}

void RunningMoments::Save(StateWriter state) const {
  state.Scalar("weight", weight_);
  state.Array("weights", weights_);
  state.Array("means", means_);
  state.Array("products", products_);
}

absl::Status RunningMoments::Load(const StateReader& state, size_t most_width) {
  ASSIGN_OR_RETURN(weight_, state.Scalar<double>("weight"));
  ASSIGN_OR_RETURN(means_, state.Array<double>("means"));
  if (width() > most_width) return state.Damaged("it has too many means");
  ASSIGN_OR_RETURN(weights_, state.Array<double>("weights", width()));
  ASSIGN_OR_RETURN(products_,
                   state.Array<double>("products", full_ ? TriangleSize(width()) : width()));
  return absl::OkStatus();
}

}  // namespace learnd
