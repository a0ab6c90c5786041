#include "core/learners/neural/mlp.h"

#include <bit>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "core/learners/neural/epochs.h"
#include "core/learners/online/point_model.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

constexpr uint32_t kRuleVersion = 1;
constexpr uint32_t kWidestLayer = 65536;
constexpr size_t kMostLayers = 60;
constexpr std::array<const char*, 3> kActivations = {"relu", "sigmoid", "tanh"};

Loss LossOf(PointShape shape) { return shape.classifies ? Loss::kSoftmax : Loss::kSquared; }
size_t OutputsOf(PointShape shape) { return shape.classifies ? shape.classes : 1; }

class MlpRule final : public PointRule {
 public:
  MlpRule(Trainer trainer, bool classifies, TargetScale scale, double online_rate, uint64_t epochs)
      : trainer_(std::move(trainer)),
        classifies_(classifies),
        scale_(scale),
        online_rate_(online_rate),
        epochs_(epochs) {}

  static RuleOrError Load(const StateReader& state, PointShape shape) {
    RETURN_IF_ERROR(state.RequireVersion("update_rule", kRuleVersion));
    ASSIGN_OR_RETURN(Network network, Network::Load(state.Child("network"), shape.width,
                                                    shape.sparse_width, OutputsOf(shape)));
    ASSIGN_OR_RETURN(Trainer trainer,
                     Trainer::Load(state.Child("optimiser"), std::move(network), LossOf(shape)));
    ASSIGN_OR_RETURN(const auto scale, state.Array<double>("target_scale", 2));
    ASSIGN_OR_RETURN(const double rate, state.Scalar<double>("online_learning_rate"));
    ASSIGN_OR_RETURN(const uint64_t epochs, state.Scalar<uint64_t>("epochs"));
    if (!AllFinite(scale) || !std::isfinite(rate)) return state.Damaged("a scale is not finite");
    return std::make_unique<MlpRule>(std::move(trainer), shape.classifies,
                                     TargetScale{scale[0], scale[1]}, rate, epochs);
  }

  void Save(StateWriter state) const override {
    state.Scalar("update_rule", kRuleVersion);
    network().Save(state.Child("network"));
    trainer_.Save(state.Child("optimiser"));
    state.Array("target_scale", std::array{scale_.mean, scale_.deviation});
    state.Scalar("online_learning_rate", online_rate_);
    state.Scalar("epochs", epochs_);
  }

  const Network& network() const { return trainer_.network(); }
  TargetScale scale() const { return scale_; }

  void Score(const Points& points, double* out) const override {
    network().Score(points, out);
    const size_t outputs = network().layers.back().outputs;
    for (size_t r = 0; r < points.rows(); ++r) {
      if (classifies_) {
        Softmax(std::span(out + r * outputs, outputs));
      } else {
        out[r] = scale_.mean + scale_.deviation * out[r];
      }
    }
  }

  absl::Status Learn(const Points& point, const Target& target) override {
    if (!classifies_ || target.label < network().layers.back().outputs) {
      return Step(point, target, trainer_);
    }
    Trainer wider = trainer_;
    wider.AddOutput();
    RETURN_IF_ERROR(Step(point, target, wider));
    trainer_ = std::move(wider);
    return absl::OkStatus();
  }

  size_t WorkPerRow() const override { return network().Work(); }
  size_t MemoryBytes() const override { return trainer_.MemoryBytes(); }
  void Describe(Json& description) const override {
    std::vector<size_t> widths;
    size_t weights = 0;
    for (const Layer& layer : network().layers) {
      widths.push_back(layer.outputs);
      weights += layer.rows() * layer.outputs;
    }
    widths.pop_back();
    description["layers"] = widths;
    description["activation"] = kActivations[static_cast<size_t>(network().activation)];
    description["weights"] = weights;
    description["epochs"] = epochs_;
  }

 private:
  absl::Status Step(const Points& point, const Target& target, Trainer& trainer) const {
    constexpr double kLongestGradient = 25;  // So that no one row can ruin the network.
    constexpr uint32_t kRows[] = {0};
    const double value = (target.value - scale_.mean) / scale_.deviation;
    const auto label = static_cast<int32_t>(target.label);
    trainer.Backpropagate(point, {&value, &label, &target.weight}, kRows);
    if (!trainer.Clip(point[0], kLongestGradient)) {
      return Invalid("a number is so large that the network's step would be infinite");
    }
    trainer.Step(point, kRows, online_rate_);
    return absl::OkStatus();
  }

  Trainer trainer_;
  const bool classifies_;
  const TargetScale scale_;
  const double online_rate_;
  const uint64_t epochs_;
};

class MlpLearner final : public PointLearner {
 public:
  MlpLearner(const Parameters& parameters, EncodingOptions encoding, std::vector<uint32_t> widths)
      : PointLearner("mlp", parameters, std::move(encoding)), widths_(std::move(widths)) {}

