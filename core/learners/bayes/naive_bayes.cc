#include "core/learners/bayes/naive_bayes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "core/evaluate/tasks.h"
#include "core/features/encoding_options.h"
#include "core/learners/online/feature_table.h"
#include "core/learners/online/online_learner.h"
#include "core/math/aligned_vector.h"
#include "core/math/draws.h"
#include "core/math/kernels/online_bayes.h"
#include "core/math/loss.h"
#include "core/math/random.h"
#include "core/model/named_values.h"

// P(class | row) is proportional to P(class) times, for each column that the row has:
//   a number        a Gaussian density, or a Bernoulli one while every value has been 0 or 1;
//   a keyed input   the product over its features f of ((N_fc + a) / (N_c + a V))^value, where N_fc
//                   is the weighted sum of f's values in class c, N_c the sum of those over the
//                   input's V features, and a the smoothing. That is categorical for a category and
//                   multinomial for words and sparse counts. An unseen feature is left out.

namespace learnd {
namespace {

using kernels::kDensityPlanes;
using kernels::kMomentPlanes;

constexpr char kUniform[] = "uniform";

// The priors that the parameter lists, in the order of their labels. Empty if it lists none.
absl::StatusOr<std::vector<std::pair<std::string, double>>> ListedPriors(
    const Parameters& parameters) {
  std::vector<std::pair<std::string, double>> listed;
  if (parameters.Text("priors") == kUniform) return listed;
  ASSIGN_OR_RETURN(const auto named, parameters.NamedNumbers("priors"));
  for (const auto& [label, prior] : named) {
    if (prior == 0) return Invalid("the prior of ", Quoted(label), " must be above 0");
    listed.emplace_back(label, prior);
  }
  std::ranges::sort(listed, LabelLess, [](const auto& entry) -> auto& { return entry.first; });
  return listed;
}

absl::Status CloseLabelsToPriors(const Parameters& parameters, Settings& settings) {
  ASSIGN_OR_RETURN(const auto listed, ListedPriors(parameters));
  if (listed.empty()) return absl::OkStatus();
  std::set<std::string> with_prior;
  for (const auto& [label, prior] : listed) with_prior.insert(label);
  const std::vector<std::string> labels = parameters.List("labels");
  if (!labels.empty() && std::set(labels.begin(), labels.end()) != with_prior) {
    return Invalid("the parameters \"priors\" and \"labels\" must list the same labels");
  }
  settings["labels"] = absl::StrJoin(with_prior, ",");
  return absl::OkStatus();
}

class NaiveBayes final : public UpdateRule {
 public:
  NaiveBayes(const Parameters& parameters, const FeatureLayout& layout,
             std::vector<double> listed_priors)
      : smoothing_(parameters.Real("smoothing")),
        learns_priors_(parameters.Text("priors").empty()),
        listed_priors_(std::move(listed_priors)),
        keyed_inputs_(layout.keyed_inputs()),
        numbers_(layout.number_names().size()),
        width_(PaddedWidth(numbers_)),
        is_binary_(width_, parameters.Text("numbers") == "auto" ? 1 : 0),
        distinct_(keyed_inputs_.size()) {}

  size_t MaxClasses() const override {
    const size_t values = (size_t{kMomentPlanes} + kDensityPlanes) * width_ + 2 * distinct_.size();
    return kMaxTableBytes / (values * sizeof(double));
  }
  void AddClass() override {
    SetClasses(classes() + 1);
    Derive();
  }

  absl::Status Score(const Example& example, std::span<double> output) const override {
    RETURN_IF_ERROR(CheckCounts(example));
    if (output.empty()) return absl::OkStatus();
    std::ranges::copy(log_priors_, output.begin());
    if (numbers_ > 0) {
      kernels::AddLogDensities(example.numbers, is_binary_.data(), densities_.data(), output);
    }
    for (const KeyedFeature& feature : example.keyed) {
      const double* log_counts = feature.known ? log_counts_.Find(feature.id) : nullptr;
      if (log_counts == nullptr) continue;
      const double* log_totals = &log_totals_[feature.input * output.size()];
      const double value = feature.value;
      for (size_t index = 0; index < output.size(); ++index) {
        output[index] += value * (log_counts[index] - log_totals[index]);
      }
    }
    Softmax(output);
    return absl::OkStatus();
  }

