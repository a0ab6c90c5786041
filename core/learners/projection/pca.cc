#include "core/learners/projection/pca.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/evaluate/truth.h"
#include "core/features/unlabelled.h"
#include "core/math/eigenvectors.h"
#include "core/math/gram.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

// The components are the leading eigenvectors of the features' covariance.

namespace learnd {
namespace {

constexpr char kName[] = "pca";

class ProjectionScorer final : public Scorer {
 public:
  absl::Status Add(const Table& predictions, const Dataset& truth) override {
    ASSIGN_OR_RETURN(const Column* errors,
                     OutputColumn(predictions, "error", ColumnType::kNumber, truth));
    ASSIGN_OR_RETURN(const Column* spreads,
                     OutputColumn(predictions, "spread", ColumnType::kNumber, truth));
    for (size_t row = 0; row < errors->rows(); ++row, ++rows_) {
      errors_ += errors->number(row);
      spreads_ += spreads->number(row);
    }
    return absl::OkStatus();
  }
  absl::StatusOr<Metrics> Result() const override {
    if (rows_ == 0) return Invalid("the data has no rows");
    Metrics metrics{rows_, {{"reconstruction_error", errors_ / static_cast<double>(rows_)}}};
    if (spreads_ > 0) metrics.values.push_back({"variance_kept", 1 - errors_ / spreads_});
    return metrics;
  }

 private:
  uint64_t rows_ = 0;
  double errors_ = 0;
  double spreads_ = 0;
};

size_t ColumnOf(MatrixShape shape, size_t feature) {
  return feature < shape.dense ? feature : feature - shape.dense + shape.stride();
}

class PcaModel final : public BasicModel<Model> {
 public:
  struct Parts {
    std::vector<double> means;
    std::vector<double> components;  // One after another.
    std::vector<double> variances;
    double total_variance = 0;
  };

