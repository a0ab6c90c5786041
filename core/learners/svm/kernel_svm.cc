#include <nlohmann/json.hpp>
#include <numeric>

#include "core/learners/svm/machines.h"
#include "core/math/kernels/svm.h"
#include "core/math/loss.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr double kTolerance = 1e-3;

// Regression has one group of support vectors, one machine and one row of coefficients.
size_t CountGroups(size_t labels) { return std::max<size_t>(labels, 1); }
size_t CountMachines(size_t labels) { return labels == 0 ? 1 : labels * (labels - 1) / 2; }
size_t CountCoefficientRows(size_t labels) { return std::max<size_t>(labels, 2) - 1; }

// The machines of classes (0, 1), (0, 2), (1, 2), (0, 3) and so on. The later class is positive.
struct Machines {
  std::vector<uint32_t> counts;  // Of each class's support vectors, which lie class by class.
  // A vector of class a has its coefficient against class b in row b, or in row b - 1 if b > a.
  std::vector<float> coefficients;
  std::vector<double> biases;
  std::vector<Calibration> calibrations;  // For regression, one that undoes the target's scale.
  double objective = 0;                   // The sum of their dual objectives.
};

class KernelSvmPredictor final : public MatrixPredictor {
 public:
  KernelSvmPredictor(PointLayout layout, KernelBasis basis, Machines machines, size_t labels)
      : layout_(std::move(layout)),
        basis_(std::move(basis)),
        machines_(std::move(machines)),
        labels_(labels),
        starts_(machines_.counts.size()) {
    std::exclusive_scan(machines_.counts.begin(), machines_.counts.end(), starts_.begin(),
                        size_t{0});
  }

  void Save(StateWriter& state) const override {
    state.Scalar<uint8_t>("linear", 0);
    layout_.Save(state.Child("layout"));
    state.Scalar("gamma", basis_.function().gamma);
    state.Scalar("offset", basis_.function().offset);
    state.Scalar("degree", basis_.function().degree);
    basis_.points().Save(state.Child("vectors"));
    state.Array("counts", machines_.counts);
    state.Array("coefficients", machines_.coefficients);
    state.Array("biases", machines_.biases);
    SaveCalibrations(machines_.calibrations, state);
    state.Scalar("objective", machines_.objective);
  }

  void Predict(const RowBlock& block, double* out) const override {
    constexpr size_t kTogether = 24;
    const Points points = layout_.Convert(block);
    const size_t outputs = CountGroups(labels_);
    const BufferWriter<float> values(std::min(block.rows, kTogether) * basis_.stride());
    for (size_t begin = 0; begin < block.rows; begin += kTogether) {
      const Points some = points.Slice(begin, std::min(begin + kTogether, block.rows));
      basis_.Evaluate(some, values.data());
      for (size_t r = 0; r < some.rows(); ++r, out += outputs) {
        Combine(values.data() + r * basis_.stride(), {out, outputs});
        if (!some[r].InRange()) out[0] = NAN;
      }
    }
  }

  size_t WorkPerRow() const override {
    return basis_.stride() * (2 * layout_.width() + 4 * labels_ + 32) + 1000 * labels_ * labels_;
  }

  Json Describe(const MatrixLegend& legend) const override {
    const KernelFunction function = basis_.function();
    Json description = {{"kernel", function.degree == 0 ? "rbf" : "polynomial"},
                        {"gamma", function.gamma},
                        {"support_vectors", basis_.points().rows()},
                        {"dual_objective", machines_.objective}};
    for (size_t k = 0; k < labels_; ++k) {
      description["support_vectors_by_label"][legend.labels[k]] = machines_.counts[k];
    }
    return description;
  }

  size_t MemoryBytes() const override {
    return layout_.MemoryBytes() + basis_.MemoryBytes() +
           machines_.coefficients.size() * sizeof(float) +
           machines_.biases.size() * 3 * sizeof(double);
  }

