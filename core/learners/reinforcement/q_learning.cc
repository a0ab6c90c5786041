#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "core/data/convert.h"
#include "core/features/column_choice.h"
#include "core/features/text.h"
#include "core/learners/online/row_updates.h"
#include "core/learners/reinforcement/learners.h"
#include "core/learners/reinforcement/policy.h"
#include "core/model/basic_model.h"

// Tabular Q-learning (Watkins, 1989). A transition moves Q(state, action) towards
// reward + discount * max Q(next state, any action), or towards the reward alone at the end of an
// episode. Training on a log repeats that with the mean over the log until the values settle.

namespace learnd {
namespace {

constexpr char kName[] = "q_learning";
constexpr uint32_t kRuleVersion = 1;
constexpr size_t kMostValues = 1 << 24;

std::vector<ParameterSpec> Specs() {
  using enum ParameterSpec::Type;
  return {
      ActionsParameter(),
      {"discount", kReal, "0.95", "What a reward is worth for each step that it lies ahead.", 0, 1},
      {"learning_rate", kReal, "0.2",
       "The least step of a stream. The nth step of a value is 1/n until then.", 0, 1},
      {"exploration", kReal, "0.1", "How often an action is chosen at random.", 0, 1},
      {"max_iterations", kInteger, "1000", "The most sweeps over a log in training.", 1, 1e6}};
}

const Schema& Roles() {
  using enum ColumnType;
  static const Schema roles = {{kStateRole, kCategory}, {kActionRole, kCategory},
                               {kRewardRole},           {kNextStateRole, kCategory},
                               {kDoneRole, kCategory},  {kSeedRole, kCategory}};
  return roles;
}

struct Transition {
  absl::string_view state;
  size_t action = 0;
  double reward = 0;
  absl::string_view next;  // Empty at the end of an episode.
};

class QModel final : public BasicModel<OnlineModel> {
 public:
  QModel(Signature signature, Parameters parameters, ActionSet actions)
      : BasicModel(kName, std::move(signature)),
        parameters_(std::move(parameters)),
        discount_(parameters_.Real("discount")),
        exploration_(parameters_.Real("exploration")),
        actions_(std::move(actions)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ControlTask()));
    ASSIGN_OR_RETURN(Parameters parameters, LoadParameters(state, Specs()));
    ASSIGN_OR_RETURN(ActionSet actions, ActionSet::Load(state, parameters));
    auto model =
        std::make_unique<QModel>(std::move(signature), std::move(parameters), std::move(actions));
    ASSIGN_OR_RETURN(model->states_, LoadDictionary(state, "states"));
    ASSIGN_OR_RETURN(model->values_,
                     state.Array<double>("values", model->states_.size() * model->actions_.size()));
    ASSIGN_OR_RETURN(model->visits_, state.Array<double>("visits", model->values_.size()));
    ASSIGN_OR_RETURN(model->rows_, state.Scalar<uint64_t>("rows"));
    return model;
  }

