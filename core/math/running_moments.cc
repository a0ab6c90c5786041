#include "core/math/running_moments.h"

#include "core/math/kernels/triangles.h"

namespace learnd {

using kernels::TriangleSize;

template <class WeightOf>
void RunningMoments::AddPoint(std::span<const double> x, WeightOf weight_of) {
  const size_t size = x.size();
  if (scratch_.size() != size) {
    weights_.resize(size, weight_);
    means_.resize(size);
    products_.resize(full_ ? TriangleSize(size) : size);
    scratch_.resize(size);
  }
  double* __restrict weights = weights_.data();
  double* __restrict means = means_.data();
  double* __restrict scaled = scratch_.data();
  // Nearly every element has the weights of the one before, whose factors then serve again.
  std::pair<double, double> last = {-1, -1};
  double share = 0;
  double root = 0;
  for (size_t i = 0; i < size; ++i) {
    const double weight = weight_of(i);
    scaled[i] = 0;
    if (std::isnan(x[i]) || weight == 0) continue;
    if (last != std::pair(weights[i], weight)) {
      last = {weights[i], weight};
      share = weight / (weights[i] + weight);
      root = std::sqrt(weights[i] * share);
    }
    const double deviation = x[i] - means[i];
    weights[i] += weight;
    means[i] += share * deviation;
    scaled[i] = root * deviation;
  }
  if (full_) return kernels::AddOuterTriangle(scaled, size, products_.data());
  for (size_t i = 0; i < size; ++i) products_[i] += scaled[i] * scaled[i];
}

void RunningMoments::Add(std::span<const double> x, double weight) {
  AddPoint(x, [weight](size_t /*i*/) { return weight; });
  weight_ += weight;
}

void RunningMoments::Merge(const RunningMoments& other) {
  if (other.weight_ == 0) return;
  AddPoint(other.means_, [&](size_t i) { return other.weights_[i]; });
  AddScaled(1, other.products_, products_);
  weight_ += other.weight_;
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
