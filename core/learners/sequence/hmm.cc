#include "core/learners/sequence/hmm.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/encoding_options.h"
#include "core/features/levels.h"
#include "core/features/supervised.h"
#include "core/learners/sequence/hmm_fit.h"
#include "core/math/draws.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

constexpr char kName[] = "hmm";
constexpr size_t kMostColumns = 256;

ColumnType ItemType(const Field& field) {
  return field.type == ColumnType::kList ? field.item : field.type;
}

class HmmModel final : public BasicModel<Model> {
 public:
  HmmModel(Signature signature, Strings states, Hmm hmm, std::vector<uint32_t> lengths)
      : BasicModel(kName, std::move(signature)),
        states_(std::move(states)),
        hmm_(std::move(hmm)),
        lengths_(std::move(lengths)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, SequenceTask()));
    ASSIGN_OR_RETURN(const Dictionary states, LoadDictionary(state, "states"));
    ASSIGN_OR_RETURN(auto lengths, state.Array<uint32_t>("lengths"));
    const size_t count = states.size();
    if (count == 0 || count > kMaxStates || lengths.empty() || std::ranges::min(lengths) == 0 ||
        std::ranges::max(lengths) > kMostRowsInGroup) {
      return state.Damaged("its states or lengths are impossible");
    }
    Hmm hmm;
    ASSIGN_OR_RETURN(hmm.chain.start, state.Array<double>("start", count));
    ASSIGN_OR_RETURN(hmm.chain.transitions, state.Array<double>("transitions", count * count));
    ASSIGN_OR_RETURN(hmm.history, state.Array<double>("history"));
    for (const Field& input : signature.inputs) {
      const StateReader own = state.Child(absl::StrCat(hmm.emissions.size()));
      ASSIGN_OR_RETURN(hmm.emissions.emplace_back(),
                       Emission::Load(own, ItemType(input), count, catalog));
    }
    return std::make_unique<HmmModel>(std::move(signature), states.entries(), std::move(hmm),
                                      std::move(lengths));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    const std::string group = GroupColumn(signature().roles);
    ASSIGN_OR_RETURN(const GroupedRows sequences,
                     GroupedRows::Read(rows, signature().inputs, group));
    ASSIGN_OR_RETURN(const std::vector<Observations> columns, hmm_.Read(sequences, context));
    std::vector<int32_t> path(sequences.offsets.back());
    std::vector<double> logs(path.size());
    std::vector<double> totals;
    std::vector<double> table;
    const FitContext never_cancelled;
    Trellis trellis(hmm_.chain, never_cancelled);
    for (size_t i = 0; i < sequences.size(); ++i) {
      const size_t begin = sequences.offsets[i];
      const size_t end = sequences.offsets[i + 1];
      hmm_.FillLogs(columns, begin, end, table);
      trellis.Viterbi(table, path.data() + begin);
      RETURN_IF_ERROR(trellis.Forward(table, logs.data() + begin));
      totals.push_back(std::accumulate(logs.data() + begin, logs.data() + end, 0.0));
      if (!std::isfinite(totals.back())) {
        return Invalid("sequence ", i + 1, " has a number too large for a finite likelihood");
      }
    }
    const Column states = Column::Categories(std::move(path), states_);
    return Table(
        {{kPredictionColumn, sequences.lists ? Column::Lists(sequences.offsets, states) : states},
         {"log_likelihood", DoubleColumn(sequences.lists ? totals : logs)}});
  }

  // The lengths of the sequences are drawn from those of the training data.
  absl::StatusOr<Table> Sample(uint64_t first, size_t count, Random& random) const override {
    const bool lists = signature().inputs[0].type == ColumnType::kList;
    std::vector<int32_t> states;
    std::vector<uint64_t> offsets = {0};
    std::vector<double> ids;
    while ((lists ? offsets.size() - 1 : states.size()) < count &&
           states.size() < kMostRowsInGroup) {
      std::span<const double> shares = hmm_.chain.start;
      for (size_t left = lengths_[random.Below(lengths_.size())]; left > 0; --left) {
        states.push_back(static_cast<int32_t>(DrawIndex(shares, random.Uniform())));
        shares = {&hmm_.chain.transitions[states.back() * shares.size()], shares.size()};
        ids.push_back(static_cast<double>(first + offsets.back() + 1));
      }
      offsets.push_back(states.size());
    }
    std::vector<NamedColumn> columns;
    if (!lists) columns.emplace_back(GroupColumn(signature().roles), DoubleColumn(std::move(ids)));
    for (size_t i = 0; i < hmm_.emissions.size(); ++i) {
      columns.emplace_back(signature().inputs[i].name, hmm_.emissions[i]->Sample(states, random));
    }
    const auto target = signature().roles.find(kTargetRole);
    std::string name = target == signature().roles.end() ? "state" : target->second.name;
    while (std::ranges::contains(columns, name, &NamedColumn::name)) name += "_";
    columns.emplace_back(name, Column::Categories(std::move(states), states_));
    for (size_t i = 0; lists && i < columns.size(); ++i)
      columns[i].column = Column::Lists(offsets, columns[i].column);
    return Table::Checked(std::move(columns));
  }

  Json Describe() const override {
    constexpr size_t kMostShown = 64;
    const size_t count = states_.size();
    const size_t shown = std::min(count, kMostShown);
    Json description = {{"states", count}};
    if (shown < count) description["omitted_states"] = count - shown;
    if (!hmm_.history.empty()) {
      description["log_likelihood"] = hmm_.history.back();
      description["iterations"] = hmm_.history.size() - 1;
      description["log_likelihood_curve"] = hmm_.history;
    }
    for (size_t from = 0; from < shown; ++from) {
      const std::string name = states_[from].substr(0, 100);
      description["start"][name] = hmm_.chain.start[from];
      for (size_t to = 0; to < shown; ++to) {
        description["transitions"][name][states_[to].substr(0, 100)] =
            hmm_.chain.transitions[from * count + to];
      }
      for (size_t i = 0; i < std::min<size_t>(hmm_.emissions.size(), 16); ++i) {
        description["emissions"][signature().inputs[i].name][name] =
            hmm_.emissions[i]->Describe(from);
      }
    }
    return description;
  }

  size_t MemoryBytes() const override {
    size_t bytes = sizeof(*this) + 8 * hmm_.chain.transitions.size();
    for (const auto& emission : hmm_.emissions) bytes += emission->MemoryBytes();
    return bytes;
  }

 private:
  void SaveParts(StateWriter& state) const override {
    state.Texts("states", states_.span());
    state.Array("lengths", lengths_);
    state.Array("start", hmm_.chain.start);
    state.Array("transitions", hmm_.chain.transitions);
    state.Array("history", hmm_.history);
    for (size_t i = 0; i < hmm_.emissions.size(); ++i)
      hmm_.emissions[i]->Save(state.Child(absl::StrCat(i)));
  }

  const Strings states_;
  const Hmm hmm_;
  const std::vector<uint32_t> lengths_;  // Of up to 100 training sequences, evenly spread.
};

