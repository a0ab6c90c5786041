#include <nlohmann/json.hpp>

#include "core/features/supervised.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/cluster/lloyd.h"
#include "core/learners/cluster/mixture.h"
#include "core/learners/cluster/space.h"
#include "core/math/cancellable.h"
#include "core/math/draws.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

// Densities are reported in the input's units. BIC is free parameters * log rows - 2
// log-likelihood.

namespace learnd {
namespace {

constexpr char kName[] = "gaussian_mixture";
constexpr size_t kMostComponents = 1000;
constexpr size_t kMostCovariances = 1 << 24;

// What scaling the features adds to the log density of a row.
double LogJacobian(const Encoder& encoder) {
  double sum = 0;
  for (size_t j = 0; j < encoder.shape().dense; ++j) sum += std::log(encoder.dense().Factor(j));
  return sum;
}

struct Trace {
  std::vector<double> history;  // The log-likelihood at each round.
  double bic = 0;
  std::vector<double> bics;  // If k was chosen, for each k from 1.
};

class MixtureModel final : public BasicModel<Model> {
 public:
  MixtureModel(Signature signature, Encoder encoder, Mixture mixture, Trace trace)
      : BasicModel(kName, std::move(signature)),
        encoder_(std::move(encoder)),
        mixture_(std::move(mixture)),
        trace_(std::move(trace)),
        names_(CountingNames(mixture_.size())),
        log_jacobian_(LogJacobian(encoder_)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ClusteringTask()));
    ASSIGN_OR_RETURN(Encoder encoder, Encoder::Load(state.Child("encoder"), signature.inputs));
    ASSIGN_OR_RETURN(Mixture mixture, Mixture::Load(state.Child("mixture"), encoder.shape()));
    Trace trace;
    ASSIGN_OR_RETURN(trace.history, state.Array<double>("history"));
    ASSIGN_OR_RETURN(trace.bic, state.Scalar<double>("bic"));
    ASSIGN_OR_RETURN(trace.bics, state.Array<double>("bics"));
    if (trace.history.empty()) return state.Damaged("it has no likelihood");
    return std::make_unique<MixtureModel>(std::move(signature), std::move(encoder),
                                          std::move(mixture), std::move(trace));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    const size_t count = mixture_.size();
    const size_t width = encoder_.shape().dense;
    std::vector<double> shares(rows.rows() * count);
    std::vector<double> logs(rows.rows());
    std::vector<int32_t> clusters;
    PointColumns all(width);
    Scratch scratch;
    RETURN_IF_ERROR(ForEachBlock(
        encoder_, signature().inputs, rows, context,
        [&](const RowBlock& block, size_t first) -> std::optional<size_t> {
          mixture_.Explain(block, scratch, &shares[first * count], &logs[first]);
          std::vector<float> narrow;
          for (size_t row = 0; row < block.rows; ++row) {
            const std::span own(&shares[(first + row) * count], count);
            if (!std::isfinite(logs[first + row] += log_jacobian_)) return row;
            clusters.push_back(static_cast<int32_t>(std::ranges::max_element(own) - own.begin()));
            if (context.for_scoring)
              std::copy_n(block.dense + row * block.shape.stride(), width,
                          std::back_inserter(narrow));
          }
          if (context.for_scoring) all.Add(Points(block.rows, width, std::move(narrow)));
          return std::nullopt;
        }));
    const Table soft = ClassificationOutput(std::move(clusters), std::move(shares), names_);
    std::vector<NamedColumn> outputs(soft.columns().begin(), soft.columns().end());
    outputs.emplace_back("log_likelihood", DoubleColumn(std::move(logs)));
    if (context.for_scoring) std::move(all).AppendTo(outputs);
    return Table(std::move(outputs));
  }