  // Value iteration over the logged transitions. Returns whether the values settled.
  absl::StatusOr<bool> Fit(const Table& table, FitContext& context) {
    ASSIGN_OR_RETURN(const Table roles, Extract(table));
    std::vector<std::pair<uint32_t, int32_t>> moves;  // A value's index, and the next state.
    std::vector<double> rewards;
    std::vector<absl::string_view> nexts;
    for (size_t row = 0; row < roles.rows(); ++row) {
      if (row % 65536 == 0) RETURN_IF_ERROR(context.CheckCancelled());
      const absl::StatusOr<Transition> step = Read(roles, row);
      if (!step.ok()) return WithContext(absl::StrCat("row ", row + 1), step.status());
      const size_t index = Admit(*step, roles.column(1).text(row));
      rewards.resize(values_.size());
      rewards[index] += step->reward;
      ++visits_[index];
      moves.emplace_back(index, kMissingCode);
      nexts.push_back(step->next);
    }
    rows_ = roles.rows();
    absl::flat_hash_map<std::pair<uint32_t, int32_t>, size_t> places;
    std::vector<std::tuple<uint32_t, int32_t, double>> flows;
    for (size_t row = 0; row < moves.size(); ++row) {
      auto& [index, next] = moves[row];
      if ((next = states_.Find(nexts[row])) < 0) continue;
      const auto [place, added] = places.try_emplace(moves[row], flows.size());
      if (added) flows.emplace_back(index, next, 0);
      std::get<2>(flows[place->second]) += discount_;
    }
    const int64_t sweeps = parameters_.Integer("max_iterations");
    std::vector<double> best(states_.size());
    for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
      RETURN_IF_ERROR(context.CheckCancelled());
      context.ReportProgress("sweeping", static_cast<double>(sweep) / sweeps);
      std::vector<double> sums = rewards;
      for (const auto& [index, next, weight] : flows) sums[index] += weight * best[next];
      bool settled = true;
      std::ranges::fill(best, -INFINITY);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (visits_[i] == 0) continue;
        const double before = std::exchange(values_[i], sums[i] / visits_[i]);
        settled &= std::abs(values_[i] - before) <= 1e-9 * std::abs(before);
        best[i / actions_.size()] = std::max(best[i / actions_.size()], values_[i]);
      }
      // The log says nothing for an action that it never tried, which must not look the best.
      for (size_t i = 0; settled || sweep + 1 == sweeps; ++i) {
        if (i == sums.size()) return settled;
        const double top = best[i / actions_.size()];
        if (visits_[i] == 0) values_[i] = std::min(0.0, top - 0.01 * std::abs(top));
      }
    }
    return false;
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Table states,
                     ExtractRoles(rows, signature(), std::span(Roles()).first(1)));
    ASSIGN_OR_RETURN(const RowDraws draws, RowDraws::Of(rows, signature(), context));
    PolicyRows choices;
    for (size_t row = 0; row < rows.rows(); ++row) {
      const absl::string_view state = states.column(0).text(row);
      context.unseen_categories += !state.empty() && states_.Find(state) < 0 ? 1 : 0;
      Choose(state, draws, row, choices);
    }
    std::vector<NamedColumn> outputs = std::move(choices).Finish(actions_);
    if (context.for_scoring) {
      ASSIGN_OR_RETURN(const Table roles, Extract(rows));
      std::vector<double> errors(rows.rows(), NAN);
      for (size_t row = 0; row < rows.rows(); ++row) {
        const absl::StatusOr<Transition> step = Read(roles, row);
        if (step.ok() && step->action < actions_.size())
          errors[row] = Target(*step) - ValuesOf(step->state)[step->action];
      }
      outputs.emplace_back("bellman_error", DoubleColumn(std::move(errors)));
    }
    return Table(std::move(outputs));
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    return ExtractRoles(rows, signature(), Roles());
  }

  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    ASSIGN_OR_RETURN(const Table roles, RolesOf(features, Roles()));
    const RowDraws draws(roles.column(5), 0);
    const double least_rate = parameters_.Real("learning_rate");
    PolicyRows choices;
    UpdateResult result = LearnEachRow(roles.rows(), roles, [&](size_t row) -> absl::Status {
      ASSIGN_OR_RETURN(const Transition step, Read(roles, row));
      Choose(step.state, draws, row, choices);
      const double target = Target(step);
      const size_t index = Admit(step, roles.column(1).text(row));
      values_[index] += std::max(least_rate, 1 / ++visits_[index]) * (target - values_[index]);
      ++rows_;
      return absl::OkStatus();
    });
    result.predictions = Table(std::move(choices).Finish(actions_));
    return result;
  }

  Json Describe() const override {
    Json policy = Json::array();
    for (size_t i = 0; i < std::min<size_t>(states_.size(), 2000); ++i) {
      const std::span values = ValuesOf(states_.entries()[i]);
      const auto best = std::ranges::max_element(values);
      policy.push_back({{"state", states_.entries()[i].substr(0, 100)},
                        {"action", actions_.names()[best - values.begin()].substr(0, 100)},
                        {"value", *best}});
    }
    return {{"rows_learned", rows_},
            {"states", states_.size()},
            {"actions", actions_.names()},
            {"omitted_states", states_.size() - policy.size()},
            {"policy", policy}};
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + 16 * values_.size() + 96 * states_.size();
  }

 private:
  absl::StatusOr<Transition> Read(const Table& roles, size_t row) const {
    Transition step{roles.column(0).text(row), 0, roles.column(2).number(row),
                    roles.column(3).text(row)};
    if (step.state.empty()) return Invalid("the state is missing");
    ASSIGN_OR_RETURN(step.action, actions_.Resolve(roles.column(1).text(row)));
    RETURN_IF_ERROR(CheckAmount("reward", step.reward));
    bool done = false;
    if (const absl::string_view text = roles.column(4).text(row);
        !text.empty() && !absl::SimpleAtob(text, &done)) {
      return Invalid("done is ", Quoted(text), ", not true or false");
    }
    if (done) step.next = "";
    if ((states_.size() + 1) * (actions_.size() + 1) > kMostValues &&
        (step.action == actions_.size() || states_.Find(step.state) < 0)) {
      return Invalid("states times actions may be ", kMostValues,
                     "; round the states more coarsely");
    }
    return step;
  }

  // All 0 for a state that is new.
  std::span<const double> ValuesOf(absl::string_view state) const {
    static constexpr std::array<double, ActionSet::kMost> kZeros = {};
    const int32_t index = states_.Find(state);
    return {index < 0 ? kZeros.data() : &values_[index * actions_.size()], actions_.size()};
  }
  double Target(const Transition& step) const {
    return step.reward + discount_ * std::ranges::max(ValuesOf(step.next));
  }

  // Makes room for the step's state and action, and returns the index of their value.
  size_t Admit(const Transition& step, absl::string_view action) {
    if (const size_t count = actions_.size(); step.action == count) {
      actions_.Add(action);
      for (std::vector<double>* table : {&values_, &visits_}) {
        std::vector<double> wider(states_.size() * (count + 1));
        for (size_t i = 0; i < table->size(); ++i) wider[i + i / count] = (*table)[i];
        *table = std::move(wider);
      }
    }
    const size_t state = states_.Add(step.state);
    values_.resize(states_.size() * actions_.size());
    visits_.resize(values_.size());
    return state * actions_.size() + step.action;
  }

  // The best actions share what exploration leaves.
  void Choose(absl::string_view state, const RowDraws& draws, size_t row,
              PolicyRows& choices) const {
    const std::span values = ValuesOf(state);
    const double best = std::ranges::max(values);
    const auto ties = static_cast<double>(std::ranges::count(values, best));
    std::array<double, ActionSet::kMost> shares;
    for (size_t i = 0; i < values.size(); ++i) {
      shares[i] =
          exploration_ / values.size() + (values[i] == best ? (1 - exploration_) / ties : 0);
    }
    choices.Add(values, std::span(shares).first(values.size()),
                draws(row, StableHash(state, rows_)));
  }

  void SaveParts(StateWriter& state) const override {
    state.Scalar("update_rule", kRuleVersion);
    SaveParameters(parameters_, Specs(), state);
    actions_.Save(state);
    state.Texts("states", states_.entries());
    state.Array("values", values_);
    state.Array("visits", visits_);
    state.Scalar("rows", rows_);
  }

  const Parameters parameters_;
  const double discount_;
  const double exploration_;
  ActionSet actions_;
  Dictionary states_;
  std::vector<double> values_;  // By state and then action.
  std::vector<double> visits_;
  uint64_t rows_ = 0;
};