std::vector<uint32_t> TypicalLengths(const GroupedRows& sequences) {
  std::vector<uint32_t> all;
  for (size_t i = 0; i < sequences.size(); ++i)
    all.push_back(sequences.offsets[i + 1] - sequences.offsets[i]);
  std::erase(all, 0);
  std::ranges::sort(all);
  std::vector<uint32_t> typical(std::min<size_t>(all.size(), 100));
  for (size_t i = 0; i < typical.size(); ++i)
    typical[i] = all[(2 * i + 1) * all.size() / (2 * typical.size())];
  return typical;
}

class HmmLearner final : public Learner {
 public:
  HmmLearner(Parameters parameters, const Catalog& catalog)
      : parameters_(std::move(parameters)), catalog_(catalog) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    FitResult result{.rows = data.table.rows()};
    ASSIGN_OR_RETURN(Signature signature, ChooseSequences(data, result.notes));
    Schema fields = signature.inputs;
    const bool labelled = signature.roles.contains(kTargetRole);
    if (labelled) fields.push_back(signature.roles.at(kTargetRole));
    ASSIGN_OR_RETURN(const GroupedRows sequences,
                     GroupedRows::Read(data.table, fields, GroupColumn(signature.roles)));

    std::vector<std::string> states = CountingNames(parameters_.Integer("states"));
    std::vector<int32_t> labels;
    if (labelled) {
      states = Levels::Of(sequences.items.back()).names();
      std::erase(states, "");
      if (states.empty() || states.size() > kMaxStates) {
        return Invalid("the target ", Quoted(fields.back().name), " has ", states.size(),
                       " labels; it needs from 1 to ", kMaxStates);
      }
      Levels(states).Find(sequences.items.back(), 0, sequences.offsets.back(), labels);
    }
    Hmm hmm{
        {std::vector<double>(states.size()), std::vector<double>(states.size() * states.size())}};
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      auto emission = Emission::Of(sequences.items[i], states.size());
      RETURN_IF_ERROR(WithContext("column " + Quoted(fields[i].name), emission.status()));
      hmm.emissions.push_back(*std::move(emission));
    }
    RETURN_IF_ERROR(labelled ? FitToLabels(sequences, labels, catalog_, context, hmm)
                             : FitByBaumWelch(sequences, parameters_, context, hmm));
    if (std::cmp_greater(hmm.history.size(), parameters_.Integer("max_iterations"))) {
      result.notes.push_back("Stopped at max_iterations while the likelihood was still rising.");
    }
    result.model = std::make_unique<HmmModel>(std::move(signature), std::move(states),
                                              std::move(hmm), TypicalLengths(sequences));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    const size_t states = data.role(kTargetRole) ? 32 : parameters_.Integer("states");
    const size_t bytes = data.table.MemoryBytes();
    return 1024 + 4 * bytes + 32 * std::min(bytes / 8 * states, kLargestTrellis);
  }

 private:
  // Makes the inputs and the target all lists or all scalars, of numbers or categories.
  absl::StatusOr<Signature> ChooseSequences(const Dataset& data,
                                            std::vector<std::string>& notes) const {
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseColumns(WithNamedRoles(data, SequenceTask()), SequenceTask(), notes));
    const auto is_list = [](const Field& field) {
      return field.type == ColumnType::kList || field.type == ColumnType::kVector;
    };
    const bool lists = std::ranges::any_of(signature.inputs, is_list);
    if (lists && signature.roles.contains(kSequenceRole)) {
      return Invalid(
          "a column of lists has a sequence in each row, so no column can have the role sequence");
    }
    if (signature.inputs.size() > kMostColumns)
      return Invalid("a sequence may have ", kMostColumns, " columns");
    const auto typed = [&](const std::string& name, bool numbers) {
      const ColumnType item = numbers ? ColumnType::kNumber : ColumnType::kCategory;
      return lists ? Field{name, ColumnType::kList, 1, item} : Field{name, item};
    };
    std::vector<uint64_t> offsets;
    for (Field& input : signature.inputs) {
      const Column& column = *data.table.Find(input.name);
      const ColumnType type =
          column.type() == ColumnType::kList ? column.Flatten(offsets).type() : input.type;
      input = typed(input.name, parameters_.IsAuto("emissions") &&
                                    (type == ColumnType::kNumber || type == ColumnType::kVector));
    }
    for (auto& [role, field] : signature.roles) field = typed(field.name, false);
    if (!lists && !signature.roles.contains(kSequenceRole)) {
      std::string unused = kSequenceRole;
      while (data.table.Find(unused) != nullptr) unused += "_";
      signature.roles[kSequenceRole] = typed(unused, false);
      notes.push_back("Read all rows as one sequence. To divide them, use --role sequence=COLUMN.");
    }
    return signature;
  }

  const Parameters parameters_;
  const Catalog& catalog_;
};

}  // namespace