  absl::StatusOr<Table> Sample(uint64_t /*first*/, size_t count, Random& random) const override {
    const FeatureUnits units(encoder_, signature().inputs);
    if (units.has_products)
      return absl::FailedPreconditionError("it cannot generate rows with a degree above 1");
    std::vector<std::vector<double>> values(units.names.size());
    std::vector<double> point(values.size());
    std::vector<int32_t> clusters(count);
    for (int32_t& cluster : clusters) {
      cluster = static_cast<int32_t>(DrawIndex(mixture_.weights(), random.Uniform()));
      mixture_.Sample(cluster, random, point);
      for (size_t j = 0; j < point.size(); ++j) values[j].push_back(units.Restore(j, point[j]));
    }
    std::vector<NamedColumn> columns;
    for (size_t j = 0; j < values.size(); ++j)
      columns.emplace_back(units.names[j], DoubleColumn(std::move(values[j])));
    std::string name = "cluster";
    while (std::ranges::contains(units.names, name)) name += "_";
    columns.emplace_back(name, Column::Categories(std::move(clusters), names_));
    return Table(std::move(columns));
  }

  Json Describe() const override {
    const FeatureUnits units(encoder_, signature().inputs);
    const size_t width = units.names.size();
    Json description = {{"k", mixture_.size()},
                        {"log_likelihood", trace_.history.back()},
                        {"bic", trace_.bic},
                        {"iterations", trace_.history.size()},
                        {"log_likelihood_curve", trace_.history},
                        {"weights", mixture_.weights()}};
    for (size_t i = 0; i < trace_.bics.size(); ++i)
      description["curve"].push_back({{"k", i + 1}, {"bic", trace_.bics[i]}});
    NamedValueLists lists(2 * mixture_.size());
    for (size_t k = 0; k < mixture_.size(); ++k) {
      const auto covariance = [&](size_t i, size_t j) {
        return mixture_.covariance(k, i, j) * units.units[i] * units.units[j];
      };
      std::vector<double> means;
      std::vector<double> deviations;
      for (size_t i = 0; i < width; ++i) {
        means.push_back(units.Restore(i, mixture_.mean(k, i)));
        deviations.push_back(std::sqrt(covariance(i, i)));
      }
      description["means"][names_[k]] = lists.Make(units.names, means);
      description["standard_deviations"][names_[k]] = lists.Make(units.names, deviations);
      for (size_t i = 0;
           mixture_.full() && mixture_.size() * width * width <= 10'000 && i < width * width; ++i) {
        description["covariances"][names_[k]][i / width].push_back(
            covariance(i / width, i % width));
      }
    }
    lists.NoteLeftOut(description);
    return description;
  }

  size_t WorkPerRow() const override { return 2 * mixture_.FreeParameters(); }
  size_t MemoryBytes() const override {
    return sizeof(*this) + encoder_.MemoryBytes() + mixture_.MemoryBytes();
  }

 private:
  void SaveParts(StateWriter& state) const override {
    encoder_.Save(state.Child("encoder"));
    mixture_.Save(state.Child("mixture"));
    state.Array("history", trace_.history);
    state.Scalar("bic", trace_.bic);
    state.Array("bics", trace_.bics);
  }

  const Encoder encoder_;
  const Mixture mixture_;
  const Trace trace_;
  const Strings names_;
  const double log_jacobian_;
};

