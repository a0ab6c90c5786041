#include "core/learners/svm/svm.h"

#include "core/learners/svm/machines.h"
#include "core/math/parallel.h"

namespace learnd {

DualProblem SvmSettings::Regression(const Targets& targets, TargetScale scale,
                                    double default_tolerance) const {
  // A squared loss has the target's units twice, as the penalty does.
  const double cost = c ? std::min(*c / (squared_loss ? 1 : scale.deviation), 1e12) : 1;
  DualProblem problem = {.classifies = false,
                         .targets = scale.Standardise(targets.values),
                         .epsilon = epsilon ? std::min(*epsilon / scale.deviation, 1e12) : 0.1,
                         .tolerance = tolerance.value_or(default_tolerance)};
  for (size_t row = 0; row < problem.rows(); ++row) {
    problem.costs.push_back(cost * (targets.weights.empty() ? 1 : targets.weights[row]));
  }
  return problem;
}

DualProblem SvmSettings::Classification(const Targets& targets, std::span<const uint32_t> rows,
                                        int32_t positive, double default_tolerance) const {
  DualProblem problem = {.tolerance = tolerance.value_or(default_tolerance)};
  for (const uint32_t row : rows) {
    problem.targets.push_back(targets.classes[row] == positive ? 1 : -1);
    problem.costs.push_back(c.value_or(1) * (targets.weights.empty() ? 1 : targets.weights[row]));
  }
  return problem;
}

namespace {

constexpr size_t kManySparseFeatures = 1000;

class SvmLearner final : public MatrixLearner {
 public:
  explicit SvmLearner(const Parameters& parameters)
      : kernel_(parameters.Text("kernel")), loss_(parameters.Text("loss")) {
    const auto unless_auto = [&](const std::string& name) {
      return parameters.IsAuto(name) ? std::nullopt : std::optional(parameters.Real(name));
    };
    const bool polynomial = kernel_ == "polynomial" || kernel_ == "poly";
    settings_ = {.c = unless_auto("c"),
                 .epsilon = unless_auto("epsilon"),
                 .gamma = unless_auto("gamma"),
                 .tolerance = unless_auto("tolerance"),
                 .function = {.offset = static_cast<float>(parameters.Real("kernel_offset")),
                              .degree = polynomial ? static_cast<uint32_t>(
                                                         parameters.Integer("kernel_degree"))
                                                   : 0},
                 .calibration_folds = static_cast<size_t>(parameters.Integer("calibration_folds")),
                 .cache_bytes = static_cast<size_t>(parameters.Real("cache_mb") * 1e6),
                 .seed = static_cast<uint64_t>(parameters.Integer("seed"))};
    if (kernel_ == "auto" && settings_.gamma) kernel_ = "rbf";
    if (kernel_ == "auto" && loss_ == "squared_hinge") kernel_ = "linear";
  }

  static absl::StatusOr<std::unique_ptr<MatrixLearner>> Create(const Parameters& parameters) {
    auto learner = std::make_unique<SvmLearner>(parameters);
    if (learner->kernel_ != "linear" && learner->loss_ == "squared_hinge") {
      return Invalid("loss=squared_hinge needs kernel=linear");
    }
    if (learner->kernel_ == "linear" && learner->settings_.gamma) {
      return Invalid("gamma does not apply with kernel=linear");
    }
    if (learner->settings_.function.degree > 0 && parameters.Integer("degree") > 1) {
      return Invalid("degree would add products of the columns before the kernel does; the ",
                     "kernel's own degree is kernel_degree");
    }
    return learner;
  }

  void AdjustEncoding(EncodingOptions& options) const override {
    options.share_range = true;
    // Centring keeps distances, and spares the precision of 32-bit coordinates.
    options.centre |= kernel_ == "rbf";
  }

  PredictorOrError Fit(const Matrix& x, const Targets& targets, FitContext& context,
                       std::vector<std::string>& notes) const override {
    const bool wordy = kernel_ == "auto" && x.shape().sparse > kManySparseFeatures;
    if (kernel_ != "linear" && !wordy) return FitKernelSvm(x, targets, settings_, context, notes);
    if (wordy) notes.emplace_back("Chose kernel=linear, because there are many sparse features.");
    SvmSettings settings = settings_;
    settings.squared_loss = loss_ != "hinge";
    return FitLinearSvm(x, targets, settings, context, notes);
  }