 private:
  double Sum(const float* kernel, size_t group, size_t row) const {
    const size_t first = starts_[group];
    return kernels::DotFloats(kernel + first,
                              machines_.coefficients.data() + row * basis_.points().rows() + first,
                              machines_.counts[group]);
  }

  // A class's probability is in proportion to 1 / (1 + the sum of each other class's odds against
  // it), which is exact if the pairs agree (Price and others 1995).
  void Combine(const float* kernel, std::span<double> out) const {
    if (labels_ == 0) {
      out[0] = machines_.calibrations[0](Sum(kernel, 0, 0) + machines_.biases[0]);
      return;
    }
    std::ranges::fill(out, 1);
    size_t machine = 0;
    for (size_t b = 1; b < labels_; ++b) {
      for (size_t a = 0; a < b; ++a, ++machine) {
        const double score = Sum(kernel, a, b - 1) + Sum(kernel, b, a) + machines_.biases[machine];
        const double odds =
            std::exp(std::clamp(machines_.calibrations[machine](score), -300.0, 300.0));
        out[a] += odds;
        out[b] += 1 / odds;
      }
    }
    double total = 0;
    for (double& value : out) total += value = 1 / value;
    for (double& value : out) value /= total;
  }

  const PointLayout layout_;
  const KernelBasis basis_;
  const Machines machines_;
  const size_t labels_;
  std::vector<size_t> starts_;
};

// 1 / (the sum of the coordinates' variances).
double TypicalGamma(const Points& points, size_t sparse_width) {
  std::vector<double> sums(points.width() + sparse_width);
  double squares = 0;
  for (size_t row = 0; row < points.rows(); ++row) {
    const Point point = points[row];
    const std::span<const float> origin = points[0].dense;
    squares += SumOfPowers({point.dense}, {origin}, 2) + point.SquaredSparseLength();
    for (size_t j = 0; j < origin.size(); ++j) sums[j] += double{point.dense[j]} - origin[j];
    for (size_t e = 0; e < point.indices.size(); ++e) {
      sums[points.width() + point.indices[e]] += point.values[e];
    }
  }
  const auto rows = static_cast<double>(points.rows());
  const double variance = (squares - Dot(sums, sums) / rows) / rows;
  return variance > 1e-30 ? 1 / variance : 1;
}

// One machine, and the rows that support it.
struct Machine {
  std::vector<std::pair<uint32_t, float>> support;
  double bias = 0;
  double objective = 0;
  Calibration calibration;
  bool converged = true;
};

// Every fold shares the kernel cache, and its residuals give the held-out rows' scores. The folds'
// mean is feasible and near the optimum, so the whole problem starts there.
absl::StatusOr<Machine> FitMachine(const DualProblem& problem, std::span<const uint32_t> rows,
                                   KernelCache& cache, const SvmSettings& settings,
                                   const Interruption& interruption) {
  const CalibrationFolds folds(problem, settings.calibration_folds, settings.seed);
  Calibrator calibrator;
  const auto add = [&](const KernelSolution& solution, size_t row) {
    calibrator.Add(problem.targets[row] - solution.residuals[row] + solution.bias,
                   problem.targets[row] > 0, problem.costs[row]);
  };
  KernelSolution start;
  std::vector<double> sums(problem.rows());  // K b.
  const double share = 1.0 / static_cast<double>(folds.used() - (folds.complete() ? 1 : 0));
  for (size_t fold = 0; fold < folds.used(); ++fold) {
    ASSIGN_OR_RETURN(const KernelSolution part,
                     SolveKernelDual(folds.Without(fold), cache, {}, interruption));
    for (const uint32_t row : folds.HeldOut(fold)) add(part, row);
    start.coefficients.resize(problem.rows());
    start.residuals.resize(part.residuals.size());
    for (size_t row = 0; row < problem.rows(); ++row) {
      double& b = start.coefficients[row];
      b += share * part.coefficients[row];
      if (std::abs(b) > (1 - 1e-12) * problem.costs[row]) b = std::copysign(problem.costs[row], b);
      sums[row] += share * (problem.targets[row] - part.residuals[row]);
      start.residuals[row] = static_cast<float>(problem.targets[row] - sums[row]);
    }
  }
  ASSIGN_OR_RETURN(const KernelSolution whole,
                   SolveKernelDual(problem, cache, std::move(start), interruption));
  Machine machine = {
      .bias = whole.bias, .objective = whole.objective, .converged = whole.converged};
  for (size_t row = 0; row < problem.rows(); ++row) {
    if (problem.classifies && folds.used() == 0) add(whole, row);
    if (whole.coefficients[row] != 0)
      machine.support.emplace_back(rows[row], whole.coefficients[row]);
  }
  machine.calibration = calibrator.Fit();
  return machine;
}