  static absl::StatusOr<std::unique_ptr<Learner>> Create(const Parameters& parameters,
                                                         Learners /*children*/) {
    std::vector<uint32_t> widths;
    bool sound = true;
    for (const std::string& item : parameters.List("layers")) {
      uint32_t& width = widths.emplace_back(128);
      sound &= parameters.IsAuto("layers") ||
               (absl::SimpleAtoi(item, &width) && width > 0 && width <= kWidestLayer);
    }
    if (!sound || widths.empty() || widths.size() > kMostLayers) {
      return Invalid("parameter \"layers\" cannot be ", Quoted(parameters.Text("layers")),
                     "; it takes 1 to ", kMostLayers, " widths of 1 to ", kWidestLayer,
                     ", as in 256,128");
    }
    ASSIGN_OR_RETURN(EncodingOptions encoding, EncodingOptions::Parse(parameters));
    if (parameters.Text("from").empty()) {
      if (!parameters.IsAuto("freeze")) return Invalid("freeze needs a stored network in \"from\"");
    } else if (!parameters.IsAuto("layers") || !parameters.IsAuto("activation") ||
               encoding.scale != Scale::kAuto || encoding.degree != 1 ||
               !encoding.ordinals.empty()) {
      return Invalid("with \"from\", the stored network decides layers, activation, scale, degree ",
                     "and ordinal; leave them out");
    }
    encoding.share_range = true;
    return std::make_unique<MlpLearner>(parameters, std::move(encoding), std::move(widths));
  }

 private:
  std::string SourceName() const override { return parameters().Text("from"); }

  double RealOr(const std::string& name, double otherwise) const {
    return parameters().IsAuto(name) ? otherwise : parameters().Real(name);
  }

  size_t BatchSize(size_t rows) const {
    const size_t size = std::clamp<size_t>(std::bit_floor(rows / 32), 16, 256);
    return std::min(rows, static_cast<size_t>(RealOr("batch_size", size)));
  }

  EpochOptions Options(const PointTraining& training) const {
    const bool adam = parameters().Text("solver") == "adam";
    const size_t rows = training.points.rows();
    const size_t usual_epochs = std::clamp<size_t>(4000 * BatchSize(rows) / rows, 100, 1000);
    return {.step = {.loss = LossOf(training.shape),
                     .adam = adam,
                     .momentum = parameters().Real("momentum"),
                     .weight_decay = parameters().Real("weight_decay"),
                     .dropout = parameters().Real("dropout"),
                     .seed = static_cast<uint64_t>(parameters().Integer("seed"))},
            .learning_rate = RealOr("learning_rate", adam ? 0.002 : 0.01),
            .batch_size = BatchSize(rows),
            .epochs = static_cast<size_t>(RealOr("epochs", usual_epochs)),
            .early_stopping = parameters().Flag("early_stopping"),
            .patience = static_cast<size_t>(parameters().Integer("patience"))};
  }

  // A single row's gradient is noisier than a batch's, so it takes a shorter step.
  double OnlineRate(const EpochOptions& options, size_t batch_size) const {
    const double divisor = options.step.adam ? std::sqrt(batch_size) : batch_size;
    return RealOr("online_learning_rate", options.learning_rate / divisor);
  }

  Network NewNetwork(PointShape shape) const {
    Network network;
    for (size_t i = 0; i < kActivations.size(); ++i) {
      if (parameters().Text("activation") == kActivations[i]) {
        network.activation = static_cast<Activation>(i);
      }
    }
    Random random(parameters().Integer("seed"));
    size_t inputs = shape.width;
    for (const size_t width : widths_) {
      network.layers.emplace_back(inputs, network.layers.empty() ? shape.sparse_width : 0, width)
          .Randomise(network.activation, random);
      inputs = width;
    }
    // Zeros start from no opinion, and the hidden layers already differ.
    network.layers.emplace_back(inputs, 0, OutputsOf(shape));
    return network;
  }

  RuleOrError FitRule(const PointTraining& training, FitContext& context,
                      std::vector<std::string>& notes) const override {
    EpochOptions options = Options(training);
    TargetScale scale = ScaleOf(training.targets);
    const auto* source = dynamic_cast<const MlpRule*>(training.source);
    Network start = source == nullptr ? NewNetwork(training.shape) : source->network();
    if (source != nullptr) {
      const size_t hidden = start.layers.size() - 1;
      options.step.frozen = static_cast<uint32_t>(RealOr("freeze", std::floor(hidden / 2.0)));
      if (options.step.frozen > hidden) {
        return Invalid("freeze is ", options.step.frozen, ", but model ", Quoted(SourceName()),
                       " has ", hidden, " hidden layers");
      }
      if (training.same_outputs) {
        scale = source->scale();
      } else {
        start.layers.back() = Layer(start.layers.back().inputs, 0, OutputsOf(training.shape));
      }
      notes.push_back(absl::StrCat(
          "Started from ", Quoted(SourceName()), " with ", options.step.frozen, " of its ", hidden,
          " hidden layers frozen and ", training.same_outputs ? "its" : "a new", " output layer."));
    }
    const std::vector<double> values = scale.Standardise(training.targets.values);
    kernels::RowTargets targets = PointersTo(training.targets);
    targets.values = values.data();
    ASSIGN_OR_RETURN(TrainedNetwork trained,
                     TrainNetwork(start, training.points, targets, options, context));
    if (trained.epochs < options.epochs) {
      notes.push_back(absl::StrCat("Early stopping chose ", trained.epochs, " epochs."));
    }
    return std::make_unique<MlpRule>(Trainer(std::move(trained.network), options.step),
                                     training.shape.classifies, scale,
                                     OnlineRate(options, options.batch_size), trained.epochs);
  }

