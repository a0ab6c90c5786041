#include <numeric>

#include "core/math/descent.h"
#include "core/math/random.h"

namespace learnd {
namespace {

absl::Status Diverged(double learning_rate, size_t iteration) {
  return Invalid("gradient descent diverged in iteration ", iteration, ": learning_rate ",
                 learning_rate, " is too large for these features; lower it, set it to auto, or ",
                 "leave scale at auto");
}

// The trace of the loss's Hessian is at most this, so its inverse is a safe step.
double TraceBound(const Objective& objective, const Descent& descent) {
  const Doubles& diagonal = descent.diagonal();
  const double l2 = objective.terms().l2;
  const double start = objective.x().has_intercept() ? diagonal[objective.x().shape().constant()]
                                                     : objective.CurvatureBound();
  double trace = 0;
  for (size_t j = 0; j < diagonal.size(); ++j) {
    trace += diagonal[j] - (j == objective.x().shape().constant() ? 0 : l2);
  }
  return std::max(trace * objective.CurvatureBound() / start, 1e-300);
}

// The squared length of one row.
double SquaredLength(const RowBlock& block, size_t row) {
  const std::span dense(block.dense + row * block.shape.stride(), block.shape.stride());
  double sum = Dot(dense, dense);
  if (block.offsets == nullptr) return sum;
  for (size_t e = block.offsets[row]; e < block.offsets[row + 1]; ++e) {
    sum += static_cast<double>(block.values[e]) * block.values[e];
  }
  return sum;
}

// Makes passes over the rows in a new random order each time.
class StochasticPasses {
 public:
  StochasticPasses(const Objective& objective, const OptimiserOptions& options, double first_rate)
      : objective_(objective),
        terms_(objective.terms()),
        batch_size_(std::min(options.batch_size, objective.x().rows())),
        first_rate_(first_rate),
        guarded_(!options.learning_rate),
        random_(options.seed),
        order_(objective.x().rows()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  // Steps `w` through all rows, and sets `mean` to its average on the way, which is less noisy.
  absl::Status Run(Doubles& w, Doubles& mean) {
    const Matrix& x = objective_.x();
    random_.Shuffle(std::span(order_));
    mean.assign(w.size(), 0);
    const size_t block_rows =
        std::max<size_t>(BlockRows(x.shape().stride()) / batch_size_, 1) * batch_size_;
    // The penalties touch every coefficient, so they wait until the rows have cost as much.
    const size_t period = w.size() / terms_.outputs / (x.entries() / x.rows());
    size_t waiting = 0;
    double owed_rate = 0;
    for (size_t first = 0; first < x.rows(); first += block_rows) {
      RETURN_IF_ERROR(objective_.context().CheckCancelled());
      const auto rows = std::span(order_).subspan(first, std::min(block_rows, x.rows() - first));
      const RowBlock block = x.Gather(rows, buffer_);
      const kernels::RowTargets targets = GatherTargets(rows);
      for (size_t begin = 0; begin < block.rows; begin += batch_size_) {
        const size_t end = std::min(begin + batch_size_, block.rows);
        owed_rate += Step(block.Slice(begin, end), targets.From(begin), w);
        waiting += end - begin;
        if (waiting < period && first + end < x.rows()) continue;
        objective_.Shrink(owed_rate * terms_.l1, owed_rate * terms_.l2, w);
        AddScaled(static_cast<double>(waiting) / x.rows(), w, mean);
        waiting = 0;
        owed_rate = 0;
      }
    }
    return absl::OkStatus();
  }

 private:
  kernels::RowTargets GatherTargets(std::span<const uint32_t> rows) {
    const auto gather = [&](const auto* all, auto& some) -> decltype(all) {
      if (all == nullptr) return nullptr;
      some.clear();
      for (const uint32_t row : rows) some.push_back(all[row]);
      return some.data();
    };
    return {gather(terms_.targets.values, values_), gather(terms_.targets.classes, classes_),
            gather(terms_.targets.weights, weights_)};
  }

  // Steps down the loss of one batch, and returns the rate that it used.
  double Step(const RowBlock& batch, kernels::RowTargets targets, Doubles& w) {
    const size_t count = batch.rows * terms_.outputs;
    double* slopes = scratch_.Get(count + batch.rows);
    kernels::Multiply(batch, w.data(), terms_.outputs, slopes);
    kernels::ScoresToSlopes(terms_.loss, targets, batch.rows, terms_.outputs, slopes,
                            slopes + count);
    const auto size = static_cast<double>(batch_size_);
    double rate = first_rate_ / std::sqrt(1 + static_cast<double>(rows_seen_) / order_.size());
    if (guarded_) {
      // An outlying or heavy row would otherwise overshoot.
      double trace = 0;
      for (size_t r = 0; r < batch.rows; ++r) {
        trace += SquaredLength(batch, r) * (targets.weights ? targets.weights[r] : 1);
      }
      rate = std::min(rate, 2 * size / (trace * objective_.CurvatureBound()));
    }
    for (size_t i = 0; i < count; ++i) slopes[i] *= -rate / size;
    kernels::AddTransposedProduct(batch, slopes, terms_.outputs, w.data());
    rows_seen_ += batch.rows;
    return rate * static_cast<double>(batch.rows) / size;
  }

  const Objective& objective_;
  const Objective::Terms& terms_;
  const size_t batch_size_;
  const double first_rate_;
  const bool guarded_;
  Random random_;
  std::vector<uint32_t> order_;
  size_t rows_seen_ = 0;
  BlockBuffer buffer_;
  Scratch scratch_;
  std::vector<double> values_;
  std::vector<int32_t> classes_;
  std::vector<double> weights_;
};

}  // namespace

absl::StatusOr<Optimum> MinimiseByGradientDescent(Objective& objective, Doubles w,
                                                  const OptimiserOptions& options) {
  Descent descent(objective, options);
  RETURN_IF_ERROR(descent.Start(std::move(w)));
  const double first_value = descent.point().value;
  double rate =
      options.learning_rate.value_or(1 / (TraceBound(objective, descent) + objective.terms().l2));
  const auto place = [&](double step, Doubles& trial) {
    trial = descent.point().w;
    AddScaled(-step * rate, descent.point().gradient, trial);
    objective.Shrink(step * rate * objective.terms().l1, 0, trial);
  };
  Objective::Point next;
  while (descent.Continue()) {
    if (options.learning_rate) {
      place(1, next.w);
      RETURN_IF_ERROR(objective.Evaluate(next));
      if (!(next.value <= first_value * (1 + 1e-9))) return Diverged(rate, descent.iterations());
      descent.MoveTo(next);
      continue;
    }
    ASSIGN_OR_RETURN(const bool moved, descent.Search(place));
    if (!moved) {
      descent.Settle();
      break;
    }
    Doubles step = descent.point().w;
    AddScaled(-1, descent.previous().w, step);
    const double curvature =
        kernels::DotWithDifference(step.data(), descent.point().gradient.data(),
                                   descent.previous().gradient.data(), step.size());
    if (curvature > 0) rate = Dot(step, step) / curvature;
  }
  return std::move(descent).Finish();
}

absl::StatusOr<Optimum> MinimiseByStochasticDescent(Objective& objective, Doubles w,
                                                    const OptimiserOptions& options) {
  constexpr int kPatience = 10;
  Descent descent(objective, options);
  RETURN_IF_ERROR(descent.Start(w));
  const double first_value = descent.point().value;
  // Single rows are so noisy that they do better well below the safe step.
  const double share = std::min(1.0, 0.25 * std::sqrt(static_cast<double>(options.batch_size)));
  const double rate = options.learning_rate.value_or(share / TraceBound(objective, descent));
  StochasticPasses passes(objective, options, rate);
  Objective::Point next;
  int idle_passes = 0;
  while (descent.Continue()) {
    RETURN_IF_ERROR(passes.Run(w, next.w));
    if (objective.terms().l1 > 0) {
      for (size_t i = 0; i < w.size(); ++i) next.w[i] = w[i] == 0 ? 0 : next.w[i];
    }
    RETURN_IF_ERROR(objective.Evaluate(next));
    if (!std::isfinite(next.value)) return Diverged(rate, descent.iterations());
    const double best = descent.point().value;
    idle_passes = next.value < best * (1 - options.tolerance) ? 0 : idle_passes + 1;
    if (next.value < best) descent.MoveTo(next);
    if (idle_passes < kPatience) continue;
    if (best == first_value && next.value > 2 * first_value) {
      return Diverged(rate, descent.iterations());
    }
    descent.Settle();
  }
  return std::move(descent).Finish();
}

}  // namespace learnd
