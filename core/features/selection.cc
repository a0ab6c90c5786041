#include "core/features/selection.h"

#include <nlohmann/json.hpp>

#include "absl/container/flat_hash_map.h"
#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"
#include "core/math/cancellable.h"
#include "core/model/basic_model.h"
#include "core/model/named_values.h"

namespace learnd {
namespace {

constexpr char kName[] = "select";

// A column, or an element of a vector.
struct Feature {
  uint32_t input = 0;
  uint32_t element = 0;
  double score = 0;
};

// The share of a variance that is explained, and the degrees of freedom that it took.
struct Dependence {
  double share = 0;
  double degrees = 1;
  double rows = 0;

  // Comparable between kinds of feature: rows * share is about chi-squared if there is no
  // dependence, and this is its normal deviate by the approximation of Wilson and Hilferty.
  double Score() const {
    const double spread = 2 / (9 * degrees);
    const double score = (std::cbrt(rows * share / degrees) - 1 + spread) / std::sqrt(spread);
    return std::isfinite(score) ? score : -1e9;
  }
};

// Each of these skips the rows in which a number is not finite or a code is missing.
struct Rows {
  std::span<const double> weights;

  double Weight(size_t row) const { return weights.empty() ? 1 : weights[row]; }

  std::vector<double> Centred(std::vector<double> x,
                              absl::FunctionRef<bool(size_t)> present) const {
    double mean = 0;
    double total = 0;
    for (size_t row = 0; row < x.size(); ++row) {
      if (!std::isfinite(x[row]) || !present(row)) x[row] = NAN;
      if (!std::isnan(x[row])) mean += (x[row] - mean) * Weight(row) / (total += Weight(row));
    }
    for (double& value : x) value -= mean;
    return x;
  }

  // The squared correlation.
  Dependence Between(const std::vector<double>& x, const std::vector<double>& y) const {
    const auto a = Centred(x, [](size_t) { return true; });
    const auto b = Centred(y, [&](size_t row) { return !std::isnan(a[row]); });
    double aa = 0;
    double bb = 0;
    double ab = 0;
    double rows = 0;
    for (size_t row = 0; row < a.size(); ++row) {
      if (std::isnan(a[row])) continue;
      aa += Weight(row) * a[row] * a[row];
      bb += Weight(row) * b[row] * b[row];
      ab += Weight(row) * a[row] * b[row];
      ++rows;
    }
    return {ab / aa * ab / bb, 1, rows};
  }

  // The share of the variance of `x` that lies between the groups.
  Dependence Between(const std::vector<double>& x, std::span<const int32_t> codes) const {
    const auto a = Centred(x, [&](size_t row) { return codes[row] >= 0; });
    std::vector<std::array<double, 2>> groups(std::ranges::max(codes) + 1);
    double all = 0;
    Dependence dependence = {.degrees = -1};
    for (size_t row = 0; row < a.size(); ++row) {
      if (std::isnan(a[row])) continue;
      groups[codes[row]][0] += Weight(row);
      groups[codes[row]][1] += Weight(row) * a[row];
      all += Weight(row) * a[row] * a[row];
      ++dependence.rows;
    }
    for (const auto& [weight, sum] : groups) {
      dependence.share += weight > 0 ? sum / weight * sum / all : 0;
      dependence.degrees += weight > 0 ? 1 : 0;
    }
    return dependence;
  }

