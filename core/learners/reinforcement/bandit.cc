#include <nlohmann/json.hpp>

#include "core/features/column_choice.h"
#include "core/learners/online/dense_rows.h"
#include "core/learners/online/row_updates.h"
#include "core/learners/reinforcement/learners.h"
#include "core/learners/reinforcement/policy.h"
#include "core/math/decompositions.h"
#include "core/math/running_moments.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

// Each action has a ridge regression of its reward on the context. Actions are drawn by inverse
// gap weighting (Foster and Rakhlin, 2020): one that is `gap` behind the best has the probability
// 1 / (actions + g * gap), where g grows with the root of the rows, and the best has the rest.

namespace learnd {
namespace {

constexpr char kName[] = "bandit";
constexpr uint32_t kRuleVersion = 1;
constexpr size_t kWidest = 1024;
constexpr size_t kMostProducts = 1 << 26;

std::vector<ParameterSpec> Specs() {
  using enum ParameterSpec::Type;
  std::vector<ParameterSpec> specs = {
      ActionsParameter(),
      {"exploration", kReal, "1", "More tries worse-looking actions more often; 0 never does.", 0,
       1e6},
      {"l2", kReal, "30", "The ridge penalty on standardised coefficients, in rows.", 1e-6, 1e12}};
  std::ranges::move(DenseRowParameters(), std::back_inserter(specs));
  return specs;
}

const Schema& Roles() {
  static const Schema roles = {{kActionRole, ColumnType::kCategory},
                               {kRewardRole},
                               {kPropensityRole},
                               {kSeedRole, ColumnType::kCategory}};
  return roles;
}

// The regression of one action. Its moments are of the reward and then the context.
struct Arm {
  // `all` has the moments of every action's rows, whose variances make the penalty scale-free.
  void Solve(const RunningMoments& all, double l2) {
    fresh = 0;
    if (moments.width() == 0) return;
    const Symmetric covariance = moments.Covariance();
    const size_t width = covariance.side - 1;
    Symmetric system = {width, Doubles(width * width)};
    centre.assign(moments.means().begin(), moments.means().end());
    slopes.resize(width);
    for (size_t i = 0; i < width; ++i) {
      for (size_t j = 0; j <= i; ++j) system(i, j) = covariance(i + 1, j + 1);
      const double variance = all.Variance(i + 1);
      system(i, i) =
          system(i, i) * (1 + 1e-9) + (variance > 1e-280 ? variance * l2 / moments.weight() : 1);
      slopes[i] = covariance(i + 1, 0);
    }
    if (width == 0) return;
    if (const std::optional<Cholesky> factor = Cholesky::Of(std::move(system))) {
      factor->Solve(slopes);
    } else {
      std::ranges::fill(slopes, 0);
    }
  }

  double Estimate(std::span<const double> x, bool gaps) const {
    if (centre.empty()) return 0;
    if (!gaps)
      return centre[0] +
             kernels::DotWithDifference(slopes.data(), x.data(), centre.data() + 1, slopes.size());
    double estimate = centre[0];
    for (size_t i = 0; i < slopes.size(); ++i)
      estimate += std::isnan(x[i]) ? 0 : slopes[i] * (x[i] - centre[i + 1]);
    return estimate;
  }

