#include "core/learners/bayes/bayes_net.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/features/matrix_learner.h"
#include "core/features/supervised.h"
#include "core/learners/bayes/variables.h"
#include "core/math/cancellable.h"
#include "core/math/draws.h"
#include "core/math/loss.h"
#include "core/model/basic_model.h"

// Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997): each variable depends on the
// class and on at most one other variable. The edges are the heaviest forest by the mutual
// information given the class, less Akaike's penalty for the parameters that an edge adds.

namespace learnd {
namespace {

constexpr char kName[] = "bayes_net";
constexpr size_t kMostVariables = 2000;
constexpr size_t kMostProbabilities = 1 << 26;
constexpr int32_t kNoParent = -1;

struct Node {
  Variable variable;
  int32_t parent = kNoParent;  // An earlier node.
  double information = 0;      // Shared with the parent, in nats a row.
  std::vector<float> logs;     // Of P(level | parent's level, class), the class varying fastest.
};

class NetworkModel final : public BasicModel<Model> {
 public:
  NetworkModel(Signature signature, Strings labels, std::vector<double> priors,
               std::vector<Node> nodes)
      : BasicModel(kName, std::move(signature)),
        labels_(std::move(labels)),
        priors_(std::move(priors)),
        nodes_(std::move(nodes)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, ClassificationTask()));
    ASSIGN_OR_RETURN(const Dictionary labels, LoadDictionary(state, "labels"));
    if (labels.size() < 2) return state.Damaged("it has too few labels");
    ASSIGN_OR_RETURN(auto priors, state.Array<double>("priors", labels.size()));
    ASSIGN_OR_RETURN(const auto parents, state.Array<int32_t>("parents"));
    std::vector<Node> nodes(parents.size());
    for (int32_t i = 0; std::cmp_less(i, nodes.size()); ++i) {
      const StateReader own = state.Child(absl::StrCat(i));
      Node& node = nodes[i];
      node.parent = parents[i];
      if (node.parent < kNoParent || node.parent >= i)
        return state.Damaged("its network is no forest");
      ASSIGN_OR_RETURN(node.variable, Variable::Load(own, signature.inputs));
      ASSIGN_OR_RETURN(node.information, own.Scalar<double>("information"));
      const size_t given = node.parent == kNoParent ? 1 : nodes[node.parent].variable.levels();
      ASSIGN_OR_RETURN(node.logs,
                       own.Array<float>("logs", given * node.variable.levels() * labels.size()));
    }
    return std::make_unique<NetworkModel>(std::move(signature), labels.entries(), std::move(priors),
                                          std::move(nodes));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    constexpr size_t kBlock = 256;
    ASSIGN_OR_RETURN(const Table table, Bind(rows, signature().inputs));
    const size_t classes = labels_.size();
    std::vector<double> probabilities(rows.rows() * classes);
    std::vector<int32_t> predictions;
    std::vector<uint8_t> levels(nodes_.size() * std::min(kBlock, rows.rows()));
    std::vector<std::vector<double>> beliefs(nodes_.size());
    std::vector<double> log_priors;
    for (const double prior : priors_) log_priors.push_back(std::log(prior));
    for (size_t begin = 0; begin < rows.rows(); begin += kBlock) {
      const size_t count = std::min(kBlock, rows.rows() - begin);
      for (size_t i = 0; i < nodes_.size(); ++i) {
        context.unseen_categories +=
            nodes_[i].variable.Read(table, begin, begin + count, &levels[i * count]);
      }
      for (size_t row = 0; row < count; ++row) {
        const std::span scores(&probabilities[(begin + row) * classes], classes);
        std::ranges::copy(log_priors, scores.begin());
        AddEvidence(levels.data() + row, count, beliefs, scores.data());
        Softmax(scores);
        predictions.push_back(
            static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin()));
      }
    }
    return ClassificationOutput(std::move(predictions), std::move(probabilities), labels_);
  }

  absl::StatusOr<Table> Sample(uint64_t /*first*/, size_t count, Random& random) const override {
    std::vector<int32_t> classes(count);
    for (int32_t& label : classes)
      label = static_cast<int32_t>(DrawIndex(priors_, random.Uniform()));
    std::vector<std::vector<uint8_t>> levels(nodes_.size());
    std::vector<NamedColumn> columns;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      std::vector<double> shares(node.variable.levels());
      for (size_t row = 0; row < count; ++row) {
        const size_t given = node.parent == kNoParent ? 0 : levels[node.parent][row];
        for (size_t level = 0; level < shares.size(); ++level)
          shares[level] = std::exp(Logs(node, given, level)[classes[row]]);
        levels[i].push_back(DrawIndex(shares, random.Uniform()));
      }
      columns.emplace_back(node.variable.Name(signature().inputs),
                           node.variable.Sample(levels[i], random));
    }
    const Schema& inputs = signature().inputs;
    std::ranges::stable_sort(columns, {}, [&](const NamedColumn& named) {
      return std::ranges::find(inputs, named.name, &Field::name);
    });
    columns.emplace_back(signature().roles.at(kTargetRole).name,
                         Column::Categories(std::move(classes), labels_));
    return Table::Checked(std::move(columns));
  }

  Json Describe() const override {
    Json description = {{"priors", Json::object()}, {"variables", Json::array()}};
    for (size_t i = 0; i < labels_.size(); ++i) description["priors"][labels_[i]] = priors_[i];
    const auto name = [&](const Node& node) {
      return node.variable.Name(signature().inputs).substr(0, 100);
    };
    for (const Node& node : nodes_) {
      description["variables"].push_back(
          {{"name", name(node)},
           {"levels", node.variable.levels()},
           {"parent", node.parent == kNoParent ? Json() : Json(name(nodes_[node.parent]))},
           {"information", node.information}});
    }
    return description;
  }

  size_t MemoryBytes() const override {
    size_t bytes = sizeof(*this);
    for (const Node& node : nodes_)
      bytes += node.variable.MemoryBytes() + sizeof(float) * node.logs.size();
    return bytes;
  }

 private:
  const float* Logs(const Node& node, size_t given, size_t level) const {
    return &node.logs[(given * node.variable.levels() + level) * labels_.size()];
  }

  // Adds log P(the row's levels | class), summing over those that are missing from the leaves up.
  // The belief of a missing node is the log probability of the evidence below it, by its level and
  // the class; it is empty while there is none. Node i has the level levels[i * stride].
  void AddEvidence(const uint8_t* levels, size_t stride, std::vector<std::vector<double>>& beliefs,
                   double* scores) const {
    const size_t classes = labels_.size();
    std::array<double, Variable::kMostLevels> terms;
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = nodes_[i];
      const size_t level = levels[i * stride];
      if (level == Variable::kMissing && beliefs[i].empty()) continue;
      const auto add = [&](size_t given, double* out) {
        if (level != Variable::kMissing) {
          const float* logs = Logs(node, given, level);
          for (size_t k = 0; k < classes; ++k) out[k] += logs[k];
          return;
        }
        const std::span own(terms.data(), node.variable.levels());
        for (size_t k = 0; k < classes; ++k) {
          for (size_t j = 0; j < own.size(); ++j)
            own[j] = Logs(node, given, j)[k] + beliefs[i][j * classes + k];
          out[k] += Softmax(own);
        }
      };
      const size_t given = node.parent == kNoParent ? 0 : levels[node.parent * stride];
      if (given != Variable::kMissing) {
        add(given, scores);
      } else {
        const size_t count = nodes_[node.parent].variable.levels();
        beliefs[node.parent].resize(count * classes);
        for (size_t j = 0; j < count; ++j) add(j, &beliefs[node.parent][j * classes]);
      }
      beliefs[i].clear();
    }
  }

  void SaveParts(StateWriter& state) const override {
    state.Texts("labels", labels_.span());
    state.Array("priors", priors_);
    std::vector<int32_t> parents;
    for (const Node& node : nodes_) {
      StateWriter own = state.Child(absl::StrCat(parents.size()));
      parents.push_back(node.parent);
      node.variable.Save(own);
      own.Scalar("information", node.information);
      own.Array("logs", node.logs);
    }
    state.Array("parents", parents);
  }

  const Strings labels_;
  const std::vector<double> priors_;
  const std::vector<Node> nodes_;
};