class QLearner final : public Learner {
 public:
  explicit QLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    if (data.table.rows() == 0) return Invalid("the data has no rows");
    ASSIGN_OR_RETURN(FitResult result, Start(data));
    ASSIGN_OR_RETURN(const bool settled,
                     static_cast<QModel&>(*result.model).Fit(data.table, context));
    if (!settled)
      result.notes.push_back("Stopped at max_iterations while the values were still changing.");
    result.rows = data.table.rows();
    return result;
  }

  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseRoleColumns(sample, ControlTask(), result.notes));
    RetypeRoles(Roles(), signature);
    OfferSeedRole(sample.table, signature);
    signature.inputs = {signature.roles.at(kStateRole)};
    ASSIGN_OR_RETURN(ActionSet actions, ActionSet::Choose(parameters_, sample, signature));
    result.model = std::make_unique<QModel>(std::move(signature), parameters_, std::move(actions));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    return 1024 + 128 * data.table.rows();
  }

 private:
  const Parameters parameters_;
};

}  // namespace

CatalogEntry QLearningEntry() {
  return {.name = kName,
          .summary = "Learns the value of each action in each state from transitions.",
          .tasks = {&ControlTask()},
          .online = true,
          .parameters = Specs(),
          .create = CreateFrom<QLearner>,
          .load = QModel::Load};
}

}  // namespace learnd
