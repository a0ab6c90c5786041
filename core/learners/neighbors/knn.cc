#include "core/learners/neighbors/knn.h"

#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "core/learners/neighbors/window.h"
#include "core/learners/online/point_model.h"
#include "core/math/interruption.h"
#include "core/math/parallel.h"
#include "core/math/random.h"

namespace learnd {
namespace {

constexpr uint32_t kRuleVersion = 1;
constexpr uint32_t kMostNeighbors = 1024;
constexpr uint32_t kSquareRoot = 0;  // As a value of k.
constexpr uint64_t kDefaultMaxRows = 100'000;

struct KnnSettings {
  uint32_t k = kSquareRoot;
  double power = 2;
  bool cosine = false;  // The points have unit length.
  bool by_distance = false;
  uint64_t max_rows = 0;
  double smoothing = 0;

  double Distance(const Neighbor& neighbor) const {
    return cosine ? neighbor.distance * neighbor.distance / 2 : neighbor.distance;
  }
  // Neighbours at no distance outvote all others.
  double Vote(const Neighbor& neighbor, double weight) const {
    weight = std::clamp(weight, 1e-40, 1e40);
    return by_distance ? weight / std::max(Distance(neighbor), 1e-100) : weight;
  }
};

// What is known of a point.
struct Memory {
  double target;  // A value or a class.
  double weight;
  double row;  // Its number among the rows given, from 1.
};

class KnnRule final : public PointRule {
 public:
  KnnRule(const KnnSettings& settings, PointShape shape, const Points& points,
          std::deque<Memory> memories, uint64_t rows_given)
      : settings_(settings),
        shape_(shape),
        window_(points, settings.power),
        memories_(std::move(memories)),
        rows_given_(rows_given) {}

  static RuleOrError Load(const StateReader& state, PointShape shape) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    KnnSettings settings;
    ASSIGN_OR_RETURN(settings.k, state.Scalar<uint32_t>("k"));
    ASSIGN_OR_RETURN(settings.power, state.Scalar<double>("power"));
    ASSIGN_OR_RETURN(settings.cosine, state.Scalar<uint8_t>("cosine"));
    ASSIGN_OR_RETURN(settings.by_distance, state.Scalar<uint8_t>("by_distance"));
    ASSIGN_OR_RETURN(settings.max_rows, state.Scalar<uint64_t>("max_rows"));
    ASSIGN_OR_RETURN(settings.smoothing, state.Scalar<double>("smoothing"));
    ASSIGN_OR_RETURN(const uint64_t rows_given, state.Scalar<uint64_t>("rows_given"));
    ASSIGN_OR_RETURN(const Points points,
                     Points::Load(state.Child("points"), shape.width, shape.sparse_width));
    ASSIGN_OR_RETURN(const auto values, state.Array<double>("memories", 3 * points.rows()));
    bool sound = AllFinite(values) && settings.k <= kMostNeighbors && settings.max_rows > 0 &&
                 settings.smoothing >= 0 && settings.power >= 1 &&
                 settings.power <= kLargestMinkowskiPower;
    std::deque<Memory> memories;
    for (size_t i = 0; i < values.size(); i += 3) {
      memories.emplace_back(values[i], values[i + 1], values[i + 2]);
      sound &= !shape.classifies || (values[i] >= 0 && values[i] < shape.classes);
    }
    if (!sound) return state.Damaged("its neighbours are impossible");
    return std::make_unique<KnnRule>(settings, shape, points, std::move(memories), rows_given);
  }

  void Save(StateWriter state) const override {
    state.Scalar("update_rule", kRuleVersion);
    state.Scalar("k", settings_.k);
    state.Scalar("power", settings_.power);
    state.Scalar<uint8_t>("cosine", settings_.cosine);
    state.Scalar<uint8_t>("by_distance", settings_.by_distance);
    state.Scalar("max_rows", settings_.max_rows);
    state.Scalar("smoothing", settings_.smoothing);
    state.Scalar("rows_given", rows_given_);
    std::vector<double> values;
    for (const auto& [target, weight, row] : memories_) {
      values.insert(values.end(), {target, weight, row});
    }
    state.Array("memories", values);
    window_.All().Save(state.Child("points"));
  }

