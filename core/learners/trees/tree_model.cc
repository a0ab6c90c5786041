#include "core/learners/trees/tree_model.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"
#include "core/learners/trees/rules.h"
#include "core/learners/trees/scoring.h"
#include "core/learners/trees/shap.h"
#include "core/math/loss.h"
#include "core/model/named_values.h"

namespace learnd::trees {
namespace {

// Keeps a prediction finite.
constexpr double kLargestExponent = 700;

class TreeModel final : public Model {
 public:
  TreeModel(TreeModelParts parts, size_t depth)
      : parts_(std::move(parts)),
        labels_(parts_.labels),
        depth_(depth),
        engine_(parts_.ensemble, parts_.features) {}

  absl::string_view kind() const override { return parts_.kind; }
  const Signature& signature() const override { return parts_.signature; }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Table table, Bind(rows, parts_.signature.inputs));
    const size_t outputs = parts_.ensemble.outputs();
    std::vector<double> scores(table.rows() * outputs);
    ForEachStretch(table, [&](const FeatureValues& values, size_t first) {
      engine_.Score(values, &scores[first * outputs]);
      context.unseen_categories += values.unseen_categories();
    });
    const Table predictions =
        labels_.empty() ? Amounts(std::move(scores)) : Classes(std::move(scores));
    return context.explain ? Explained(table, predictions) : predictions;
  }

  // A step down a tree takes about as long as this many multiplications in a product of matrices.
  size_t WorkPerRow() const override { return 30 * parts_.ensemble.roots.size() * depth_; }

  Json Describe() const override {
    const Ensemble& ensemble = parts_.ensemble;
    Json description = {{"trees", ensemble.roots.size()},
                        {"leaves", ensemble.splits.size() + ensemble.roots.size()},
                        {"depth", depth_}};
    for (const auto& [name, value] : parts_.facts) description[name] = value;
    if (!parts_.gains.empty()) DescribeImportance(description);
    if (parts_.kind == kSingleTree) Rules().Describe(description);
    return description;
  }

  void Save(StateWriter& state) const override {
    state.Text("learner", parts_.kind);
    SaveSignature(parts_.signature, state.Child("signature"));
    state.Texts("labels", parts_.labels);
    parts_.features.Save(state.Child("features"), parts_.signature.inputs);
    parts_.ensemble.Save(state.Child("trees"));
    state.Array("gains", parts_.gains);
    std::vector<std::string> names;
    std::vector<double> values;
    for (const auto& [name, value] : parts_.facts) {
      names.push_back(name);
      values.push_back(value);
    }
    state.Texts("fact_names", names);
    state.Array("facts", values);
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + parts_.signature.inputs.size() * sizeof(Field) +
           parts_.features.MemoryBytes() + parts_.ensemble.MemoryBytes() + engine_.MemoryBytes();
  }

 private:
  // Bounds the memory that reading features takes.
  template <class Visit>
  void ForEachStretch(const Table& table, const Visit& visit) const {
    const size_t most = parts_.features.has_products() ? 256 : 16384;
    for (size_t first = 0; first < table.rows(); first += most) {
      visit(FeatureValues(parts_.features, table, first, std::min(first + most, table.rows())),
            first);
    }
  }

  Table Amounts(std::vector<double> scores) const {
    if (parts_.ensemble.link == Link::kExponential) {
      for (double& score : scores) score = std::exp(std::min(score, kLargestExponent));
    } else if (parts_.ensemble.link == Link::kLogistic) {
      for (double& score : scores) score = Sigmoid(score);
    }
    std::vector<NamedColumn> columns;
    columns.emplace_back(parts_.signature.task->outputs[0],
                         Column::Numbers(Buffer<double>(std::move(scores))));
    return Table(std::move(columns));
  }

  Table Classes(std::vector<double> scores) const {
    std::vector<int32_t> classes(scores.size() / parts_.ensemble.outputs());
    if (parts_.ensemble.link == Link::kLogistic) {
      std::vector<double> both(2 * scores.size());
      for (size_t row = 0; row < scores.size(); ++row) {
        const double rarer = Sigmoid(-std::abs(scores[row]));
        classes[row] = scores[row] > 0 ? 1 : 0;
        both[2 * row + classes[row]] = 1 - rarer;
        both[2 * row + 1 - classes[row]] = rarer;
      }
      return ClassificationOutput(std::move(classes), std::move(both), labels_);
    }
    for (size_t row = 0; row < classes.size(); ++row) {
      const std::span<double> own(&scores[row * labels_.size()], labels_.size());
      if (parts_.ensemble.link == Link::kSoftmax) Softmax(own);
      classes[row] = static_cast<int32_t>(std::ranges::max_element(own) - own.begin());
    }
    return ClassificationOutput(std::move(classes), std::move(scores), labels_);
  }

  RuleWriter Rules() const {
    return {parts_.ensemble, parts_.features, parts_.signature.inputs, parts_.labels};
  }

