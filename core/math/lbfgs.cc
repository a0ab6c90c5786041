#include <deque>

#include "core/math/decompositions.h"
#include "core/math/descent.h"
#include "core/math/gram.h"

namespace learnd {
namespace {

// Applies the inverse of an estimate of the Hessian, which is the same for each output.
class Preconditioner {
 public:
  Preconditioner(const Objective& objective, Doubles diagonal) : objective_(objective) {
    // The curvature of a rare sparse feature at the start says little of it later. Blending in a
    // common value keeps the estimate from sending such features far off.
    const size_t stride = objective.x().shape().stride();
    const double common = objective.terms().l2 > 0 ? 0.01 * objective.CurvatureBound() : 0;
    for (size_t j = 0; j < diagonal.size(); ++j) {
      const double curvature = diagonal[j] + (j < stride ? 0 : common);
      diagonal[j] = std::isnormal(curvature) ? 1 / curvature : 0;
    }
    inverse_diagonal_ = ForEachOutput(objective, diagonal);
  }

  void Adopt(const Symmetric& curvature) {
    constexpr double kDamping = 1e-9;  // Collinear features leave the curvature singular.
    std::vector<size_t> columns;
    for (size_t j = 0; j < curvature.side; ++j) {
      if (std::isnormal(curvature(j, j))) columns.push_back(j);
    }
    Symmetric damped = curvature.Select(columns);
    for (size_t j = 0; j < damped.side; ++j) damped(j, j) *= 1 + kDamping;
    std::optional<Cholesky> factor = Cholesky::Of(std::move(damped));
    if (!factor) return;
    factor_ = std::move(factor);
    const size_t outputs = objective_.terms().outputs;
    places_.clear();
    for (size_t k = 0; k < outputs; ++k) {
      for (const size_t j : columns) {
        places_.push_back(objective_.x().shape().Coefficient(j, k, outputs));
      }
    }
  }

  void Apply(const Doubles& in, Doubles& out) const {
    out.resize(in.size());
    if (!factor_) {
      for (size_t i = 0; i < in.size(); ++i) out[i] = in[i] * inverse_diagonal_[i];
      return;
    }
    Doubles gathered(places_.size());
    for (size_t i = 0; i < places_.size(); ++i) gathered[i] = in[places_[i]];
    factor_->Solve(gathered);
    std::ranges::fill(out, 0);
    for (size_t i = 0; i < places_.size(); ++i) out[places_[i]] = gathered[i];
  }

 private:
  const Objective& objective_;
  Doubles inverse_diagonal_;
  std::optional<Cholesky> factor_;
  std::vector<size_t> places_;  // Of the factor's columns among the coefficients, for each output.
};

// The latest steps s and the changes y that they made to the gradient.
class History {
 public:
  explicit History(size_t capacity) : capacity_(capacity) {}

  bool empty() const { return pairs_.empty(); }
  void Clear() { pairs_.clear(); }

  void Add(const Objective::Point& before, const Objective::Point& after) {
    Pair pair;
    if (pairs_.size() == capacity_) {
      pair = std::move(pairs_.front());
      pairs_.pop_front();
    }
    pair.s = after.w;
    AddScaled(-1, before.w, pair.s);
    pair.y = after.gradient;
    AddScaled(-1, before.gradient, pair.y);
    pair.product = Dot(pair.s, pair.y);
    if (pair.product > 0) pairs_.push_back(std::move(pair));
  }

  // The estimated inverse Hessian times `slope`, by the two-loop recursion.
  void Apply(const Preconditioner& preconditioner, const Doubles& slope, Doubles& result) {
    double scale = 1;
    if (!pairs_.empty()) {
      preconditioner.Apply(pairs_.back().y, result);
      scale = pairs_.back().product / Dot(pairs_.back().y, result);
    }
    remainder_ = slope;
    for (auto pair = pairs_.rbegin(); pair != pairs_.rend(); ++pair) {
      pair->share = Dot(pair->s, remainder_) / pair->product;
      AddScaled(-pair->share, pair->y, remainder_);
    }
    preconditioner.Apply(remainder_, result);
    for (double& value : result) value *= scale;
    for (const Pair& pair : pairs_) {
      AddScaled(pair.share - Dot(pair.y, result) / pair.product, pair.s, result);
    }
  }

 private:
  struct Pair {
    Doubles s;
    Doubles y;
    double product = 0;
    double share = 0;
  };

  size_t capacity_;
  std::deque<Pair> pairs_;
  Doubles remainder_;
};

// How many evaluations cost as much as forming and factorising the curvature.
size_t CurvaturePrice(const Objective& objective) {
  const size_t side = objective.x().shape().features();
  const size_t evaluation = objective.EvaluationWork();
  const size_t solve = 8 * side * side * objective.terms().outputs;
  if (objective.terms().l1 > 0 || side > kMaxGramFeatures / 2 || solve > 4 * evaluation + 100'000) {
    return std::numeric_limits<size_t>::max();
  }
  return (objective.CurvatureWork() + 2 * side * side * side) / evaluation;
}

// Keeps a step within the orthant where the L1 term is linear.
void KeepToOrthant(const Objective& objective, const Descent& descent, Doubles& w) {
  const Doubles& from = descent.point().w;
  const Doubles& slope = descent.slope();
  objective.ForEachPenalised([&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const double side = from[i] != 0 ? from[i] : -slope[i];
      w[i] = w[i] * side > 0 ? w[i] : 0;
    }
  });
}

}  // namespace

absl::StatusOr<Optimum> MinimiseByLbfgs(Objective& objective, Doubles w,
                                        const OptimiserOptions& options) {
  Descent descent(objective, options);
  RETURN_IF_ERROR(descent.Start(std::move(w)));
  Preconditioner preconditioner(objective, descent.diagonal());
  History history(std::clamp<size_t>(objective.EvaluationWork() / (64 * objective.size()), 5, 30));
  Doubles direction;
  size_t curvature_age = 0;
  bool curvature_is_final = false;
  while (descent.Continue()) {
    if (!curvature_is_final && curvature_age++ >= CurvaturePrice(objective)) {
      ASSIGN_OR_RETURN(const Symmetric curvature, objective.Curvature());
      preconditioner.Adopt(curvature);
      if (objective.terms().outputs == 1) history.Clear();
      curvature_is_final = objective.quadratic();
      curvature_age = 0;
    }
    history.Apply(preconditioner, descent.slope(), direction);
    const auto place = [&](double step, Doubles& trial) {
      trial = descent.point().w;
      AddScaled(-step, direction, trial);
      if (objective.terms().l1 > 0) KeepToOrthant(objective, descent, trial);
    };
    ASSIGN_OR_RETURN(const bool moved, descent.Search(place));
    if (moved) {
      history.Add(descent.previous(), descent.point());
    } else if (history.empty()) {
      descent.Settle();
    } else {
      history.Clear();
    }
  }
  return std::move(descent).Finish();
}

}  // namespace learnd