CatalogEntry HmmEntry() {
  using enum ParameterSpec::Type;
  return {
      .name = kName,
      .summary =
          "A hidden Markov model: counted from labels, or fitted by Baum-Welch without them.",
      .tasks = {&SequenceTask()},
      .parameters = {{"states", kInteger, "2", "The number of states, if there is no target.", 1,
                      kMaxStates},
                     {.name = "emissions",
                      .type = kChoice,
                      .default_value = "auto",
                      .help = "With auto, numbers are Gaussian and all else is discrete.",
                      .choices = {"auto", "discrete"}},
                     {"restarts", kInteger, "4",
                      "Random starts of Baum-Welch, of which the best is kept.", 1, 1000},
                     {"max_iterations", kInteger, "200", "The most rounds of Baum-Welch.", 1, 1e5},
                     {"tolerance", kReal, "1e-6",
                      "Stops when a round gains less log-likelihood than this for each item."},
                     ScaleParameter("Has no effect: the model is the same at any scale.")},
      .load = HmmModel::Load,
      .combine = [](const Parameters& parameters, std::vector<Recipe> /*children*/,
                    const Catalog& catalog) -> absl::StatusOr<std::unique_ptr<Learner>> {
        return std::make_unique<HmmLearner>(parameters, catalog);
      }};
}

}  // namespace learnd