  RuleOrError StartRule(const PointTraining& sample) const override {
    constexpr size_t kLargestUntrained = size_t{1} << 30;  // No job's budget watches a stream.
    if (const size_t bytes = EstimateRuleMemory(1, sample.shape); bytes > kLargestUntrained) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the network needs about ", bytes >> 20, " MiB and a stream may start one of ",
          kLargestUntrained >> 20, " MiB; use smaller layers, or train it first"));
    }
    const EpochOptions options = Options(sample);
    return std::make_unique<MlpRule>(Trainer(NewNetwork(sample.shape), options.step),
                                     sample.shape.classifies, ScaleOf(sample.targets),
                                     OnlineRate(options, 4), 0);
  }

  size_t EstimateRuleMemory(size_t rows, PointShape shape) const override {
    constexpr size_t kCopies = 7;  // First, current, best, two moments, transposed and stored.
    const size_t batch = std::max<size_t>(BatchSize(rows), 512);
    size_t floats = batch * shape.width;
    size_t inputs = shape.width + shape.sparse_width;
    for (size_t i = 0; i <= widths_.size(); ++i) {
      const size_t width = kernels::PadFloats(i < widths_.size() ? widths_[i] : shape.classes + 1);
      floats += (kCopies * (inputs + 1) + 2 * batch) * width;
      inputs = width;
    }
    return sizeof(float) * floats + 24 * rows;
  }

  const std::vector<uint32_t> widths_;
};

std::vector<ParameterSpec> MlpParameters() {
  using Type = ParameterSpec::Type;
  return {
      {.name = "layers",
       .type = Type::kText,
       .default_value = "auto",
       .help = "The widths of the hidden layers, as in 256,128. auto is one of 128."},
      {.name = "activation",
       .type = Type::kChoice,
       .default_value = "auto",
       .help = "Of the hidden layers. auto is relu.",
       .choices = {"auto", "relu", "sigmoid", "tanh"}},
      {.name = "solver",
       .type = Type::kChoice,
       .default_value = "adam",
       .help = "sgd is mini-batch gradient descent with momentum.",
       .choices = {"adam", "sgd"}},
      {.name = "learning_rate",
       .default_value = "auto",
       .help = "The first rate, which falls as training ends. auto is 0.002, or 0.01 for sgd.",
       .min = 1e-12,
       .max = 1e12},
      {.name = "momentum",
       .default_value = "0.9",
       .help = "How much of the running mean of gradients each step keeps.",
       .max = 0.999},
      {.name = "weight_decay",
       .default_value = "0.01",
       .help = "Each step shrinks the weights by this share of the learning rate.",
       .max = 100},
      {.name = "dropout",
       .default_value = "0",
       .help = "The share of hidden units that each row leaves out in training.",
       .max = 0.95},
      {.name = "epochs",
       .type = Type::kInteger,
       .default_value = "auto",
       .help = "The most passes over the rows. auto is 100, or up to 1,000 to allow 4,000 steps.",
       .min = 1,
       .max = 1e6},
      {.name = "batch_size",
       .type = Type::kInteger,
       .default_value = "auto",
       .help = "The most rows in a step. auto is about 1/32 of the rows, from 16 to 256.",
       .min = 1,
       .max = 65536},
      {.name = "early_stopping",
       .type = Type::kFlag,
       .default_value = "true",
       .help = "Whether held-out rows choose the number of epochs."},
      {.name = "patience",
       .type = Type::kInteger,
       .default_value = "9",
       .help = "Early stopping ends after this many epochs without a gain.",
       .min = 1,
       .max = 1e6},
      {.name = "online_learning_rate",
       .default_value = "auto",
       .help = "The rate of the step that each streamed row takes. auto is learning_rate, reduced "
               "because a row is noisier than a batch.",
       .min = 1e-12,
       .max = 1},
      {.name = "from",
       .type = Type::kText,
       .help = "A stored mlp to start from, as NAME, NAME@VERSION or NAME@ALIAS. Other labels get "
               "a new output layer.",
       .names_model = true},
      {.name = "freeze",
       .type = Type::kInteger,
       .default_value = "auto",
       .help = "How many of that network's first hidden layers stay as they are. auto is half, "
               "rounded down.",
       .max = kMostLayers}};
}

}  // namespace

CatalogEntry MlpEntry() {
  CatalogEntry entry = DescribePointLearner(
      "mlp", "A neural network of fully connected layers. It can start from a stored one.",
      MlpParameters());
  entry.create = MlpLearner::Create;
  entry.load = [](const StateReader& state, const Catalog& catalog) {
    return LoadPointModel("mlp", state, catalog, MlpRule::Load);
  };
  return entry;
}

}  // namespace learnd
