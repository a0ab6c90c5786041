#include "core/learners/anomaly/gaussian_anomaly.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/scorers.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/supervised.h"
#include "core/learners/anomaly/threshold.h"
#include "core/learners/online/dense_rows.h"
#include "core/learners/online/row_updates.h"
#include "core/math/cancellable.h"
#include "core/math/decompositions.h"
#include "core/math/kernels/triangles.h"
#include "core/math/matrix.h"
#include "core/math/running_moments.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

// The score is the squared Mahalanobis distance (x - m)' C^-1 (x - m) over the cells that a row
// has, where m and C are the mean and covariance of the rows that were not labelled as anomalies.

namespace learnd {
namespace {

constexpr char kName[] = "gaussian_anomaly";
constexpr uint32_t kRuleVersion = 1;
constexpr size_t kWidestFull = 1024;
constexpr size_t kChunkRows = 4096;

std::vector<ParameterSpec> Specs() {
  using enum ParameterSpec::Type;
  std::vector<ParameterSpec> specs = {
      {.name = "covariance",
       .type = kChoice,
       .default_value = "auto",
       .help = "full notices unusual combinations, and independent only unusual values. auto is "
               "full up to 512 features.",
       .choices = {"auto", "full", "independent"}},
      {"contamination", kReal, "0.01", "The share of rows to call anomalies, unless labels decide.",
       0, 0.5},
      {"normal_label", kText, "", "The target's label for normal rows; by default its commonest."}};
  std::ranges::move(DenseRowParameters(), std::back_inserter(specs));
  return specs;
}

// A Gaussian, as the map z = W (x - centre) that makes it standard.
class Whitener {
 public:
  explicit Whitener(bool full) : full_(full) {}

  void Fit(const RunningMoments& moments, uint64_t rows) {
    centre_.assign(moments.means().begin(), moments.means().end());
    // A little more variance keeps constant and dependent columns, and a young stream, finite.
    const double ridge = 1e-9 + 1 / std::max(1.0, std::pow(static_cast<double>(rows), 2));
    std::vector<double> variances;
    for (size_t i = 0; i < centre_.size(); ++i) {
      const double variance = moments.Variance(i);
      variances.push_back(variance > 1e-280 ? variance * (1 + ridge)
                                            : ridge * std::max(1.0, centre_[i] * centre_[i]));
    }
    std::optional<Cholesky> factor;
    if (full_) {
      Symmetric covariance = moments.Covariance();
      for (size_t i = 0; i < variances.size(); ++i) covariance(i, i) = variances[i];
      factor = Cholesky::Of(std::move(covariance));
    }
    const Columns upper = factor ? factor->Whitener() : Columns();
    const size_t size = variances.size();
    weights_.assign(CountWeights(), 0);
    for (size_t i = 0; i < size; ++i) {
      double* row = &weights_[full_ ? i * PadRow(size) : 0];
      row[i] = 1 / std::sqrt(variances[i]);
      for (size_t j = i; factor && j < size; ++j) row[j] = upper(i, j);
    }
  }

  double Score(std::span<const double> x, std::vector<double>& scratch) const {
    const size_t size = centre_.size();
    scratch.resize(size + PadRow(size));
    const std::span z(scratch.data() + size, size);
    double* gaps = scratch.data();
    const auto whiten = [&] {
      if (full_) kernels::MultiplyUpper(gaps, weights_.data(), size, gaps + size);
      for (size_t i = 0; !full_ && i < size; ++i) gaps[size + i] = weights_[i] * gaps[i];
      return std::transform_reduce(gaps + size, gaps + 2 * size, gaps + size, 0.0);
    };
    for (size_t i = 0; i < size; ++i) gaps[i] = x[i] - centre_[i];
    if (const double score = whiten(); !std::isnan(score)) return std::min(score, 1e300);
    for (size_t i = 0; i < size; ++i) gaps[i] = std::isnan(x[i]) ? 0 : gaps[i];
    whiten();
    if (full_) Marginalise(x, z);
    return std::fmin(Dot(z, z), 1e300);
  }

  void Save(StateWriter state) const {
    state.Array("centre", centre_);
    state.Array("weights", weights_);
  }
  absl::Status Load(const StateReader& state, size_t most_width) {
    ASSIGN_OR_RETURN(centre_, state.Array<double>("centre"));
    if (centre_.size() > most_width) return state.Damaged("its centre is too long");
    ASSIGN_OR_RETURN(weights_, state.Array<double>("weights", CountWeights()));
    return absl::OkStatus();
  }

 private:
  size_t CountWeights() const { return centre_.size() * (full_ ? PadRow(centre_.size()) : 1); }