  RunningMoments moments{true};
  uint64_t fresh = 0;  // Rows since these two were solved for.
  std::vector<double> centre;
  std::vector<double> slopes;
};

class Bandit final : public BasicModel<OnlineModel> {
 public:
  Bandit(Signature signature, Parameters parameters, DenseRows rows, ActionSet actions)
      : BasicModel(kName, std::move(signature)),
        parameters_(std::move(parameters)),
        exploration_(parameters_.Real("exploration")),
        l2_(parameters_.Real("l2")),
        rows_(std::move(rows)),
        actions_(std::move(actions)),
        arms_(actions_.size()) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, BanditTask(), 0));
    ASSIGN_OR_RETURN(Parameters parameters, LoadParameters(state, Specs()));
    ASSIGN_OR_RETURN(DenseRows rows,
                     DenseRows::Load(state.Child("rows"), signature.inputs, parameters));
    ASSIGN_OR_RETURN(ActionSet actions, ActionSet::Load(state, parameters));
    auto model = std::make_unique<Bandit>(std::move(signature), std::move(parameters),
                                          std::move(rows), std::move(actions));
    if (!model->CheckSize(model->arms_.size()).ok()) return state.Damaged("it is too large");
    RETURN_IF_ERROR(model->all_.Load(state.Child("all"), model->rows_.width() + 1));
    for (size_t i = 0; Arm& arm : model->arms_) {
      const StateReader own = state.Child(absl::StrCat(i++));
      RETURN_IF_ERROR(arm.moments.Load(own, model->all_.width()));
      ASSIGN_OR_RETURN(arm.fresh, own.Scalar<uint64_t>("fresh"));
      ASSIGN_OR_RETURN(arm.centre, own.Array<double>("centre"));
      if (arm.centre.size() > arm.moments.width()) return own.Damaged("it has too many slopes");
      ASSIGN_OR_RETURN(arm.slopes,
                       own.Array<double>("slopes", std::max<size_t>(arm.centre.size(), 1) - 1));
    }
    return model;
  }

  absl::Status CheckSize(size_t actions) const {
    const size_t width = rows_.most_width();
    if (width <= kWidest && actions * width * width <= kMostProducts) return absl::OkStatus();
    return Invalid(actions, " actions with up to ", width, " features are too many: there may be ",
                   kWidest, " features, and actions times features squared may be ", kMostProducts,
                   "; lower bits, or leave columns out");
  }

  absl::Status Fit(const Table& table, FitContext& context) {
    const size_t step =
        std::clamp<size_t>((1 << 26) / (1 + rows_.most_width() * rows_.most_width()), 16, 4096);
    for (size_t begin = 0; begin < table.rows(); begin += step) {
      RETURN_IF_ERROR(context.CheckCancelled());
      context.ReportProgress("learning", static_cast<double>(begin) / table.rows());
      ASSIGN_OR_RETURN(const Table extracted,
                       Extract(table.Slice(begin, std::min(begin + step, table.rows()))));
      ASSIGN_OR_RETURN(const UpdateResult result, Learn(extracted, false));
      if (!result.refused.empty())
        return Invalid("row ", begin + result.refused[0].row + 1, ": ", result.refused[0].reason);
    }
    for (Arm& arm : arms_) {
      RETURN_IF_ERROR(context.CheckCancelled());
      arm.Solve(all_, l2_);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Features features, rows_.layout().Extract(rows));
    ASSIGN_OR_RETURN(const RowDraws draws, RowDraws::Of(rows, signature(), context));
    DenseRows::Reader reader(rows_, features);
    Choices choices;
    for (size_t row = 0; row < rows.rows(); ++row) {
      if (const absl::Status status = reader.Read(row); !status.ok())
        return WithContext(absl::StrCat("row ", row + 1), status);
      Choose(reader.values(), draws, row, choices);
    }
    context.unseen_categories += reader.unseen_categories();
    return Table(std::move(choices.rows).Finish(actions_));
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    return rows_.Extract(rows, signature(), Roles());
  }
  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    return Learn(features, true);
  }

  Json Describe() const override {
    Json description = {{"rows_learned", all_.weight()}, {"actions", Json::object()}};
    const std::vector<std::string> names = rows_.Names();
    NamedValueLists lists(arms_.size());
    for (size_t i = 0; const Arm& arm : arms_) {
      description["actions"][actions_.names()[i++]] = {
          {"rows", arm.moments.weight()},
          {"mean_reward", arm.moments.width() == 0 ? Json() : Json(arm.moments.means()[0])},
          {"coefficients", lists.Make(std::span(names).first(arm.slopes.size()), arm.slopes)}};
    }
    lists.NoteLeftOut(description);
    return description;
  }

  size_t MemoryBytes() const override {
    size_t bytes = sizeof(*this) + rows_.MemoryBytes();
    for (const Arm& arm : arms_) bytes += arm.moments.MemoryBytes() + 16 * arm.slopes.size();
    return bytes;
  }

 private:
  struct Choices {
    PolicyRows rows;
    std::vector<double> values;
    std::vector<double> shares;
  };

  void Choose(std::span<const double> x, const RowDraws& draws, size_t row,
              Choices& choices) const {
    auto& [rows, values, shares] = choices;
    const auto count = static_cast<double>(arms_.size());
    const double variance = all_.width() == 0 ? 0 : all_.Variance(0);
    const double deviation = variance > 1e-280 ? std::sqrt(variance) : 1;
    const bool gaps = std::ranges::any_of(x, [](double value) { return std::isnan(value); });
    values.clear();
    shares.clear();
    for (const Arm& arm : arms_) {
      const double estimate =
          arm.centre.empty() && all_.width() > 0 ? all_.means()[0] : arm.Estimate(x, gaps);
      values.push_back(std::fmax(-1e100, std::fmin(estimate, 1e100)));
      // An action that has had few rows gets the benefit of the doubt.
      shares.push_back(values.back() / deviation +
                       std::min(exploration_, 1.0) / std::sqrt(1 + arm.moments.weight()));
    }
    const size_t best = std::ranges::max_element(shares) - shares.begin();
    const double top = shares[best];
    const double greed = kGreed * std::sqrt(count * all_.weight()) / std::max(exploration_, 1e-100);
    double rest = 1;
    for (double& share : shares) rest -= share = 1 / (count + greed * (top - share));
    shares[best] += rest;
    rows.Add(
        values, shares,
        draws(row, std::bit_cast<uint64_t>(values[best]) + std::bit_cast<uint64_t>(all_.weight())));
  }
  static constexpr double kGreed = 4;

  absl::StatusOr<UpdateResult> Learn(const Table& table, bool streaming) {
    ASSIGN_OR_RETURN(const Table roles, RolesOf(table, Roles(), rows_.layout().column_count()));
    ASSIGN_OR_RETURN(const Features features, rows_.layout().FromTable(table));
    DenseRows::Reader reader(rows_, features);
    const RowDraws draws(roles.column(3), 0);
    Choices choices;
    std::vector<double> joined;
    UpdateResult result = LearnEachRow(table.rows(), roles, [&](size_t row) -> absl::Status {
      ASSIGN_OR_RETURN(const size_t action, actions_.Resolve(roles.column(0).text(row)));
      RETURN_IF_ERROR(CheckSize(action + 1));
      RETURN_IF_ERROR(CheckAmount("reward", roles.column(1).number(row)));
      const double propensity = roles.column(2).number(row);
      if (propensity < 1e-30 || propensity > 1)
        return Invalid("the propensity must be above 0 and at most 1");
      RETURN_IF_ERROR(reader.Read(row));
      if (streaming) Choose(reader.values(), draws, row, choices);
      if (action == arms_.size()) {
        actions_.Add(roles.column(0).text(row));
        arms_.emplace_back();
      }
      reader.Admit(rows_);
      joined.assign(1, roles.column(1).number(row));
      joined.insert(joined.end(), reader.values().begin(), reader.values().end());
      all_.Add(joined, 1);
      Arm& arm = arms_[action];
      arm.moments.Add(joined, 1);
      const auto rows = static_cast<uint64_t>(std::fmin(std::abs(arm.moments.weight()), 1e18));
      if (streaming && FactorisationIsDue(rows, ++arm.fresh, joined.size())) arm.Solve(all_, l2_);
      return absl::OkStatus();
    });
    result.predictions = Table(std::move(choices.rows).Finish(actions_));
    return result;
  }

  void SaveParts(StateWriter& state) const override {
    state.Scalar("update_rule", kRuleVersion);
    SaveParameters(parameters_, Specs(), state);
    rows_.Save(state.Child("rows"));
    actions_.Save(state);
    all_.Save(state.Child("all"));
    for (size_t i = 0; const Arm& arm : arms_) {
      StateWriter own = state.Child(absl::StrCat(i++));
      arm.moments.Save(own);
      own.Scalar("fresh", arm.fresh);
      own.Array("centre", arm.centre);
      own.Array("slopes", arm.slopes);
    }
  }

  const Parameters parameters_;
  const double exploration_;
  const double l2_;
  DenseRows rows_;
  ActionSet actions_;
  std::vector<Arm> arms_;
  RunningMoments all_{false};
};