class MixtureLearner final : public Learner {
 public:
  explicit MixtureLearner(Parameters parameters)
      : parameters_(std::move(parameters)),
        count_name_(parameters_.IsAuto("k") ? "components" : "k"),
        chooses_(parameters_.IsAuto(count_name_)),
        most_(parameters_.Integer(chooses_ ? "max_k" : count_name_)),
        settings_{parameters_.Text("covariance") == "full", parameters_.Real("ridge"),
                  static_cast<size_t>(parameters_.Integer("max_iterations")),
                  parameters_.Real("tolerance")} {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    if (!parameters_.IsAuto("k") && !parameters_.IsAuto("components"))
      return Invalid("set k or components, not both");
    FitResult result{.rows = data.table.rows()};
    ASSIGN_OR_RETURN(EncodedData encoded, EncodedData::Fit(data, ClusteringTask(), parameters_,
                                                           true, context, result.notes));
    if (Covariances(encoded.encoder.shape().dense) > kMostCovariances) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the covariances would have over ", kMostCovariances,
                       " numbers; lower k, or use covariance=diagonal"));
    }
    const EncodedMatrix x = encoded.TakeMatrix();
    ASSIGN_OR_RETURN(const Points points, PointLayout::Choose(x).Convert(x, context));
    std::optional<Candidate> best;
    std::vector<double> bics;
    // The search ends once three more components have not helped.
    for (size_t k = chooses_ ? 1 : most_; k <= most_ && (!best || k <= best->mixture.size() + 3);
         ++k) {
      ASSIGN_OR_RETURN(Candidate next, BestOfRestarts(x, points, k, context));
      for (double& value : next.trace.history) value += LogJacobian(encoded.encoder) * x.rows();
      next.trace.bic =
          next.mixture.FreeParameters() * std::log(x.rows()) - 2 * next.trace.history.back();
      if (chooses_) bics.push_back(next.trace.bic);
      if (!best || next.trace.bic < best->trace.bic) best = std::move(next);
    }
    best->trace.bics = std::move(bics);
    if (chooses_)
      result.notes.push_back(absl::StrCat("Chose k = ", best->mixture.size(), " by BIC."));
    if (best->trace.history.size() == settings_.max_iterations)
      result.notes.push_back("Stopped at max_iterations.");
    result.model =
        std::make_unique<MixtureModel>(std::move(encoded.signature), std::move(encoded.encoder),
                                       std::move(best->mixture), std::move(best->trace));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const size_t features =
        EncodedMatrix::EstimateFor(data.table, parameters_.Integer("degree")).features;
    return Space::EstimateMemory(data, parameters_) +
           96 * std::min(Covariances(features + 8), kMostCovariances);
  }

 private:
  struct Candidate {
    Mixture mixture;
    Trace trace;
  };

  size_t Covariances(size_t width) const { return most_ * width * (settings_.full ? width : 1); }

  // Each run starts from one of k-means.
  absl::StatusOr<Candidate> BestOfRestarts(const Matrix& x, const Points& points, size_t k,
                                           FitContext& context) const {
    const size_t work = k * x.entries() * (settings_.full ? x.shape().stride() : 8);
    const size_t restarts = k == 1 ? 1
                            : parameters_.IsAuto("restarts")
                                ? std::clamp<size_t>(1'000'000 / work, 1, 5)
                                : parameters_.Integer("restarts");
    std::optional<Candidate> best;
    for (size_t run = 0; run < restarts; ++run) {
      context.ReportProgress(absl::StrCat("fitting with k = ", k),
                             static_cast<double>(run) / restarts);
      ASSIGN_OR_RETURN(
          const Partition start,
          RunLloyd(points, 0,
                   {k, 30, 1e-3, 1000 * static_cast<uint64_t>(parameters_.Integer("seed")) + run},
                   context));
      Trace trace;
      ASSIGN_OR_RETURN(Mixture mixture, Mixture::Fit(x, start.clusters, start.centres.size(),
                                                     settings_, context, trace.history));
      if (!best || trace.history.back() > best->trace.history.back())
        best = {std::move(mixture), std::move(trace)};
    }
    return *std::move(best);
  }

  const Parameters parameters_;
  const std::string count_name_;
  const bool chooses_;
  const size_t most_;
  const Mixture::Settings settings_;
};

}  // namespace

CatalogEntry GaussianMixtureEntry() {
  using enum ParameterSpec::Type;
  return {.name = kName,
          .summary = "A mixture of Gaussians, fitted by EM: soft clusters and a density.",
          .tasks = {&ClusteringTask()},
          .parameters = WithEncoding(
              {{"k", kInteger, "auto", "The number of Gaussians. auto takes the lowest BIC.", 1,
                kMostComponents},
               {"components", kInteger, "auto", "Another name for k.", 1, kMostComponents},
               {"max_k", kInteger, "12", "The largest k that auto tries.", 1, 200},
               {.name = "covariance",
                .type = kChoice,
                .default_value = "full",
                .help = "With diagonal, features are independent within a Gaussian.",
                .choices = {"full", "diagonal"}},
               {"restarts", kInteger, "auto",
                "Runs from different starts, of which the best is kept. auto is 5, and fewer on "
                "large data.",
                1, 1000},
               {"max_iterations", kInteger, "200", "The most rounds of EM in a run.", 1, 1e4},
               {"tolerance", kReal, "1e-5",
                "A run ends when a round gains less log-likelihood than this for each row."},
               {"ridge", kReal, "1e-6", "Added to each variance, after scaling.", 1e-12, 1e6}}),
          .create = CreateFrom<MixtureLearner>,
          .load = MixtureModel::Load};
}

}  // namespace learnd