  size_t EstimateMemory(size_t rows, size_t features, size_t labels) const override {
    const size_t at_once = (1 + settings_.calibration_folds) * ThreadCount();
    const size_t linear = 8 * features * (24 * std::max<size_t>(labels, 1)) + 96 * rows * at_once;
    if (kernel_ == "linear") return linear;
    return std::min(settings_.cache_bytes, 4 * rows * (rows + 64)) + rows * (12 * labels + 128) +
           64 * labels * labels + 16 * features * ThreadCount();
  }
  // The points, a pair's share of them twice, and the support vectors as they are stored.
  size_t PointCopies() const override { return kernel_ == "linear" ? 2 : 4; }

 private:
  std::string kernel_;
  const std::string loss_;
  SvmSettings settings_;
};

PredictorOrError LoadSvm(const StateReader& state, MatrixShape shape, size_t labels) {
  ASSIGN_OR_RETURN(const uint8_t linear, state.Scalar<uint8_t>("linear"));
  return (linear != 0 ? LoadLinearSvm : LoadKernelSvm)(state, shape, labels);
}

MatrixKind SvmKind() {
  using Type = ParameterSpec::Type;
  return {
      .name = "svm",
      .summary =
          "A support vector machine, linear or with a kernel, with calibrated probabilities.",
      .tasks = {&ClassificationTask(), &RegressionTask()},
      .parameters =
          {{.name = "kernel",
            .type = Type::kChoice,
            .default_value = "auto",
            .help = "rbf is exp(-gamma |x - y|^2); polynomial, or poly, is (gamma x.y + "
                    "kernel_offset)^kernel_degree. auto is rbf, or linear for over 1,000 words and "
                    "categories.",
            .choices = {"auto", "linear", "rbf", "polynomial", "poly"}},
           {.name = "c",
            .default_value = "auto",
            .help = "The cost of a row's loss beside |w|^2 / 2. auto is 1, for regression as if "
                    "the target's standard deviation were 1.",
            .min = 1e-9,
            .max = 1e9},
           {.name = "gamma",
            .default_value = "auto",
            .help = "The kernel's scale. auto is 1 / (the sum of the features' variances).",
            .min = 1e-30,
            .max = 1e30},
           {.name = "kernel_degree",
            .type = Type::kInteger,
            .default_value = "3",
            .help = "Of the polynomial kernel.",
            .min = 1,
            .max = kMaxDegree},
           {.name = "kernel_offset",
            .default_value = "1",
            .help = "Of the polynomial kernel.",
            .max = 1e9},
           {.name = "epsilon",
            .default_value = "auto",
            .help = "In regression, smaller errors cost nothing. auto is a tenth of the target's "
                    "standard deviation."},
           {.name = "loss",
            .type = Type::kChoice,
            .default_value = "auto",
            .help = "auto is squared_hinge for the linear kernel, and hinge for the others.",
            .choices = {"auto", "hinge", "squared_hinge"}},
           {.name = "calibration_folds",
            .type = Type::kInteger,
            .default_value = "3",
            .help = "Probabilities are fitted to the scores of rows held out in this many folds. "
                    "With 0 or 1 the training scores serve, which is faster but overconfident.",
            .max = 20},
           {.name = "tolerance",
            .default_value = "auto",
            .help = "The solver stops once no slope exceeds this. auto is 0.001 with a kernel; for "
                    "linear, 0.05 in the dual or 0.0001 in the primal.",
            .min = 1e-5,
            .max = 1},
           {.name = "cache_mb",
            .default_value = "200",
            .help = "Megabytes for rows of the kernel matrix. It changes the speed, not the model.",
            .max = 1e6}},
      .create = SvmLearner::Create,
      .load = LoadSvm};
}

}  // namespace

CatalogEntry SvmEntry() { return MatrixEntry<SvmKind>(); }

}  // namespace learnd
