#include "core/learners/cluster/lloyd.h"

#include <numeric>

#include "core/learners/cluster/distance_rows.h"
#include "core/math/cancellable.h"
#include "core/math/draws.h"
#include "core/math/kernels/distances.h"
#include "core/math/quick_random.h"

namespace learnd {
namespace {

void AddPoint(const Point& point, double factor, double* __restrict sums) {
  const float* dense = point.dense.data();
  for (size_t j = 0; j < point.dense.size(); ++j) sums[j] += factor * dense[j];
  for (size_t e = 0; e < point.indices.size(); ++e)
    sums[point.dense.size() + point.indices[e]] += factor * point.values[e];
}

// Each centre is the best of a few points that are drawn by their squared distance from the centres
// so far. Also gives the points' mean variance, for which the first such distances serve.
absl::Status Seed(const Points& all, const LloydSettings& settings, const FitContext& context,
                  Centres& centres, double& variance) {
  const size_t most = std::max(32 * settings.k, (1 << 21) / (all.width() + 64));
  const Points points =
      most < all.rows() ? all.Gather(SampleRows(all.rows(), most, settings.seed)) : all;
  const DistanceRows distances(points);
  QuickRandom random(~settings.seed);
  struct Trial {
    size_t row = 0;
    double potential = 0;
    std::vector<float> nearest;
  };
  std::vector<float> nearest(distances.padded(), INFINITY);
  std::vector<Trial> trials(2 + static_cast<size_t>(std::log(settings.k)), {0, 0, nearest});
  while (centres.size() < settings.k) {
    IndexDrawer drawer;
    for (size_t row = 0; row < points.rows(); ++row)
      drawer.Add(centres.size() == 0 ? 1 : nearest[row]);
    for (Trial& trial : trials) trial.row = drawer.Draw(random.Uniform());
    const std::span tried(trials.data(), centres.size() == 0 ? 1 : trials.size());
    RETURN_IF_ERROR(TryInRuns(tried.size(), points.dense().size() < 1 << 16 ? tried.size() : 1,
                              context, [&](size_t begin, size_t end) {
                                for (Trial& trial : tried.subspan(begin, end - begin)) {
                                  distances.Squared(points[trial.row], trial.nearest.data());
                                  for (size_t row = 0; row < points.rows(); ++row)
                                    trial.nearest[row] = std::min(trial.nearest[row], nearest[row]);
                                  trial.potential =
                                      std::reduce(trial.nearest.data(),
                                                  trial.nearest.data() + points.rows(), 0.0);
                                }
                                return absl::OkStatus();
                              }));
    Trial& best = *std::ranges::min_element(tried, {}, &Trial::potential);
    if (centres.size() == 0) variance = best.potential / 2 / points.rows() / centres.length();
    centres.Move(centres.size(), points[best.row], 1);
    std::swap(nearest, best.nearest);
    if (best.potential == 0) break;
  }
  return absl::OkStatus();
}

// The nearest centre has the least |c|^2 / 2 - x . c.
absl::Status Assign(const Points& points, const Centres& centres, const FitContext& context,
                    std::span<int32_t> clusters) {
  const size_t count = kernels::PadColumns(centres.size());
  const size_t width = points.width();
  AlignedVector<float> columns(count * centres.length());
  AlignedVector<float> offsets(count, INFINITY);
  for (size_t k = 0; k < centres.size(); ++k) {
    offsets[k] = static_cast<float>(Dot(centres[k], centres[k]) / 2);
    for (size_t j = 0; j < centres.length(); ++j)
      columns[j * count + k] = static_cast<float>(centres[k][j]);
  }
  constexpr size_t kBlock = 48;
  const size_t run = kBlock * (1 + (1 << 16) / (count * (width + 8)));
  return TryInRuns(points.rows(), run, context, [&](size_t first, size_t end) {
    AlignedVector<float> scores(kBlock * count);
    for (size_t begin = first; begin < end; begin += kBlock) {
      const size_t rows = std::min(kBlock, end - begin);
      kernels::SubtractDots(points.dense().data() + begin * width, rows, width, columns.data(),
                            count, offsets.data(), scores.data());
      for (size_t row = 0; points.sparse_entries() > 0 && row < rows; ++row) {
        const Point point = points[begin + row];
        for (size_t e = 0; e < point.indices.size(); ++e) {
          const float* column = &columns[(width + point.indices[e]) * count];
          for (size_t k = 0; k < count; ++k) scores[row * count + k] -= point.values[e] * column[k];
        }
      }
      kernels::FindLeast(scores.data(), rows, count, &clusters[begin]);
    }
    return absl::OkStatus();
  });
}

}  // namespace

void Centres::Grow(size_t index) {
  if (index < size()) return;
  values_.resize(values_.size() + length_);
  narrow_.resize(narrow_.size() + width_);
  sparse_squares_.push_back(0);
}

void Centres::Derive(size_t index) {
  const std::span centre = (*this)[index];
  std::copy_n(centre.data(), width_, narrow_.data() + index * width_);
  if (length_ > width_)
    sparse_squares_[index] = Dot(centre.subspan(width_), centre.subspan(width_));
}

void Centres::Set(size_t index, std::span<const double> centre) {
  Grow(index);
  std::ranges::copy(centre, values_.data() + index * length_);
  Derive(index);
}

void Centres::Move(size_t index, const Point& point, double step) {
  Grow(index);
  double* centre = values_.data() + index * length_;
  for (size_t j = 0; j < length_; ++j) centre[j] *= 1 - step;
  AddPoint(point, step, centre);
  Derive(index);
}

double Centres::SquaredDistance(const Point& point, size_t index) const {
  double sparse = sparse_squares_[index];
  for (size_t e = 0; e < point.indices.size(); ++e) {
    sparse += point.values[e] *
              (point.values[e] - 2 * values_[index * length_ + width_ + point.indices[e]]);
  }
  return kernels::SumOfPowers(point.dense.data(), narrow_.data() + index * width_, width_, 2) +
         std::max(sparse, 0.0);
}

std::pair<size_t, double> Centres::Nearest(const Point& point) const {
  std::pair<size_t, double> best = {0, INFINITY};
  for (size_t index = 0; index < size(); ++index) {
    const double distance = SquaredDistance(point, index);
    if (distance < best.second) best = {index, distance};
  }
  return best;
}

absl::StatusOr<Partition> RunLloyd(const Points& points, size_t sparse_width,
                                   const LloydSettings& settings, const FitContext& context) {
  Partition result{Centres(points.width(), sparse_width), std::vector<int32_t>(points.rows(), -1)};
  Centres& centres = result.centres;
  double variance = 0;
  RETURN_IF_ERROR(Seed(points, settings, context, centres, variance));
  const size_t length = centres.length();
  result.sizes.resize(centres.size());
  std::vector<double> sums(centres.size() * length);
  std::vector<double> mean(length);
  std::vector<int32_t> next(points.rows());
  for (bool settled = false;; ++result.iterations) {
    RETURN_IF_ERROR(Assign(points, centres, context, next));
    // Only the points that changed cluster change the sums. Each half of the clusters is one job.
    ParallelFor(points.dense().size() < 1 << 16 ? 1 : 2, [&](size_t half) {
      const size_t halves = points.dense().size() < 1 << 16 ? 1 : 2;
      const auto first = static_cast<int32_t>(centres.size() * half / halves);
      const auto end = static_cast<int32_t>(centres.size() * (half + 1) / halves);
      std::vector<double> changes(centres.size());
      const auto add = [&](size_t row, int32_t cluster, double sign) {
        if (cluster < first || cluster >= end) return;
        AddPoint(points[row], sign, sums.data() + cluster * length);
        changes[cluster] += sign;
      };
      for (size_t row = 0; row < next.size(); ++row) {
        if (next[row] == result.clusters[row]) continue;
        add(row, result.clusters[row], -1);
        add(row, next[row], 1);
      }
      for (int32_t k = first; k < end; ++k) result.sizes[k] += changes[k];
    });
    std::swap(next, result.clusters);
    if (settled || result.iterations == settings.max_iterations || next == result.clusters) break;
    double moved = 0;
    for (size_t k = 0; k < centres.size(); ++k) {
      if (result.sizes[k] == 0) continue;
      for (size_t j = 0; j < length; ++j) {
        mean[j] = sums[k * length + j] / result.sizes[k];
        moved += (mean[j] - centres[k][j]) * (mean[j] - centres[k][j]);
      }
      centres.Set(k, mean);
    }
    settled = moved <= settings.tolerance * variance;
  }
  constexpr size_t kRun = 4096;
  std::vector<double> parts(points.rows() / kRun + 1);
  RETURN_IF_ERROR(TryInRuns(points.rows(), kRun, context, [&](size_t begin, size_t end) {
    double sum = 0;
    for (size_t row = begin; row < end; ++row)
      sum += centres.SquaredDistance(points[row], result.clusters[row]);
    parts[begin / kRun] = sum;
    return absl::OkStatus();
  }));
  result.inertia = std::reduce(parts.begin(), parts.end());
  return result;
}

}  // namespace learnd