// x log x, from a table for the small whole numbers that nearly all counts are.
double TimesLog(double x) {
  static const std::array<double, 256> small = [] {
    std::array<double, 256> table = {};
    for (size_t i = 1; i < table.size(); ++i) table[i] = i * std::log(i);
    return table;
  }();
  return x < small.size() && x == static_cast<int>(x) ? small[static_cast<int>(x)]
                                                      : x * std::log(x);
}

// The training rows as levels, sorted by class.
struct LevelTable {
  static constexpr size_t kSide = Variable::kMostLevels + 1;
  using Counts = std::array<std::array<double, kSide>, kSide>;

  // The weight of each pair of levels of two variables among the rows of one class.
  void Count(size_t a, size_t b, size_t label, Counts& counts) const {
    for (size_t i = 0; i < variables[a].levels(); ++i)
      std::fill_n(counts[i].begin(), variables[b].levels(), 0);
    const uint8_t* first = levels[a].data();
    const uint8_t* second = levels[b].data();
    for (size_t row = starts[label]; row < starts[label + 1]; ++row)
      counts[first[row]][second[row]] += weights[row];
  }

  // The gain in log-likelihood from an edge, and the number of parameters that it adds.
  std::pair<double, double> Dependence(size_t a, size_t b, Counts& counts) const {
    double gain = 0;
    double parameters = 0;
    for (size_t label = 0; label + 1 < starts.size(); ++label) {
      Count(a, b, label, counts);
      std::array<double, kSide> of_a = {};
      std::array<double, kSide> of_b = {};
      for (size_t i = 0, width = variables[b].levels(); i < variables[a].levels(); ++i) {
        double sum = 0;
        double logs = 0;
        for (size_t j = 0; j < width; ++j) {
          sum += counts[i][j];
          of_b[j] += counts[i][j];
          logs += TimesLog(counts[i][j]);
        }
        of_a[i] = sum;
        gain += logs;
      }
      const double total = std::reduce(of_a.begin(), of_a.end());
      if (total == 0) continue;
      const auto take_margin = [&](const auto& margin) {
        double used = 0;
        for (const double count : margin) {
          if (count > 0) gain -= TimesLog(count);
          used += count > 0 ? 1 : 0;
        }
        return used - 1;
      };
      parameters += take_margin(of_a) * take_margin(of_b);
      gain += total * std::log(total);
    }
    return {gain, parameters};
  }