using Pairs = std::vector<std::pair<int32_t, int32_t>>;

absl::StatusOr<std::vector<Machine>> FitPairs(const Points& points, KernelFunction function,
                                              const Targets& targets, const Pairs& pairs,
                                              const SvmSettings& settings, FitContext& context) {
  const auto by_class = RowsByClass(targets.classes, targets.labels.size());
  const size_t workers = std::min(pairs.size(), ThreadCount());
  const Interruption interruption(context);
  std::vector<Machine> machines(pairs.size());
  std::vector<absl::Status> statuses(workers);
  std::atomic<size_t> next = 0;
  ParallelFor(workers, [&](size_t worker) {
    for (size_t i = 0; statuses[worker].ok() && (i = next++) < pairs.size();) {
      context.ReportProgress("optimising", static_cast<double>(i) / pairs.size());
      const auto [a, b] = pairs[i];
      if (by_class[a].empty() || by_class[b].empty()) {
        constexpr double kCertain = 30;  // A listed label may have no rows.
        machines[i].calibration = {0, kCertain * (by_class[a].empty() - by_class[b].empty())};
        continue;
      }
      std::vector<uint32_t> rows = by_class[a];
      rows.insert(rows.end(), by_class[b].begin(), by_class[b].end());
      const KernelBasis basis(points.Gather(rows), function);
      KernelCache cache(basis, settings.cache_bytes / workers, workers == 1);
      auto machine = FitMachine(settings.Classification(targets, rows, b, kTolerance), rows, cache,
                                settings, interruption);
      statuses[worker] = machine.status();
      if (machine.ok()) machines[i] = *std::move(machine);
    }
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return machines;
}

absl::StatusOr<std::vector<Machine>> FitValues(const Points& points, KernelFunction function,
                                               const Targets& targets, const SvmSettings& settings,
                                               FitContext& context) {
  context.ReportProgress("optimising", 0);
  const TargetScale scale = ScaleOf(targets);
  std::vector<uint32_t> rows(points.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const KernelBasis basis(points, function);
  KernelCache cache(basis, settings.cache_bytes, /*parallel=*/true);
  ASSIGN_OR_RETURN(Machine machine, FitMachine(settings.Regression(targets, scale, kTolerance),
                                               rows, cache, settings, Interruption(context)));
  machine.calibration = {scale.deviation, scale.mean};
  machine.objective *= scale.deviation * scale.deviation;
  return std::vector{std::move(machine)};
}

// Sets `support` to the rows that any machine needs, class by class.
Machines Join(std::span<const Machine> parts, const Pairs& pairs, const Targets& targets,
              size_t rows, std::vector<uint32_t>& support) {
  const auto group = [&](size_t row) { return targets.classes.empty() ? 0 : targets.classes[row]; };
  std::vector<uint32_t> places(rows);
  for (const Machine& part : parts) {
    for (const auto& [row, coefficient] : part.support) {
      if (std::exchange(places[row], 1) == 0) support.push_back(row);
    }
  }
  std::ranges::sort(support, {}, [&](uint32_t row) { return std::pair(group(row), row); });
  Machines machines = {std::vector<uint32_t>(CountGroups(targets.labels.size()))};
  for (size_t i = 0; i < support.size(); ++i) {
    places[support[i]] = i;
    ++machines.counts[group(support[i])];
  }
  machines.coefficients.resize(CountCoefficientRows(targets.labels.size()) * support.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto [a, b] = pairs[i];
    for (const auto& [row, coefficient] : parts[i].support) {
      machines.coefficients[(group(row) == a ? b - 1 : a) * support.size() + places[row]] =
          coefficient;
    }
    machines.biases.push_back(parts[i].bias);
    machines.calibrations.push_back(parts[i].calibration);
    machines.objective += parts[i].objective;
  }
  return machines;
}

}  // namespace

PredictorOrError FitKernelSvm(const Matrix& x, const Targets& targets, const SvmSettings& settings,
                              FitContext& context, std::vector<std::string>& notes) {
  PointLayout layout = PointLayout::Choose(x);
  ASSIGN_OR_RETURN(const Points points, layout.Convert(x, context));
  KernelFunction function = settings.function;
  function.gamma = settings.gamma ? *settings.gamma : TypicalGamma(points, layout.sparse_width());
  const size_t labels = targets.labels.size();
  Pairs pairs;
  for (size_t b = 1; b < std::max<size_t>(labels, 2); ++b) {
    for (size_t a = 0; a < b; ++a) pairs.emplace_back(a, b);
  }
  ASSIGN_OR_RETURN(const std::vector<Machine> parts,
                   labels == 0 ? FitValues(points, function, targets, settings, context)
                               : FitPairs(points, function, targets, pairs, settings, context));
  if (!std::ranges::all_of(parts, &Machine::converged)) notes.emplace_back(kUnconvergedNote);
  std::vector<uint32_t> support;
  Machines machines = Join(parts, pairs, targets, points.rows(), support);
  return std::make_unique<KernelSvmPredictor>(std::move(layout),
                                              KernelBasis(points.Gather(support), function),
                                              std::move(machines), labels);
}

PredictorOrError LoadKernelSvm(const StateReader& state, MatrixShape shape, size_t labels) {
  ASSIGN_OR_RETURN(PointLayout layout, PointLayout::Load(state.Child("layout"), shape));
  KernelFunction function;
  ASSIGN_OR_RETURN(function.gamma, state.Scalar<float>("gamma"));
  ASSIGN_OR_RETURN(function.offset, state.Scalar<float>("offset"));
  ASSIGN_OR_RETURN(function.degree, state.Scalar<uint32_t>("degree"));
  ASSIGN_OR_RETURN(Points points,
                   Points::Load(state.Child("vectors"), layout.width(), layout.sparse_width()));
  Machines machines;
  ASSIGN_OR_RETURN(machines.counts, state.Array<uint32_t>("counts", CountGroups(labels)));
  ASSIGN_OR_RETURN(
      machines.coefficients,
      state.Array<float>("coefficients", CountCoefficientRows(labels) * points.rows()));
  ASSIGN_OR_RETURN(machines.biases, state.Array<double>("biases", CountMachines(labels)));
  ASSIGN_OR_RETURN(machines.calibrations, LoadCalibrations(state, CountMachines(labels)));
  ASSIGN_OR_RETURN(machines.objective, state.Scalar<double>("objective"));
  if (function.degree > kMaxDegree ||
      std::accumulate(machines.counts.begin(), machines.counts.end(), size_t{0}) != points.rows()) {
    return state.Damaged("its support vectors are impossible");
  }
  return std::make_unique<KernelSvmPredictor>(
      std::move(layout), KernelBasis(std::move(points), function), std::move(machines), labels);
}

}  // namespace learnd