  // Pearson's chi-squared over the rows.
  Dependence Between(std::span<const int32_t> codes, std::span<const int32_t> classes) const {
    std::map<std::pair<int32_t, int32_t>, double> cells;
    absl::flat_hash_map<int32_t, double> by_code;
    absl::flat_hash_map<int32_t, double> by_class;
    Dependence dependence = {.share = -1};
    for (size_t row = 0; row < codes.size(); ++row) {
      if (codes[row] < 0) continue;
      cells[{codes[row], classes[row]}] += Weight(row);
      by_code[codes[row]] += Weight(row);
      by_class[classes[row]] += Weight(row);
      ++dependence.rows;
    }
    for (const auto& [cell, weight] : cells) {
      dependence.share += weight / by_code[cell.first] * weight / by_class[cell.second];
    }
    dependence.degrees = (by_code.size() - 1.0) * (by_class.size() - 1.0);
    return dependence;
  }
};

double Score(const Column& column, size_t element, const LabelledRows& labelled) {
  const Rows rows = {labelled.weights};
  const std::span<const int32_t> classes = labelled.classes;
  if (column.type() == ColumnType::kCategory) {
    std::vector<int32_t> codes(column.rows());
    for (size_t row = 0; row < codes.size(); ++row) codes[row] = column.code(row);
    return (classes.empty() ? rows.Between(labelled.values, std::span<const int32_t>(codes))
                            : rows.Between(std::span<const int32_t>(codes), classes))
        .Score();
  }
  std::vector<double> values(column.rows());
  for (size_t row = 0; row < values.size(); ++row) values[row] = column.number(row, element);
  return (classes.empty() ? rows.Between(values, labelled.values) : rows.Between(values, classes))
      .Score();
}

class SelectionModel final : public BasicModel<Model> {
 public:
  // `kept` are in the order of the inputs. An input that has none is handed on whole.
  SelectionModel(Signature signature, std::vector<Feature> kept)
      : BasicModel(kName, std::move(signature)), kept_(std::move(kept)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, TransformTask()));
    ASSIGN_OR_RETURN(const auto inputs, state.Array<uint32_t>("inputs"));
    ASSIGN_OR_RETURN(const auto elements, state.Array<uint32_t>("elements", inputs.size()));
    ASSIGN_OR_RETURN(const auto scores, state.Array<double>("scores", inputs.size()));
    std::vector<Feature> kept;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] >= signature.inputs.size() ||
          elements[i] >= signature.inputs[inputs[i]].width) {
        return state.Damaged("it keeps a feature that it does not read");
      }
      kept.push_back({inputs[i], elements[i], scores[i]});
    }
    if (!std::ranges::is_sorted(inputs)) return state.Damaged("its features are out of order");
    return std::make_unique<SelectionModel>(std::move(signature), std::move(kept));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& /*context*/) const override {
    const Schema& inputs = signature().inputs;
    ASSIGN_OR_RETURN(const Table bound, Bind(rows, inputs));
    std::vector<NamedColumn> columns;
    for (uint32_t i = 0; i < inputs.size(); ++i) {
      const Column& column = bound.column(i);
      const auto own = std::ranges::equal_range(kept_, i, {}, &Feature::input);
      if (own.empty() || own.size() == column.width() || column.type() != ColumnType::kVector) {
        columns.emplace_back(inputs[i].name, column);
        continue;
      }
      std::vector<double> values;
      values.reserve(column.rows() * own.size());
      for (size_t row = 0; row < column.rows(); ++row) {
        for (const Feature& feature : own) values.push_back(column.number(row, feature.element));
      }
      columns.emplace_back(inputs[i].name,
                           Column::Vectors(Buffer<double>(std::move(values)), own.size()));
    }
    return Table::Checked(std::move(columns));
  }

  Json Describe() const override {
    std::vector<std::string> names;
    std::vector<double> scores;
    for (const Feature& feature : kept_) {
      const Field& input = signature().inputs[feature.input];
      names.push_back(input.type == ColumnType::kVector
                          ? absl::StrCat(input.name, "[", feature.element, "]")
                          : input.name);
      scores.push_back(feature.score);
    }
    NamedValueLists lists(1);
    Json description = {{"kept", lists.Make(names, scores)}};
    lists.NoteLeftOut(description);
    return description;
  }
  size_t MemoryBytes() const override { return sizeof(*this) + kept_.size() * sizeof(Feature); }

 private:
  void SaveParts(StateWriter& state) const override {
    const auto save = [&]<class T>(const char* name, T Feature::* member) {
      std::vector<T> values;
      for (const Feature& feature : kept_) values.push_back(feature.*member);
      state.Array(name, values);
    };
    save("inputs", &Feature::input);
    save("elements", &Feature::element);
    save("scores", &Feature::score);
  }

  const std::vector<Feature> kept_;
};

class Selector final : public Learner {
 public:
  explicit Selector(const Parameters& parameters) : count_(parameters.Integer("k")) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    FitResult result;
    const std::array tasks = {&ClassificationTask(), &RegressionTask()};
    ASSIGN_OR_RETURN(Signature signature,
                     ChooseSignature(data, tasks, {}, Extent::kWhole, result.notes));
    ASSIGN_OR_RETURN(const LabelledRows labelled,
                     ReadLabelledRows(data, signature, {}, result.notes));
    ASSIGN_OR_RETURN(const Table bound, Bind(labelled.table, signature.inputs));
    std::vector<Feature> features;
    for (uint32_t i = 0; i < signature.inputs.size(); ++i) {
      for (uint32_t element = 0;
           IsScored(signature.inputs[i]) && element < signature.inputs[i].width; ++element) {
        features.push_back({i, element});
      }
    }
    RETURN_IF_ERROR(TryInParallel(features.size(), context, [&](size_t i) {
      features[i].score = Score(bound.column(features[i].input), features[i].element, labelled);
      return absl::OkStatus();
    }));
    std::ranges::stable_sort(features, std::greater(), &Feature::score);
    features.resize(std::min(features.size(), count_));
    std::ranges::sort(features, {}, [](const Feature& feature) {
      return std::pair(feature.input, feature.element);
    });

    const Schema all = std::exchange(signature.inputs, {});
    auto next = features.begin();
    for (uint32_t i = 0; i < all.size(); ++i) {
      const auto first = next;
      for (; next != features.end() && next->input == i; ++next)
        next->input = signature.inputs.size();
      if (next != first || !IsScored(all[i])) signature.inputs.push_back(all[i]);
    }
    signature.task = &TransformTask();
    result.rows = labelled.table.rows();
    result.model = std::make_unique<SelectionModel>(std::move(signature), std::move(features));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    return 4 * sizeof(double) * data.table.rows() * (1 + ThreadCount());
  }

 private:
  static bool IsScored(const Field& input) {
    return input.type <= ColumnType::kCategory || input.type == ColumnType::kVector;
  }

  const size_t count_;
};

}  // namespace

CatalogEntry SelectEntry() {
  return {
      .name = kName,
      .summary = "A step of a pipeline that hands on the features that say most about the target.",
      .tasks = {&TransformTask()},
      .parameters = {{"k", ParameterSpec::Type::kInteger, "20",
                      "How many numbers, categories and elements of vectors to keep. Other columns "
                      "are all kept.",
                      1, 1e9}},
      .create = CreateFrom<Selector>,
      .load = SelectionModel::Load};
}

}  // namespace learnd