  PcaModel(Signature signature, Encoder encoder, Parts parts)
      : BasicModel(kName, std::move(signature)),
        encoder_(std::move(encoder)),
        parts_(std::move(parts)),
        coefficients_(encoder_.shape().columns() * count()) {
    const MatrixShape shape = encoder_.shape();
    for (size_t k = 0; k < count(); ++k) {
      for (size_t j = 0; j < shape.features(); ++j)
        coefficients_[shape.Coefficient(ColumnOf(shape, j), k, count())] = component(k)[j];
      coefficients_[shape.Coefficient(shape.constant(), k, count())] =
          -Dot(component(k), parts_.means);
    }
  }

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ProjectionTask()));
    ASSIGN_OR_RETURN(Encoder encoder, Encoder::Load(state.Child("encoder"), signature.inputs));
    Parts parts;
    ASSIGN_OR_RETURN(parts.means, state.Array<double>("means", encoder.shape().features()));
    ASSIGN_OR_RETURN(parts.variances, state.Array<double>("variances"));
    ASSIGN_OR_RETURN(
        parts.components,
        state.Array<double>("components", parts.means.size() * parts.variances.size()));
    ASSIGN_OR_RETURN(parts.total_variance, state.Scalar<double>("total_variance"));
    if (parts.components.empty()) return state.Damaged("it has no components");
    return std::make_unique<PcaModel>(std::move(signature), std::move(encoder), std::move(parts));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    const size_t width = parts_.means.size();
    const bool measures = context.explain || context.for_scoring;
    const std::optional<FeatureUnits> units =
        context.explain ? std::optional(FeatureUnits(encoder_, signature().inputs)) : std::nullopt;
    std::vector<double> projections(rows.rows() * count());
    std::vector<double> errors;
    std::vector<double> spreads;
    std::vector<double> reconstructions;
    std::vector<double> gap;
    std::vector<double> kept;
    RETURN_IF_ERROR(ForEachBlock(
        encoder_, signature().inputs, rows, context,
        [&](const RowBlock& block, size_t first) -> std::optional<size_t> {
          kernels::Multiply(block, coefficients_.data(), count(), &projections[first * count()]);
          for (size_t row = 0; row < block.rows; ++row) {
            const std::span z(&projections[(first + row) * count()], count());
            if (!AllFinite(z)) return row;
            if (!measures) continue;
            Centred(block, row, gap);
            spreads.push_back(Dot(gap, gap));
            if (!std::isfinite(spreads.back())) return row;
            kept.assign(width, 0);
            for (size_t k = 0; k < count(); ++k) AddScaled(z[k], component(k), kept);
            AddScaled(-1, kept, gap);
            errors.push_back(Dot(gap, gap));
            for (size_t j = 0; units && j < width; ++j)
              reconstructions.push_back(units->Restore(j, parts_.means[j] + kept[j]));
          }
          return std::nullopt;
        }));
    std::vector<NamedColumn> outputs = {
        {"projection", Column::Vectors(Buffer<double>(std::move(projections)), count())}};
    if (measures) {
      outputs.emplace_back("error", DoubleColumn(std::move(errors)));
      outputs.emplace_back("spread", DoubleColumn(std::move(spreads)));
    }
    if (units)
      outputs.emplace_back(
          "reconstruction",
          Column::Vectors(Buffer<double>(std::move(reconstructions)), width, units->names));
    return Table(std::move(outputs));
  }

  Json Describe() const override {
    std::vector<double> shares;
    for (const double variance : parts_.variances)
      shares.push_back(parts_.total_variance > 0 ? variance / parts_.total_variance : 0);
    Json description = {{"components", count()},
                        {"variance_kept", std::reduce(shares.begin(), shares.end())},
                        {"explained_variance", parts_.variances},
                        {"explained_variance_ratio", shares}};
    const FeatureUnits units(encoder_, signature().inputs);
    NamedValueLists lists(count());
    Json& loadings = description["loadings"] = Json::array();
    for (size_t k = 0; k < count(); ++k) loadings.push_back(lists.Make(units.names, component(k)));
    lists.NoteLeftOut(description);
    return description;
  }

  size_t WorkPerRow() const override { return coefficients_.size(); }
  size_t MemoryBytes() const override {
    return sizeof(*this) + encoder_.MemoryBytes() + 16 * coefficients_.size();
  }

 private:
  size_t count() const { return parts_.variances.size(); }
  std::span<const double> component(size_t k) const {
    return {&parts_.components[k * parts_.means.size()], parts_.means.size()};
  }

  void Centred(const RowBlock& block, size_t row, std::vector<double>& out) const {
    const double* dense = block.dense + row * block.shape.stride();
    out.assign(dense, dense + block.shape.dense);
    out.resize(parts_.means.size());
    for (size_t e = block.offsets ? block.offsets[row] : 0;
         block.offsets && e < block.offsets[row + 1]; ++e) {
      out[block.shape.dense + block.indices[e]] += block.values[e];
    }
    AddScaled(-1, parts_.means, out);
  }

  void SaveParts(StateWriter& state) const override {
    encoder_.Save(state.Child("encoder"));
    state.Array("means", parts_.means);
    state.Array("components", parts_.components);
    state.Array("variances", parts_.variances);
    state.Scalar("total_variance", parts_.total_variance);
  }

  const Encoder encoder_;
  const Parts parts_;
  Doubles coefficients_;
};

// The sample covariance of the features, and their means.
Symmetric CovarianceOf(const Symmetric& gram, MatrixShape shape, size_t rows,
                       std::vector<double>& means) {
  const size_t width = shape.features();
  const double correction = rows / std::max(1.0, rows - 1.0);
  Symmetric covariance = {width, Doubles(width * width)};
  for (size_t i = 0; i < width; ++i) {
    const size_t column = ColumnOf(shape, i);
    means.push_back(gram(std::max(column, shape.constant()), std::min(column, shape.constant())));
    for (size_t j = 0; j <= i; ++j)
      covariance(i, j) = correction * (gram(column, ColumnOf(shape, j)) - means[i] * means[j]);
  }
  return covariance;
}