  // Explains the score of the second of two labels, or of the predicted one of more.
  Table Explained(const Table& table, const Table& predictions) const {
    Features::Terms terms = parts_.features.ListTerms(parts_.signature.inputs);
    const size_t width = terms.names.size();
    const size_t outputs = parts_.ensemble.outputs();
    ShapExplainer explainer(parts_.ensemble, parts_.features, terms, depth_);
    const std::optional<RuleWriter> rules =
        parts_.kind == kSingleTree ? std::optional(Rules()) : std::nullopt;
    std::vector<double> baselines(table.rows());
    std::vector<double> shares(table.rows() * width);
    std::vector<std::string> paths(rules ? table.rows() : 0);
    const size_t features = parts_.features.size();
    std::vector<double> cells(std::min(table.rows(), ShapExplainer::kMostRows) * features);
    ForEachStretch(table, [&](const FeatureValues& values, size_t first) {
      std::vector<std::vector<size_t>> by_output(outputs);
      for (size_t r = 0; r < values.rows(); ++r) {
        by_output[outputs > 2 ? predictions.column(0).code(first + r) : outputs - 1].push_back(r);
      }
      for (size_t output = 0; output < outputs; ++output) {
        for (std::span<const size_t> rest = by_output[output]; !rest.empty();) {
          const auto some = rest.first(std::min(rest.size(), ShapExplainer::kMostRows));
          rest = rest.subspan(some.size());
          std::vector<ShapExplainer::Row> rows;
          for (const size_t r : some) {
            const auto own = std::span(cells).subspan(rows.size() * features, features);
            for (size_t feature = 0; feature < features; ++feature)
              own[feature] = values.At(feature, r);
            rows.push_back({own.data(), shares.data() + (first + r) * width});
            if (rules) paths[first + r] = rules->Path(own);
          }
          const double baseline = explainer.Explain(rows, output);
          for (const size_t r : some) baselines[first + r] = baseline;
        }
      }
    });
    std::vector<NamedColumn> columns(predictions.columns().begin(), predictions.columns().end());
    columns.emplace_back("baseline", Column::Numbers(Buffer<double>(std::move(baselines))));
    if (width > 0) {
      columns.emplace_back("shap", Column::Vectors(Buffer<double>(std::move(shares)), width,
                                                   std::move(terms.names)));
    }
    if (rules) columns.emplace_back("path", Column::Text(std::move(paths)));
    return Table(std::move(columns));
  }

  // Each term's share of the gain, largest first.
  void DescribeImportance(Json& description) const {
    const Features::Terms terms = parts_.features.ListTerms(parts_.signature.inputs);
    const double total = std::accumulate(parts_.gains.begin(), parts_.gains.end(), 0.0);
    std::vector<double> shares(terms.names.size());
    for (size_t feature = 0; total > 0 && feature < parts_.gains.size(); ++feature) {
      shares[terms.of_feature[feature]] += parts_.gains[feature] / total;
    }
    NamedValueLists lists(1);
    std::vector<size_t> chosen = lists.Choose(terms.names, shares);
    std::ranges::stable_sort(chosen, {}, [&](size_t term) { return -shares[term]; });
    description["importance"] = NamedValueLists::Object(terms.names, shares, chosen);
    lists.NoteLeftOut(description);
  }

  const TreeModelParts parts_;
  const Strings labels_;
  const size_t depth_;
  const ScoringEngine engine_;
};

bool OutputsSuitTask(const TreeModelParts& parts) {
  const Ensemble& ensemble = parts.ensemble;
  const Task* task = parts.signature.task;
  if (parts.kind == kSingleTree &&
      (ensemble.roots.size() != 1 || ensemble.link != Link::kIdentity)) {
    return false;
  }
  if (task != &ClassificationTask()) {
    return (task == &RegressionTask() || task == &AnomalyTask()) && parts.labels.empty() &&
           ensemble.outputs() == 1;
  }
  if (ensemble.link == Link::kLogistic) return parts.labels.size() == 2 && ensemble.outputs() == 1;
  return parts.labels.size() >= 2 && parts.labels.size() <= kMaxLabels &&
         ensemble.outputs() == parts.labels.size() && !std::ranges::contains(parts.labels, "");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> MakeTreeModel(TreeModelParts parts) {
  if (!OutputsSuitTask(parts)) return Invalid("its outputs do not suit its task");
  if (parts.signature.inputs.empty()) return Invalid("it has no features");
  if (!parts.gains.empty() && parts.gains.size() != parts.features.size()) {
    return Invalid("its importances do not match its features");
  }
  ASSIGN_OR_RETURN(const size_t depth, parts.ensemble.Check(parts.features));
  return std::make_unique<TreeModel>(std::move(parts), depth);
}

absl::StatusOr<std::unique_ptr<Model>> LoadTreeModel(const StateReader& state,
                                                     const Catalog& catalog) {
  ASSIGN_OR_RETURN(std::string kind, state.Text("learner"));
  const absl::StatusOr<const CatalogEntry*> entry = catalog.FindLearner(kind);
  if (!entry.ok() || (*entry)->load != LoadTreeModel)
    return state.Damaged("its learner is unknown");
  ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
  ASSIGN_OR_RETURN(const Levels labels, Levels::Load(state, "labels"));
  ASSIGN_OR_RETURN(Features features, Features::Load(state.Child("features"), signature.inputs));
  TreeModelParts parts{std::move(kind), std::move(signature), labels.names(), std::move(features)};
  ASSIGN_OR_RETURN(parts.ensemble, Ensemble::Load(state.Child("trees")));
  ASSIGN_OR_RETURN(parts.gains, state.Array<double>("gains"));
  ASSIGN_OR_RETURN(const auto names, state.Texts("fact_names"));
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("facts", names.size()));
  if (names.size() > 100) return state.Damaged("its description is too long");
  for (size_t i = 0; i < names.size(); ++i) parts.facts.push_back({names[i], values[i]});
  absl::StatusOr<std::unique_ptr<Model>> model = MakeTreeModel(std::move(parts));
  if (!model.ok()) return state.Damaged(model.status().message());
  return model;
}

}  // namespace learnd::trees