  // Gives the missing cells the values that make z shortest, by projecting out their columns of W.
  void Marginalise(std::span<const double> x, std::span<double> z) const {
    std::vector<std::vector<double>> basis;
    for (size_t j = 0; j < z.size(); ++j) {
      if (!std::isnan(x[j])) continue;
      const double* own = &weights_[j * PadRow(z.size())];
      std::vector<double> column(own, own + z.size());
      for (const auto& earlier : basis) AddScaled(-Dot(column, earlier), earlier, column);
      const double length = std::sqrt(Dot(column, column));
      if (!std::isnormal(length)) continue;
      for (double& value : column) value /= length;
      AddScaled(-Dot(z, column), column, z);
      basis.push_back(std::move(column));
    }
  }

  bool full_;
  std::vector<double> centre_;
  std::vector<double> weights_;  // The columns of W, padded; or its diagonal.
};

class AnomalyModel final : public BasicModel<OnlineModel> {
 public:
  AnomalyModel(Signature own, Parameters parameters, DenseRows rows, std::string normal)
      : BasicModel(kName, std::move(own)),
        parameters_(std::move(parameters)),
        normal_(std::move(normal)),
        rows_(std::move(rows)),
        full_(parameters_.IsAuto("covariance") ? rows_.most_width() <= 512
                                               : parameters_.Text("covariance") == "full"),
        moments_(full_),
        whitener_(full_) {
    if (signature().roles.contains(kWeightRole)) roles_.push_back({kWeightRole});
  }

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, AnomalyTask()));
    ASSIGN_OR_RETURN(Parameters parameters, LoadParameters(state, Specs()));
    ASSIGN_OR_RETURN(DenseRows rows,
                     DenseRows::Load(state.Child("rows"), signature.inputs, parameters));
    ASSIGN_OR_RETURN(std::string normal, state.Text("normal"));
    auto model = std::make_unique<AnomalyModel>(std::move(signature), std::move(parameters),
                                                std::move(rows), std::move(normal));
    if (!model->CheckWidth().ok()) return state.Damaged("it has too many features");
    ASSIGN_OR_RETURN(model->seen_, state.Scalar<uint64_t>("seen"));
    ASSIGN_OR_RETURN(model->fresh_, state.Scalar<uint64_t>("fresh"));
    RETURN_IF_ERROR(model->moments_.Load(state.Child("moments"), model->rows_.width()));
    RETURN_IF_ERROR(model->whitener_.Load(state.Child("whitener"), model->rows_.width()));
    RETURN_IF_ERROR(model->threshold_.Load(state.Child("threshold")));
    return model;
  }

  absl::Status CheckWidth() const {
    if (!full_ || rows_.most_width() <= kWidestFull) return absl::OkStatus();
    return Invalid("a full covariance may have ", kWidestFull, " features, and this could have ",
                   rows_.most_width(), "; use covariance=independent");
  }

  // Learns the Gaussian from all rows, and then the threshold from their scores under it.
  absl::Status Fit(const Table& table, FitContext& context) {
    ASSIGN_OR_RETURN(const Table roles, ExtractRoles(table, signature(), roles_));
    ASSIGN_OR_RETURN(const Table bound, Bind(table, signature().inputs));
    const auto each_row = [&](size_t begin, size_t end, const auto& work) -> absl::Status {
      ASSIGN_OR_RETURN(const Features features, rows_.layout().Extract(bound.Slice(begin, end)));
      DenseRows::Reader reader(rows_, features);
      for (size_t row = begin; row < end; ++row) {
        if (Weight(roles, row) == 0) continue;
        absl::Status status = CheckWeight(roles, row);
        if (status.ok()) status = reader.Read(row - begin);
        if (!status.ok()) return WithContext(absl::StrCat("row ", row + 1), status);
        work(row, reader);
      }
      return absl::OkStatus();
    };
    const size_t step = std::clamp<size_t>(
        (1 << 26) / (1 + rows_.most_width() * (full_ ? rows_.most_width() : 16)), 16, kChunkRows);
    // New categories must be met in order, so only rows of numbers are shared between threads.
    const size_t cells = table.rows() * rows_.width();
    const Shards shards(table.rows(), rows_.layout().keyed_inputs().empty() ? 8 * cells : 0,
                        rows_.width() * (full_ ? rows_.width() : 4), cells);
    std::vector<RunningMoments> parts(shards.count, moments_);
    const absl::Status learned = TryInParallel(shards.count, context, [&](size_t shard) {
      RunningMoments own(full_);
      for (size_t begin = shards.begin(shard); begin < shards.end(shard); begin += step) {
        RETURN_IF_ERROR(context.CheckCancelled());
        RETURN_IF_ERROR(each_row(
            begin, std::min(begin + step, shards.end(shard)),
            [&](size_t row, DenseRows::Reader& reader) { Absorb(reader, roles, row, own); }));
      }
      parts[shard] = std::move(own);
      return absl::OkStatus();
    });
    RETURN_IF_ERROR(learned);
    for (const RunningMoments& part : parts) moments_.Merge(part);
    for (size_t row = 0; row < table.rows(); ++row) seen_ += Weight(roles, row) > 0 ? 1 : 0;
    if (moments_.weight() == 0) return Invalid("the data has no normal rows");
    whitener_.Fit(moments_, seen_);
    std::vector<double> scores(table.rows());
    RETURN_IF_ERROR(TryInRuns(table.rows(), step, context, [&](size_t begin, size_t end) {
      std::vector<double> scratch;
      return each_row(begin, end, [&](size_t row, DenseRows::Reader& reader) {
        scores[row] = whitener_.Score(reader.values(), scratch);
      });
    }));
    for (size_t row = 0; row < scores.size(); ++row) {
      if (Weight(roles, row) > 0) Record(scores[row], roles, row);
    }
    threshold_.Choose(parameters_.Real("contamination"));
    return absl::OkStatus();
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Features features, rows_.layout().Extract(rows));
    DenseRows::Reader reader(rows_, features);
    Verdicts verdicts;
    for (size_t row = 0; row < rows.rows(); ++row) {
      if (const absl::Status status = reader.Read(row); !status.ok())
        return WithContext(absl::StrCat("row ", row + 1), status);
      Judge(reader, verdicts);
    }
    context.unseen_categories += reader.unseen_categories();
    return std::move(verdicts).Finish();
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    return rows_.Extract(rows, signature(), roles_);
  }

  absl::StatusOr<UpdateResult> Update(const Table& table) override {
    ASSIGN_OR_RETURN(const Table roles, RolesOf(table, roles_, rows_.layout().column_count()));
    ASSIGN_OR_RETURN(const Features features, rows_.layout().FromTable(table));
    DenseRows::Reader reader(rows_, features);
    Verdicts verdicts;
    UpdateResult result = LearnEachRow(table.rows(), roles, [&](size_t row) {
      RETURN_IF_ERROR(CheckWeight(roles, row));
      RETURN_IF_ERROR(reader.Read(row));
      Judge(reader, verdicts);
      // Scores under the Gaussian of a few rows are wild, and would hold the threshold up for long.
      if (seen_ > (full_ ? 4 * rows_.width() : 0) + 16) Record(verdicts.scores.back(), roles, row);
      Absorb(reader, roles, row, moments_);
      if (FactorisationIsDue(++seen_, ++fresh_, full_ ? rows_.width() : 0)) {
        fresh_ = 0;
        whitener_.Fit(moments_, seen_);
        threshold_.Choose(parameters_.Real("contamination"));
      }
      return absl::OkStatus();
    });
    result.predictions = std::move(verdicts).Finish();
    return result;
  }

  Json Describe() const override {
    Json description = {{"covariance", full_ ? "full" : "independent"},
                        {"rows_learned", seen_},
                        {"threshold", threshold_.value()},
                        {"threshold_from", threshold_.f1() < 0 ? "contamination" : "labels"}};
    if (threshold_.f1() >= 0) description["f1"] = threshold_.f1();
    std::vector<std::string> names = rows_.Names();
    names.resize(moments_.width());
    std::vector<double> deviations;
    for (size_t i = 0; i < names.size(); ++i) deviations.push_back(std::sqrt(moments_.Variance(i)));
    NamedValueLists lists(2);
    description["means"] = lists.Make(names, moments_.means());
    description["standard_deviations"] = lists.Make(names, deviations);
    lists.NoteLeftOut(description);
    return description;
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + rows_.MemoryBytes() + 2 * moments_.MemoryBytes() +
           threshold_.MemoryBytes();
  }
  size_t WorkPerRow() const override { return full_ ? rows_.width() * rows_.width() : 0; }
  uint64_t seen() const { return seen_; }

 private:
  struct Verdicts {
    Table Finish() && {
      static const Strings names = {"false", "true"};
      return Table({{kScoreColumn, DoubleColumn(std::move(scores))},
                    {kAnomalyColumn, Column::Categories(std::move(flags), names)}});
    }
    std::vector<double> scores;
    std::vector<int32_t> flags;
    std::vector<double> scratch;
  };

  void Judge(const DenseRows::Reader& reader, Verdicts& verdicts) const {
    verdicts.scores.push_back(whitener_.Score(reader.values(), verdicts.scratch));
    verdicts.flags.push_back(verdicts.scores.back() > threshold_.value() ? 1 : 0);
  }

  static double Weight(const Table& roles, size_t row) {
    return roles.columns().size() > 1 ? roles.column(1).number(row) : 1;
  }
  static absl::Status CheckWeight(const Table& roles, size_t row) {
    const double weight = Weight(roles, row);
    return weight >= 1e-30 && weight <= 1e30
               ? absl::OkStatus()
               : Invalid("the weight must be a number from 1e-30 to 1e30");
  }
  bool IsLabelled(const Table& roles, size_t row) const {
    return roles.column(0).code(row) != kMissingCode;
  }
  bool IsAnomaly(const Table& roles, size_t row) const {
    return IsLabelled(roles, row) && roles.column(0).text(row) != normal_;
  }

  void Absorb(DenseRows::Reader& reader, const Table& roles, size_t row, RunningMoments& moments) {
    if (IsAnomaly(roles, row)) return;
    reader.Admit(rows_);
    moments.Add(reader.values(), Weight(roles, row));
  }

  void Record(double score, const Table& roles, size_t row) {
    threshold_.AddScore(score, Weight(roles, row));
    if (IsLabelled(roles, row))
      threshold_.AddLabelled(score, IsAnomaly(roles, row), Weight(roles, row));
  }

  void SaveParts(StateWriter& state) const override {
    state.Scalar("update_rule", kRuleVersion);
    SaveParameters(parameters_, Specs(), state);
    state.Text("normal", normal_);
    state.Scalar("seen", seen_);
    state.Scalar("fresh", fresh_);
    rows_.Save(state.Child("rows"));
    moments_.Save(state.Child("moments"));
    whitener_.Save(state.Child("whitener"));
    threshold_.Save(state.Child("threshold"));
  }

  const Parameters parameters_;
  const std::string normal_;
  Schema roles_ = {{kTargetRole, ColumnType::kCategory}};
  DenseRows rows_;
  const bool full_;
  RunningMoments moments_;
  Whitener whitener_;  // Of the moments as they were `fresh_` rows ago.
  AnomalyThreshold threshold_;
  uint64_t seen_ = 0;
  uint64_t fresh_ = 0;
};