  // With no rows yet, the classes are equally likely and the value is 0.
  void Score(const Points& points, double* out) const override {
    const size_t outputs = shape_.classifies ? shape_.classes : 1;
    for (const std::vector<Neighbor>& neighbors : window_.Nearest(points, Count())) {
      const std::span output(std::exchange(out, out + outputs), outputs);
      std::ranges::fill(output, neighbors.empty() && shape_.classifies ? 1.0 / outputs : 0);
      double total = 0;
      for (const Neighbor& neighbor : neighbors) {
        const Memory& memory = memories_[neighbor.id];
        const double vote = settings_.Vote(neighbor, memory.weight);
        total += vote;
        if (shape_.classifies) {
          output[static_cast<size_t>(memory.target)] += vote;
        } else {
          output[0] += vote * memory.target;
        }
      }
      if (neighbors.empty()) continue;
      const double extra = shape_.classifies ? settings_.smoothing * total / neighbors.size() : 0;
      for (double& sum : output) sum = (sum + extra / outputs) / (total + extra);
    }
  }

  Table Explain(const Points& points) const override {
    std::vector<double> rows;
    std::vector<double> distances;
    for (const std::vector<Neighbor>& neighbors : window_.Nearest(points, Count())) {
      for (const Neighbor& neighbor : neighbors) {
        rows.push_back(memories_[neighbor.id].row);
        distances.push_back(settings_.Distance(neighbor));
      }
    }
    return Table({{"neighbor", Column::Vectors(Buffer<double>(std::move(rows)), Count())},
                  {"distance", Column::Vectors(Buffer<double>(std::move(distances)), Count())}});
  }

  absl::Status Learn(const Points& point, const Target& target) override {
    if (shape_.classifies) shape_.classes = std::max(shape_.classes, target.label + 1);
    window_.Push(point);
    memories_.emplace_back(shape_.classifies ? static_cast<double>(target.label) : target.value,
                           std::min(target.weight, 1e40), static_cast<double>(++rows_given_));
    if (memories_.size() > settings_.max_rows) {
      window_.PopOldest();
      memories_.pop_front();
    }
    return absl::OkStatus();
  }

  bool CanScore() const override { return !memories_.empty(); }
  size_t WorkPerRow() const override { return window_.Work() + 2048 * Count(); }
  void Describe(Json& description) const override {
    description["k"] = Count();
    description["rows"] = memories_.size();
    description["max_rows"] = settings_.max_rows;
  }
  size_t MemoryBytes() const override {
    return window_.MemoryBytes() + memories_.size() * sizeof(Memory);
  }

 private:
  size_t Count() const {
    const size_t root = std::min<size_t>(std::lround(std::sqrt(memories_.size())), kMostNeighbors);
    const size_t k = settings_.k == kSquareRoot ? root : settings_.k;
    return std::max<size_t>(std::min(k, memories_.size()), 1);
  }

  const KnnSettings settings_;
  PointShape shape_;
  PointWindow window_;
  std::deque<Memory> memories_;
  uint64_t rows_given_;
};

// Adds to errors[k - 1] the squared error of what the first k of `others` predict for `own`.
void AddErrors(const KnnSettings& settings, const std::deque<Memory>& memories, size_t classes,
               const Memory& own, std::span<const Neighbor> others, std::span<double> errors) {
  std::vector<double> votes(std::max<size_t>(classes, 1));
  double total = 0;
  double squares = 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    const Memory& other = memories[others[i].id];
    const double vote = settings.Vote(others[i], other.weight);
    total += vote;
    if (classes == 0) {
      votes[0] += vote * (other.target - own.target);
      errors[i] += own.weight * (votes[0] / total) * (votes[0] / total);
      continue;
    }
    double& sum = votes[static_cast<size_t>(other.target)];
    squares += vote * (2 * sum + vote);
    sum += vote;
    errors[i] +=
        own.weight * (squares / total - 2 * votes[static_cast<size_t>(own.target)] + total) / total;
  }
}