  // Smoothed towards the variable's distribution in the class, and that towards an even one.
  std::vector<float> Logs(size_t own, std::optional<size_t> parent, double smoothing) const {
    const size_t classes = starts.size() - 1;
    const size_t count = variables[own].levels();
    const size_t givens = parent ? variables[*parent].levels() : 1;
    std::vector<float> logs(givens * count * classes);
    Counts alone = {};
    Counts pairs = {};
    for (size_t label = 0; label < classes; ++label) {
      Count(own, own, label, alone);
      double total = smoothing;
      for (size_t j = 0; j < count; ++j) total += alone[j][j];
      if (parent) Count(*parent, own, label, pairs);
      for (size_t i = 0; i < givens; ++i) {
        const double seen = std::reduce(pairs[i].begin(), pairs[i].begin() + count);
        for (size_t j = 0; j < count; ++j) {
          const double usual = (alone[j][j] + smoothing / count) / total;
          logs[(i * count + j) * classes + label] = static_cast<float>(
              std::log((pairs[i][j] + kPull * smoothing * usual) / (seen + kPull * smoothing)));
        }
      }
    }
    return logs;
  }
  static constexpr double kPull = 5;

  std::vector<Variable> variables;
  std::vector<std::vector<uint8_t>> levels;
  std::vector<double> weights;
  std::vector<size_t> starts;  // Of each class, and then the end.
};