class BanditLearner final : public Learner {
 public:
  explicit BanditLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    if (data.table.rows() == 0) return Invalid("the data has no rows");
    ASSIGN_OR_RETURN(FitResult result, Start(data));
    RETURN_IF_ERROR(static_cast<Bandit&>(*result.model).Fit(data.table, context));
    result.rows = data.table.rows();
    return result;
  }

  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseColumns(WithNamedRoles(sample, BanditTask()), BanditTask(), result.notes,
                                   /*needs_inputs=*/false));
    RetypeRoles(Roles(), signature);
    OfferSeedRole(sample.table, signature);
    ASSIGN_OR_RETURN(ActionSet actions, ActionSet::Choose(parameters_, sample, signature));
    ASSIGN_OR_RETURN(DenseRows rows,
                     DenseRows::Choose(signature.inputs, sample.table, parameters_));
    const size_t count = actions.size();
    auto model = std::make_unique<Bandit>(std::move(signature), parameters_, std::move(rows),
                                          std::move(actions));
    RETURN_IF_ERROR(model->CheckSize(count));
    result.model = std::move(model);
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    return (32 << 20) + std::min(4 * kMostProducts, 16 * data.table.MemoryBytes());
  }

 private:
  const Parameters parameters_;
};

}  // namespace

CatalogEntry BanditEntry() {
  return {.name = kName,
          .summary = "A contextual bandit: chooses actions, and learns from their rewards.",
          .tasks = {&BanditTask()},
          .online = true,
          .parameters = Specs(),
          .create = CreateFrom<BanditLearner>,
          .load = Bandit::Load};
}

}  // namespace learnd