// The k of least squared error, in values or probabilities, when each of a sample of the rows is
// predicted from all the others.
absl::StatusOr<uint32_t> ChooseCount(const KnnSettings& settings, const Points& points,
                                     const std::deque<Memory>& memories, size_t classes,
                                     uint64_t seed, const FitContext& context) {
  constexpr size_t kSampleRows = 1056;
  constexpr size_t kBlock = 66;
  const size_t rows = points.rows();
  const size_t most = std::min<size_t>({rows - 1, 128, static_cast<size_t>(2 * std::sqrt(rows))});
  if (most <= 1) return 1;
  std::vector<uint32_t> sample(rows);
  std::iota(sample.begin(), sample.end(), 0);
  Random(seed).Shuffle(std::span(sample));
  sample.resize(std::min(rows, kSampleRows));

  const std::unique_ptr<NeighborIndex> index = NeighborIndex::Build(points, settings.power);
  std::vector<Doubles> errors((sample.size() + kBlock - 1) / kBlock, Doubles(most));
  const Interruption interruption(context);
  ParallelFor(errors.size(), [&](size_t block) {
    if (interruption.Happened()) return;
    const size_t begin = block * kBlock;
    const auto chosen = std::span(sample).subspan(begin, std::min(kBlock, sample.size() - begin));
    auto found = index->Nearest(points.Gather(chosen), most + 1);
    for (size_t q = 0; q < chosen.size(); ++q) {
      std::erase_if(found[q], [&](const Neighbor& neighbor) { return neighbor.id == chosen[q]; });
      AddErrors(settings, memories, classes, memories[chosen[q]], found[q], errors[block]);
    }
  });
  RETURN_IF_ERROR(interruption.status());
  for (size_t block = 1; block < errors.size(); ++block) AddScaled(1, errors[block], errors[0]);
  return std::ranges::min_element(errors[0]) - errors[0].begin() + 1;
}

class KnnLearner final : public PointLearner {
 public:
  KnnLearner(const Parameters& parameters, EncodingOptions encoding, const KnnSettings& settings)
      : PointLearner("knn", parameters, std::move(encoding)), settings_(settings) {}

  static absl::StatusOr<std::unique_ptr<Learner>> Create(const Parameters& parameters,
                                                         Learners /*children*/) {
    const std::string& metric = parameters.Text("metric");
    KnnSettings settings = {.power = metric == "manhattan" ? 1.0 : 2.0,
                            .cosine = metric == "cosine",
                            .by_distance = parameters.Text("weights") == "distance"};
    if (!parameters.IsAuto("p")) {
      if (metric != "minkowski") return Invalid("p applies only with metric=minkowski");
      settings.power = parameters.Real("p");
    }
    const std::string& k = parameters.Text("k");
    if (k != "auto" && k != "sqrt" &&
        (!absl::SimpleAtoi(k, &settings.k) || settings.k == 0 || settings.k > kMostNeighbors)) {
      return Invalid("parameter \"k\" cannot be ", Quoted(k), "; it takes auto, sqrt, or 1 to ",
                     kMostNeighbors);
    }
    if (k == "auto") settings.smoothing = 0.1;
    if (!parameters.IsAuto("smoothing")) settings.smoothing = parameters.Real("smoothing");
    ASSIGN_OR_RETURN(EncodingOptions encoding, EncodingOptions::Parse(parameters));
    encoding.share_range = true;
    if (settings.cosine && encoding.scale == Scale::kAuto) encoding.scale = Scale::kNone;
    // Centring keeps every other distance, and spares the precision of 32-bit coordinates.
    encoding.centre = !settings.cosine || encoding.scale != Scale::kNone;
    encoding.centre_factors = encoding.scale != Scale::kNone;
    return std::make_unique<KnnLearner>(parameters, std::move(encoding), settings);
  }

 private:
  bool UsesUnitLength() const override { return settings_.cosine; }

  static std::deque<Memory> Remember(const PointTraining& training, size_t first) {
    const Targets& targets = training.targets;
    std::deque<Memory> memories;
    for (size_t row = first; row < training.points.rows(); ++row) {
      memories.emplace_back(targets.classes.empty() ? targets.values[row] : targets.classes[row],
                            targets.weights.empty() ? 1 : targets.weights[row],
                            1.0 + (training.kept.empty() ? row : training.kept[row]));
    }
    return memories;
  }