// By Prim's algorithm, which gives parents before their children.
absl::StatusOr<std::vector<Node>> GrowForest(const LevelTable& table, double smoothing,
                                             FitContext& context) {
  const size_t count = table.variables.size();
  std::vector<std::pair<double, double>> dependence(count * count);
  std::atomic<size_t> done = 0;
  const absl::Status status = TryInParallel(count, context, [&](size_t a) {
    LevelTable::Counts counts = {};
    for (size_t b = 0; b < a; ++b) {
      if (b % 8 == 7) RETURN_IF_ERROR(context.CheckCancelled());
      dependence[a * count + b] = dependence[b * count + a] = table.Dependence(a, b, counts);
    }
    context.ReportProgress("comparing columns", static_cast<double>(++done) / count);
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  std::vector<Node> nodes;
  std::vector<size_t> order;
  std::vector<double> worth(count, 1e-9);  // Of the best edge into the forest; -1 once it is in.
  std::vector<int32_t> parents(count, kNoParent);
  while (order.size() < count) {
    const size_t next = std::ranges::max_element(worth) - worth.begin();
    worth[next] = -1;
    const auto parent =
        parents[next] == kNoParent ? std::nullopt : std::optional(order[parents[next]]);
    nodes.push_back({table.variables[next], parents[next],
                     parent ? dependence[next * count + *parent].first / table.weights.size() : 0,
                     table.Logs(next, parent, smoothing)});
    for (size_t other = 0; other < count; ++other) {
      const auto [gain, parameters] = dependence[next * count + other];
      if (worth[other] < 0 || gain - parameters <= worth[other]) continue;
      worth[other] = gain - parameters;
      parents[other] = static_cast<int32_t>(order.size());
    }
    order.push_back(next);
  }
  return nodes;
}

absl::Status KeepReadableInputs(Signature& signature, std::vector<std::string>& notes) {
  std::vector<std::string> others;
  size_t variables = 0;
  std::erase_if(signature.inputs, [&](const Field& input) {
    const bool readable = input.type <= ColumnType::kCategory || input.type == ColumnType::kVector;
    if (!readable) others.push_back(input.name);
    variables += readable ? input.width : 0;
    return !readable;
  });
  if (!others.empty())
    notes.push_back(
        absl::StrCat("Left out, being neither numbers nor categories: ", QuotedList(others), "."));
  if (variables > 0 && variables <= kMostVariables) return absl::OkStatus();
  return Invalid("a network needs from 1 to ", kMostVariables,
                 " numbers and categories in a row, and the data has ", variables,
                 "; naive_bayes takes any");
}

class NetworkLearner final : public Learner {
 public:
  explicit NetworkLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseSignature(data, std::array{&ClassificationTask()}, parameters_,
                                     Extent::kWhole, result.notes));
    RETURN_IF_ERROR(KeepReadableInputs(signature, result.notes));
    ASSIGN_OR_RETURN(LabelledRows rows,
                     ReadLabelledRows(data, signature, parameters_, result.notes));
    ASSIGN_OR_RETURN(Targets targets, TakeTargets(rows, signature, parameters_));
    ASSIGN_OR_RETURN(const Table bound, Bind(rows.table, signature.inputs));
    ASSIGN_OR_RETURN(const LevelTable table, ReadLevels(bound, signature.inputs, targets, context));
    const double smoothing = parameters_.Real("smoothing");
    ASSIGN_OR_RETURN(std::vector<Node> nodes, GrowForest(table, smoothing, context));
    std::vector<double> priors;
    result.rows = bound.rows();
    for (size_t label = 0; label < targets.labels.size(); ++label) {
      const double weight = std::accumulate(table.weights.data() + table.starts[label],
                                            table.weights.data() + table.starts[label + 1], 0.5);
      priors.push_back(weight / (result.rows + 0.5 * targets.labels.size()));
    }
    result.model = std::make_unique<NetworkModel>(std::move(signature), std::move(targets.labels),
                                                  std::move(priors), std::move(nodes));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    size_t variables = 0;
    for (const NamedColumn& named : data.table.columns()) variables += named.column.width();
    variables = std::min(variables, kMostVariables);
    return data.table.rows() * (variables + 32) + 16 * variables * variables +
           4 * std::min(kMostProbabilities, variables * 1024 * CountLabels(data, parameters_));
  }

 private:
  absl::StatusOr<LevelTable> ReadLevels(const Table& bound, const Schema& inputs,
                                        const Targets& targets, const FitContext& context) const {
    const size_t rows = bound.rows();
    const size_t classes = targets.labels.size();
    LevelTable table{.weights = std::vector<double>(rows, 1),
                     .starts = std::vector<size_t>(classes + 1)};
    for (const int32_t label : targets.classes) ++table.starts[label + 1];
    std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
    std::vector<size_t> next = table.starts;
    std::vector<uint32_t> places;
    for (size_t row = 0; row < rows; ++row) {
      places.push_back(next[targets.classes[row]]++);
      if (!targets.weights.empty()) table.weights[places.back()] = targets.weights[row];
    }
    const bool chosen = !parameters_.IsAuto("bins");
    const size_t bins = chosen ? parameters_.Integer("bins")
                               : std::clamp<size_t>(std::lround(std::cbrt(rows / classes)), 3, 32);
    std::vector<std::pair<size_t, size_t>> sources;
    for (size_t column = 0; column < inputs.size(); ++column) {
      for (size_t element = 0; element < inputs[column].width; ++element)
        sources.emplace_back(column, element);
    }
    table.variables.resize(sources.size());
    table.levels.resize(sources.size());
    RETURN_IF_ERROR(TryInParallel(sources.size(), context, [&](size_t i) {
      table.variables[i] = Variable::Of(bound, sources[i].first, sources[i].second,
                                        chosen ? bins : 2 * bins + 1 - bins / 32, bins);
      std::vector<uint8_t> levels(rows);
      table.variables[i].Read(bound, 0, rows, levels.data());
      table.levels[i].resize(rows);
      for (size_t row = 0; row < rows; ++row) table.levels[i][places[row]] = levels[row];
      return absl::OkStatus();
    }));
    size_t probabilities = 0;
    for (const Variable& variable : table.variables)
      probabilities += variable.levels() * variable.levels() * classes;
    if (probabilities <= kMostProbabilities) return table;
    return absl::ResourceExhaustedError(absl::StrCat(
        "the network would have about ", probabilities, " probabilities, and the limit is ",
        kMostProbabilities, "; lower bins, or use naive_bayes"));
  }

  const Parameters parameters_;
};

}  // namespace

CatalogEntry BayesNetEntry() {
  using enum ParameterSpec::Type;
  return {
      .name = kName,
      .summary = "A tree-structured Bayesian network that classifies, and sums over missing cells.",
      .tasks = {&ClassificationTask()},
      .parameters = {{"bins", kInteger, "auto",
                      "The levels that a number is divided into. auto is the cube root of the rows "
                      "for each label, and keeps up to twice as many distinct values apart.",
                      2, Variable::kMostLevels},
                     {"smoothing", kReal, "1",
                      "Imaginary rows that draw each distribution towards a simpler one.", 1e-6,
                      1e9},
                     ScaleParameter("Has no effect: the levels are the same at any scale."),
                     TaskParameter(std::array{&ClassificationTask()}),
                     LabelsParameter(),
                     ClassWeightsParameter()},
      .create = CreateFrom<NetworkLearner>,
      .load = NetworkModel::Load};
}

}  // namespace learnd