// An eigenvector's sign is free. This makes its largest element positive, or of several that are
// equal but for rounding, the first.
void FixSign(std::span<double> vector) {
  const double largest =
      std::abs(std::ranges::max(vector, {}, [](double x) { return std::abs(x); }));
  const auto lead =
      std::ranges::find_if(vector, [&](double x) { return std::abs(x) >= largest * (1 - 1e-9); });
  if (lead == vector.end() || *lead >= 0) return;
  for (double& value : vector) value = -value;
}

class PcaLearner final : public Learner {
 public:
  explicit PcaLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    FitResult result{.rows = data.table.rows()};
    ASSIGN_OR_RETURN(EncodedData encoded, EncodedData::Fit(data, ProjectionTask(), parameters_,
                                                           false, context, result.notes));
    const MatrixShape shape = encoded.encoder.shape();
    const size_t width = shape.features();
    if (width > kMaxGramFeatures) {
      return absl::ResourceExhaustedError(absl::StrCat("pca takes up to ", kMaxGramFeatures,
                                                       " features, and the data has ", width,
                                                       "; leave some columns out"));
    }
    size_t count = parameters_.IsAuto("components") ? 0 : parameters_.Integer("components");
    if (count > width)
      return Invalid("components is ", count, ", but there are only ", width, " features");
    ASSIGN_OR_RETURN(const Symmetric gram, Gram(encoded.TakeMatrix(), {}, "covariance", context));
    PcaModel::Parts parts;
    ASSIGN_OR_RETURN(const EigenSystem system,
                     EigenSystem::Of(CovarianceOf(gram, shape, result.rows, parts.means), context));
    for (const double value : system.values())
      parts.total_variance += parts.variances.emplace_back(std::max(value, 0.0));
    if (count == 0) {
      double left = parameters_.Real("variance") * parts.total_variance * (1 - 1e-12);
      while (count < width && (count == 0 || left > 0)) left -= parts.variances[count++];
      result.notes.push_back(absl::StrCat("Kept ", count, " of ", width, " components."));
    }
    parts.variances.resize(count);
    ASSIGN_OR_RETURN(Columns vectors, system.Vectors(count, context));
    for (size_t k = 0; k < count; ++k) FixSign({&vectors(0, k), width});
    parts.components.assign(vectors.values.begin(), vectors.values.end());
    result.model = std::make_unique<PcaModel>(std::move(encoded.signature),
                                              std::move(encoded.encoder), std::move(parts));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const auto [bytes, features] =
        EncodedMatrix::EstimateFor(data.table, parameters_.Integer("degree"));
    const size_t side = std::min(features, kMaxGramFeatures) + 8;
    return bytes + 40 * side * side;
  }

 private:
  const Parameters parameters_;
};

}  // namespace

const Task& ProjectionTask() {
  static const Task task{.name = "projection",
                         .roles = {{kTargetRole, false}},
                         .outputs = {"projection"},
                         .main_metric = "reconstruction_error",
                         .make_scorer = [](const ScoringOptions&) -> std::unique_ptr<Scorer> {
                           return std::make_unique<ProjectionScorer>();
                         }};
  return task;
}

CatalogEntry PcaEntry() {
  using enum ParameterSpec::Type;
  CatalogEntry entry = {
      .name = kName,
      .summary =
          "Principal component analysis: projects rows onto the directions of most variance.",
      .tasks = {&ProjectionTask()},
      .parameters = {{"components", kInteger, "auto",
                      "How many to keep. auto keeps as few as give `variance`.", 1,
                      kMaxGramFeatures},
                     {"variance", kReal, "0.95", "The share of the variance to keep.", 0, 1}},
      .create = CreateFrom<PcaLearner>,
      .load = PcaModel::Load};
  std::ranges::move(EncodingParameters(), std::back_inserter(entry.parameters));
  return entry;
}

}  // namespace learnd