  absl::StatusOr<KnnSettings> Complete(const Points& points, const std::deque<Memory>& memories,
                                       size_t classes, const FitContext& context) const {
    KnnSettings settings = settings_;
    settings.max_rows = MaxRows(points.rows());
    if (!parameters().IsAuto("k")) return settings;
    ASSIGN_OR_RETURN(settings.k, ChooseCount(settings, points, memories, classes,
                                             parameters().Integer("seed"), context));
    return settings;
  }

  uint64_t MaxRows(uint64_t rows) const {
    return parameters().IsAuto("max_rows") ? std::max(rows, kDefaultMaxRows)
                                           : parameters().Integer("max_rows");
  }

  RuleOrError FitRule(const PointTraining& training, FitContext& context,
                      std::vector<std::string>& notes) const override {
    const size_t rows = training.points.rows();
    const size_t first = rows - std::min(rows, MaxRows(rows));
    Points points = training.points;
    if (first > 0) {
      points =
          Points::Of(rows - first, points.width(), [&](size_t i) { return points[first + i]; });
      notes.push_back(absl::StrCat("Kept the last ", rows - first, " rows, as max_rows says."));
    }
    std::deque<Memory> memories = Remember(training, first);
    context.ReportProgress("indexing", 0);
    ASSIGN_OR_RETURN(const KnnSettings settings,
                     Complete(points, memories, training.shape.classes, context));
    if (parameters().IsAuto("k")) notes.push_back(absl::StrCat("Chose k = ", settings.k, "."));
    return std::make_unique<KnnRule>(settings, training.shape, points, std::move(memories),
                                     training.rows_given);
  }

  RuleOrError StartRule(const PointTraining& sample) const override {
    ASSIGN_OR_RETURN(
        const KnnSettings settings,
        Complete(sample.points, Remember(sample, 0), sample.targets.labels.size(), FitContext()));
    return std::make_unique<KnnRule>(settings, sample.shape, sample.points.Slice(0, 0),
                                     std::deque<Memory>(), 0);
  }

  // The model is the points, so storing it copies them.
  size_t EstimateRuleMemory(size_t rows, PointShape shape) const override {
    return NeighborIndex::EstimateMemory(rows, shape.width) +
           rows * (4 * shape.width + 3 * sizeof(Memory));
  }

  const KnnSettings settings_;
};

}  // namespace

CatalogEntry KnnEntry() {
  using Type = ParameterSpec::Type;
  CatalogEntry entry = DescribePointLearner(
      "knn", "The k nearest neighbours, found exactly. It can name them, and learn online.",
      {{.name = "k",
        .type = Type::kText,
        .default_value = "auto",
        .help =
            "How many neighbours vote: 1 to 1024, sqrt for the square root of the row count, or "
            "auto for the number that best predicts rows from the others."},
       {.name = "metric",
        .type = Type::kChoice,
        .default_value = "euclidean",
        .help = "The distance. With cosine, scale=auto leaves numbers as they are.",
        .choices = {"euclidean", "manhattan", "minkowski", "cosine"}},
       {.name = "p",
        .default_value = "auto",
        .help = "The power of the Minkowski distance. auto is 2.",
        .min = 1,
        .max = kLargestMinkowskiPower},
       {.name = "weights",
        .type = Type::kChoice,
        .default_value = "uniform",
        .help = "With distance, each vote is divided by the neighbour's distance.",
        .choices = {"uniform", "distance"}},
       {.name = "smoothing",
        .default_value = "auto",
        .help = "Further votes, shared evenly by the labels, so that none seems impossible. auto "
                "is 0.1 with k=auto, and otherwise 0.",
        .max = 1e6},
       {.name = "max_rows",
        .type = Type::kInteger,
        .default_value = "auto",
        .help = "Beyond this many rows the oldest are forgotten. auto is 100,000, or the number of "
                "training rows if that is more.",
        .min = 1,
        .max = 1e9}});
  entry.create = KnnLearner::Create;
  entry.load = [](const StateReader& state, const Catalog& catalog) {
    return LoadPointModel("knn", state, catalog, KnnRule::Load);
  };
  return entry;
}

}  // namespace learnd
