#include "core/learners/linear/linear_settings.h"

#include "core/math/gram.h"

namespace learnd {
namespace {

bool IsGradientDescent(absl::string_view solver) {
  return solver == "gd" || solver == "minibatch" || solver == "sgd";
}

}  // namespace

std::vector<ParameterSpec> LinearSettings::SharedParameters() {
  using Type = ParameterSpec::Type;
  return {{.name = "intercept",
           .type = Type::kFlag,
           .default_value = "true",
           .help = "Whether to fit a constant term, which is never penalised."},
          {.name = "max_iterations",
           .type = Type::kInteger,
           .default_value = "1000",
           .help = "The most steps of an iterative solver; for minibatch and sgd, passes over "
                   "the rows.",
           .min = 1,
           .max = 1e9},
          {.name = "tolerance",
           .default_value = "auto",
           .help = "An iterative solver stops once no slope of the objective exceeds this. auto "
                   "is 1e-8 for a small problem, rising to 1e-4 for a large one.",
           .min = 1e-15,
           .max = 1},
          {.name = "learning_rate",
           .default_value = "auto",
           .help = "The step of gd, and the first step of minibatch and sgd, which divide it by "
                   "sqrt(1 + passes made). auto finds a safe one from the data.",
           .min = 1e-100},
          {.name = "batch_size",
           .type = Type::kInteger,
           .default_value = "32",
           .help = "Rows in each step of minibatch.",
           .min = 1,
           .max = 65536}};
}

absl::StatusOr<LinearSettings> LinearSettings::Parse(const Parameters& parameters) {
  const auto unless_auto = [&](const std::string& name) {
    return parameters.IsAuto(name) ? std::nullopt : std::optional(parameters.Real(name));
  };
  LinearSettings settings = {.l1 = parameters.Real("l1"),
                             .l2 = unless_auto("l2"),
                             .solver = parameters.Text("solver"),
                             .intercept = parameters.Flag("intercept"),
                             .tolerance = unless_auto("tolerance")};
  settings.optimiser.max_iterations = parameters.Integer("max_iterations");
  settings.optimiser.learning_rate = unless_auto("learning_rate");
  settings.optimiser.batch_size = settings.solver == "sgd" ? 1 : parameters.Integer("batch_size");
  settings.optimiser.seed = parameters.Integer("seed");
  if (settings.optimiser.learning_rate && !IsGradientDescent(settings.solver)) {
    return Invalid("learning_rate applies only with solver gd, minibatch or sgd");
  }
  if (settings.solver == "direct" && settings.l1 > 0) {
    return Invalid("solver direct cannot apply l1; use auto, coordinate or lbfgs");
  }
  return settings;
}

void LinearSettings::AdjustEncoding(EncodingOptions& options) const {
  // With no penalty every scale has the same optimum, so take the most accurate. The path of
  // gradient descent does depend on the scale, so there the user's choice stands.
  if (l1 == 0 && l2 == 0.0 && !IsGradientDescent(solver)) options.scale = Scale::kExact;
  options.intercept = intercept;
  options.centre = intercept && (options.scale != Scale::kNone || !IsGradientDescent(solver));
  // A lasso should drop terms of the inputs themselves, not of their distances from the mean.
  options.centre_factors = intercept && options.scale != Scale::kNone && l1 == 0;
}

absl::StatusOr<Optimum> LinearSettings::Minimise(const Matrix& x, const Targets& targets, Loss loss,
                                                 std::span<const double> intercepts,
                                                 double default_l2, FitContext& context,
                                                 std::vector<std::string>& notes) const {
  const size_t outputs = intercepts.size();
  Objective objective(x,
                      {.loss = loss,
                       .outputs = outputs,
                       .targets = PointersTo(targets),
                       .l1 = l1,
                       .l2 = l2.value_or(default_l2)},
                      context);
  Doubles w(objective.size());
  for (size_t k = 0; intercept && k < outputs; ++k) {
    w[x.shape().Coefficient(x.shape().constant(), k, outputs)] = intercepts[k];
  }

  const size_t features = x.shape().features();
  const bool by_coordinates =
      solver == "coordinate" || (solver == "auto" && l1 > 0 && outputs == 1 &&
                                 features <= kFewFeatures / (objective.quadratic() ? 1 : 4));
  if (by_coordinates) RETURN_IF_ERROR(CheckGramFits(x, "coordinate"));
  auto* minimise = by_coordinates ? MinimiseByCoordinateDescent : MinimiseByLbfgs;
  if (IsGradientDescent(solver)) {
    minimise = solver == "gd" ? MinimiseByGradientDescent : MinimiseByStochasticDescent;
  }

  // Further digits are nearly free for a small problem, and for a large one far below the
  // sampling error. A squared loss is cheap to finish.
  OptimiserOptions options = optimiser;
  const auto work = static_cast<double>(objective.EvaluationWork());
  const double loosest = objective.quadratic() ? 1e-6 : 1e-4;
  options.tolerance = tolerance.value_or(std::clamp(work * work * 1e-17, 1e-8, loosest));
  ASSIGN_OR_RETURN(Optimum optimum, minimise(objective, std::move(w), options));
  if (!optimum.converged) {
    notes.push_back(absl::StrCat("The solver reached max_iterations (", options.max_iterations,
                                 ") before its tolerance; raise it for a closer fit."));
  }
  return optimum;
}

size_t LinearSettings::EstimateMemory(size_t rows, size_t features, size_t outputs) {
  constexpr size_t kVectors = 24;  // Of coefficients: the history of L-BFGS, gradients and so on.
  constexpr size_t kSquares = 4;
  const size_t side = features <= kMaxGramFeatures ? PadRow(features + 1) : 0;
  return sizeof(double) *
         (rows + kVectors * PadRow(features + 1) * outputs + kSquares * side * side);
}

absl::Status CheckGramFits(const Matrix& x, absl::string_view solver) {
  if (x.shape().features() <= kMaxGramFeatures) return absl::OkStatus();
  return Invalid("solver ", solver, " takes at most ", kMaxGramFeatures, " features, and the data ",
                 "has ", x.shape().features(), "; use auto or lbfgs");
}

}  // namespace learnd