  absl::Status Learn(const Example& example, const Target& target,
                     std::span<double> output) override {
    RETURN_IF_ERROR(Score(example, output));
    if (target.label == classes()) SetClasses(classes() + 1);
    Count(example, target);
    for (const KeyedFeature& feature : example.keyed) DeriveFeature(feature.id, target.label);
    Derive();
    return absl::OkStatus();
  }

  bool DependsOnOrder() const override { return false; }
  absl::Status LearnFromArchive(const Example& example, const Target& target,
                                size_t /*pass*/) override {
    RETURN_IF_ERROR(CheckCounts(example));
    Count(example, target);
    return absl::OkStatus();
  }
  void EndArchive() override { DeriveAll(); }

  // Words and sparse counts are left out: of a word, only the hash is known.
  bool Sample(const RuleNames& names, Random& random, std::span<int32_t> drawn,
              std::vector<NamedColumn>& columns) const override {
    std::vector<double> priors;
    for (size_t index = 0; index < classes(); ++index) {
      priors.push_back(class_rows_[index] > 0 ? Prior(index) : 0);
    }
    if (priors.empty()) return false;
    for (int32_t& label : drawn) label = static_cast<int32_t>(DrawIndex(priors, random.Uniform()));
    for (size_t i = 0; i < names.layout.input_numbers(); ++i) {
      std::vector<double> values;
      for (const int32_t label : drawn) values.push_back(SampleNumber(label, i, random));
      columns.emplace_back(names.layout.number_names()[i],
                           Column::Numbers(Buffer<double>(std::move(values))));
    }
    for (uint32_t input = 0; input < keyed_inputs_.size(); ++input) {
      if (keyed_inputs_[input].type != ColumnType::kCategory) continue;
      std::vector<uint32_t> ids;
      std::vector<IndexDrawer> drawers(classes());
      for (uint32_t id = 0; id < std::min(counts_.rows(), names.vocabulary.size()); ++id) {
        if (names.vocabulary.term(id).input != input) continue;
        ids.push_back(id);
        for (size_t k = 0; k < classes(); ++k) drawers[k].Add(counts_.Find(id)[k] + smoothing_);
      }
      CategoryBuilder cells;
      for (const int32_t label : drawn) {
        cells.Add(ids.empty()
                      ? ""
                      : names.vocabulary.term(ids[drawers[label].Draw(random.Uniform())]).category);
      }
      columns.emplace_back(keyed_inputs_[input].name, std::move(cells).Finish());
    }
    return true;
  }

  void Describe(const RuleNames& names, Json& description) const override {
    std::vector<double> priors = log_priors_;
    if (!priors.empty()) Softmax(std::span(priors));
    const std::vector<std::string> keyed_names = names.vocabulary.Names(counts_.rows());
    NamedValueLists lists(3 * classes());
    Json& by_label = description["classes"] = Json::object();
    for (const std::string& label : names.labels.sorted()) by_label[label] = nullptr;
    for (size_t index = 0; index < classes(); ++index) {
      Json& about = by_label[names.labels.label(index)] = {{"prior", priors[index]}};
      if (numbers_ > 0) DescribeNumbers(names.layout.number_names(), index, lists, about);
      std::vector<double> shares;
      for (uint32_t id = 0; id < keyed_names.size(); ++id) {
        const uint32_t input = names.vocabulary.term(id).input;
        shares.push_back(
            std::exp(log_counts_.Find(id)[index] - log_totals_[input * classes() + index]));
      }
      if (Json list = lists.Make(keyed_names, shares); !list.empty()) about["probabilities"] = list;
    }
    lists.NoteLeftOut(description);
  }

  void Save(StateWriter state) const override {
    state.Array("class_rows", class_rows_);
    state.Array("class_weights", class_weights_);
    state.Array("moments", moments_);
    state.Array("is_binary", is_binary_);
    state.Array("distinct", distinct_);
    state.Array("totals", totals_);
    state.Array("counts", counts_.values());
  }