class AnomalyLearner final : public Learner {
 public:
  explicit AnomalyLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    ASSIGN_OR_RETURN(FitResult result, Begin(data, Extent::kWhole));
    auto& model = static_cast<AnomalyModel&>(*result.model);
    RETURN_IF_ERROR(model.Fit(data.table, context));
    result.rows = model.seen();
    return result;
  }
  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    return Begin(sample, Extent::kPrefix);
  }
  size_t EstimateMemory(const Dataset& data) const override {
    return 48 * data.table.rows() + (64 << 20);
  }

 private:
  absl::StatusOr<FitResult> Begin(const Dataset& data, Extent extent) const {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseColumns(data, AnomalyTask(), result.notes));
    RetypeRoles(Schema{{kTargetRole, ColumnType::kCategory}, {kWeightRole}}, signature);
    std::string normal;
    if (signature.roles.contains(kTargetRole)) {
      ASSIGN_OR_RETURN(const Column labels,
                       Convert(*data.role(kTargetRole), signature.roles.at(kTargetRole)));
      ASSIGN_OR_RETURN(normal, NormalLabel(labels, extent));
      result.notes.push_back(
          absl::StrCat("Rows labelled ", Quoted(normal), " or not at all are taken to be normal."));
    }
    ASSIGN_OR_RETURN(DenseRows rows, DenseRows::Choose(signature.inputs, data.table, parameters_));
    auto model =
        std::make_unique<AnomalyModel>(std::move(signature), parameters_, std::move(rows), normal);
    RETURN_IF_ERROR(model->CheckWidth());
    result.model = std::move(model);
    return result;
  }

  absl::StatusOr<std::string> NormalLabel(const Column& labels, Extent extent) const {
    const Strings& names = labels.dictionary();
    const std::string& given = parameters_.Text("normal_label");
    if (!given.empty()) {
      if (extent == Extent::kPrefix || std::ranges::contains(names, given)) return given;
      return Invalid("normal_label is ", Quoted(given), ", but the labels are ", QuotedList(names));
    }
    std::vector<size_t> counts(names.size());
    for (size_t row = 0; row < labels.rows(); ++row) {
      if (labels.code(row) >= 0) ++counts[labels.code(row)];
    }
    if (labels.AllMissing())
      return Invalid("the target has no labels; say which is normal with normal_label");
    size_t best = 0;
    for (size_t i = 1; i < names.size(); ++i) {
      if (counts[i] > counts[best] ||
          (counts[i] == counts[best] && LabelLess(names[i], names[best])))
        best = i;
    }
    return names[best];
  }

  const Parameters parameters_;
};

}  // namespace

CatalogEntry GaussianAnomalyEntry() {
  return {.name = kName,
          .summary = "Scores a row by its squared Mahalanobis distance from the normal rows.",
          .tasks = {&AnomalyTask()},
          .online = true,
          .parameters = Specs(),
          .create = CreateFrom<AnomalyLearner>,
          .load = AnomalyModel::Load};
}

}  // namespace learnd