  absl::Status Load(const StateReader& state, size_t saved_classes) override {
    if (!listed_priors_.empty() && listed_priors_.size() != saved_classes) {
      return state.Damaged("its priors and labels disagree");
    }
    const auto read = [&](const char* name, auto& values, size_t size) -> absl::Status {
      ASSIGN_OR_RETURN(const auto saved, state.Array<double>(name, size));
      values.assign(saved.begin(), saved.end());
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(read("class_rows", class_rows_, saved_classes));
    RETURN_IF_ERROR(read("class_weights", class_weights_, saved_classes));
    RETURN_IF_ERROR(read("moments", moments_, saved_classes * kMomentPlanes * width_));
    RETURN_IF_ERROR(read("is_binary", is_binary_, width_));
    RETURN_IF_ERROR(read("distinct", distinct_, keyed_inputs_.size()));
    RETURN_IF_ERROR(read("totals", totals_, saved_classes * keyed_inputs_.size()));
    SetClasses(saved_classes);
    RETURN_IF_ERROR(counts_.Load(state, "counts"));
    DeriveAll();
    return absl::OkStatus();
  }

  size_t MemoryBytes() const override {
    return sizeof(*this) + 2 * counts_.MemoryBytes() +
           (moments_.capacity() + densities_.capacity() + 2 * totals_.capacity()) * sizeof(double);
  }

 private:
  size_t classes() const { return class_rows_.size(); }

  void SetClasses(size_t count) {
    for (auto* by_class : {&class_rows_, &class_weights_, &log_priors_, &floors_}) {
      by_class->resize(count);
    }
    moments_.resize(count * kMomentPlanes * width_);
    densities_.resize(count * kDensityPlanes * width_);
    totals_.resize(count * distinct_.size());
    log_totals_.resize(totals_.size());
    counts_.SetClasses(count);
    log_counts_.SetClasses(count);
  }

  absl::Status CheckCounts(const Example& example) const {
    for (const KeyedFeature& feature : example.keyed) {
      if (feature.value > 0) continue;
      return Invalid("column ", Quoted(keyed_inputs_[feature.input].name),
                     " has a negative value, ",
                     "and naive Bayes reads a sparse column as counts; use a linear learner");
    }
    return absl::OkStatus();
  }

  // No sum can overflow: values and weights are bounded.
  void Count(const Example& example, const Target& target) {
    ++class_rows_[target.label];
    class_weights_[target.label] += target.weight;
    if (numbers_ > 0) {
      kernels::AddMoments(example.numbers, target.weight,
                          &moments_[target.label * kMomentPlanes * width_], is_binary_.data());
    }
    double* totals = totals_.data() + target.label * distinct_.size();
    const size_t label = target.label;
    const double weight = target.weight;
    for (auto feature = example.keyed.begin(); feature != example.keyed.end();) {
      const uint32_t input = feature->input;
      double total = 0;
      for (; feature != example.keyed.end() && feature->input == input; ++feature) {
        total += feature->value;
        counts_.Row(feature->id)[label] += weight * feature->value;
        if (!feature->known) ++distinct_[input];
      }
      totals[input] += weight * total;
    }
  }

  double SampleNumber(size_t index, size_t i, Random& random) const {
    const double* moments = &moments_[index * kMomentPlanes * width_ + i];
    const double weight = moments[kernels::kMomentWeight * width_];
    const double mean = moments[kernels::kMomentMean * width_];
    if (weight == 0) return NAN;
    if (is_binary_[i] != 0) return random.Uniform() < mean ? 1 : 0;
    return mean + std::sqrt(moments[kernels::kMomentSquares * width_] / weight) * random.Normal();
  }

  double Prior(size_t index) const {
    if (!learns_priors_) return index < listed_priors_.size() ? listed_priors_[index] : 1;
    if (class_rows_[index] > 0) return class_weights_[index];
    // A listed label that has not come yet counts as half a row.
    const double rows = std::accumulate(class_rows_.begin(), class_rows_.end(), 0.0);
    if (rows == 0) return 1;
    return std::accumulate(class_weights_.begin(), class_weights_.end(), 0.0) / (2 * rows);
  }

  // Computes what scoring needs from the counts, apart from those of keyed features.
  void Derive() {
    for (size_t index = 0; index < classes(); ++index) {
      log_priors_[index] = std::log(Prior(index));
      // A few rows can have a variance of nearly 0 by chance, and a column that has been constant
      // in one class should not outvote all the others.
      floors_[index] = std::max(1e-4, 1 / std::max(1.0, class_rows_[index] * class_rows_[index]));
      for (size_t input = 0; input < distinct_.size(); ++input) {
        const double total = totals_[index * distinct_.size() + input];
        log_totals_[input * classes() + index] =
            std::log(total / smoothing_ + std::max(1.0, distinct_[input]));
      }
    }
    if (numbers_ == 0) return;
    kernels::FitDensities(is_binary_, moments_.data(), floors_, smoothing_, densities_.data());
  }

  void DeriveFeature(uint32_t id, size_t index) {
    log_counts_.Row(id)[index] = std::log(counts_.Find(id)[index] / smoothing_ + 1);
  }

  void DeriveAll() {
    Derive();
    for (uint32_t id = 0; id < counts_.rows(); ++id) {
      for (size_t index = 0; index < classes(); ++index) DeriveFeature(id, index);
    }
  }

  void DescribeNumbers(std::span<const std::string> names, size_t index, NamedValueLists& lists,
                       Json& about) const {
    const auto plane = [&](kernels::MomentPlane which) {
      return std::span(moments_).subspan((index * kMomentPlanes + which) * width_, numbers_);
    };
    std::vector<double> deviations(numbers_);
    for (size_t i = 0; i < numbers_; ++i) {
      deviations[i] =
          std::sqrt(plane(kernels::kMomentSquares)[i] / plane(kernels::kMomentWeight)[i]);
    }
    about["means"] = lists.Make(names, plane(kernels::kMomentMean));
    about["standard_deviations"] = lists.Make(names, deviations);
  }

  const double smoothing_;
  const bool learns_priors_;
  const std::vector<double> listed_priors_;
  const Schema keyed_inputs_;
  const size_t numbers_;
  const size_t width_;

  std::vector<double> class_rows_;
  std::vector<double> class_weights_;
  AlignedVector<double> moments_;
  AlignedVector<double> is_binary_;
  std::vector<double> distinct_;  // V, by input.
  std::vector<double> totals_;    // N_c, by class and then input.
  FeatureTable<double> counts_{0, 1};

  // Derived from the above.
  std::vector<double> log_priors_;
  std::vector<double> floors_;
  std::vector<double> log_totals_;         // Of N_c / a + V, by input and then class.
  FeatureTable<double> log_counts_{0, 1};  // Of N_fc / a + 1.
  AlignedVector<double> densities_;
};

absl::StatusOr<std::unique_ptr<UpdateRule>> MakeRule(const Parameters& parameters,
                                                     const FeatureLayout& layout,
                                                     const Task& /*task*/) {
  ASSIGN_OR_RETURN(const auto listed, ListedPriors(parameters));
  std::vector<double> priors;
  for (const auto& [label, prior] : listed) priors.push_back(prior);
  return std::make_unique<NaiveBayes>(parameters, layout, std::move(priors));
}

const OnlineAlgorithm& NaiveBayesAlgorithm() {
  using enum ParameterSpec::Type;
  static const OnlineAlgorithm algorithm{
      .name = "naive_bayes",
      .summary = "Gaussian, Bernoulli, categorical and multinomial naive Bayes, by column type.",
      .tasks = {&ClassificationTask()},
      .parameters =
          {{.name = "smoothing",
            .default_value = "1",
            .help = "Added to the count of every category, word and 0/1 value in every class.",
            .min = 1e-10,
            .max = 1e9},
           {.name = "priors",
            .type = kText,
            .help = "Empty for each label's share of the rows; uniform; or a list such as "
                    "ham:9,spam:1, which also sets the parameter labels."},
           {.name = "numbers",
            .type = kChoice,
            .default_value = "auto",
            .help = "With auto, a column is Bernoulli while it has only 0 and 1, else Gaussian.",
            .choices = {"auto", "gaussian"}},
           ScaleParameter("Has no effect: naive Bayes is the same at any scale."),
           DegreeParameter(),
           BitsParameter(),
           TaskParameter(std::array{&ClassificationTask()}),
           LabelsParameter()},
      .complete = CloseLabelsToPriors,
      .make_rule = MakeRule};
  return algorithm;
}

}  // namespace

CatalogEntry NaiveBayesEntry() { return OnlineEntry<NaiveBayesAlgorithm>(); }

}  // namespace learnd
