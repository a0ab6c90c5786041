#include "core/learners/neural/network.h"

namespace learnd {

bool AllFinite(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void Layer::Randomise(Activation activation, Random& random) {
  const size_t fan = activation == Activation::kRelu ? inputs : inputs + outputs;
  const double gain = activation == Activation::kSigmoid ? 2 : 1;
  const double bound = gain * std::sqrt(6.0 / static_cast<double>(std::max<size_t>(fan, 6)));
  for (size_t i = 0; i < inputs; ++i) {
    for (size_t j = 0; j < outputs; ++j) row(i)[j] = bound * (2 * random.Uniform() - 1);
  }
  // A sparse input starts at 0, so that a rare one adds no noise; the biases wake the units.
  for (size_t j = 0; j < outputs && sparse_inputs > 0; ++j) row(inputs)[j] = random.Uniform() / 10;
}

void Layer::AddOutput() {
  Layer wider(inputs, sparse_inputs, outputs + 1);
  for (size_t i = 0; i < rows(); ++i) std::copy_n(row(i), outputs, wider.row(i));
  *this = std::move(wider);
}

void Layer::Apply(const float* in, size_t in_stride, size_t count, float* out) const {
  kernels::MultiplyFloats({in, in_stride, 1}, count, inputs, row(0), stride(), row(inputs), out);
}

void Layer::AddSparse(const Point& point, float* out) const {
  for (size_t e = 0; e < point.indices.size(); ++e) {
    kernels::AddScaledFloats(point.values[e], row(inputs + 1 + point.indices[e]), out, stride());
  }
}

absl::StatusOr<Network> Network::Load(const StateReader& state, size_t inputs, size_t sparse_inputs,
                                      size_t outputs) {
  ASSIGN_OR_RETURN(const uint8_t activation, state.Scalar<uint8_t>("activation"));
  ASSIGN_OR_RETURN(std::vector<uint32_t> widths, state.Array<uint32_t>("hidden_widths"));
  Network network = {static_cast<Activation>(activation)};
  if (network.activation > Activation::kTanh || widths.empty()) {
    return state.Damaged("its layers are impossible");
  }
  widths.push_back(outputs);
  for (const size_t width : widths) {
    const size_t rows = inputs + 1 + sparse_inputs;
    ASSIGN_OR_RETURN(
        const auto weights,
        state.Array<float>(absl::StrCat("weights", network.layers.size()), rows * width));
    Layer& layer = network.layers.emplace_back(inputs, sparse_inputs, width);
    for (size_t i = 0; i < rows; ++i) std::copy_n(weights.data() + i * width, width, layer.row(i));
    if (!AllFinite(layer.weights)) return state.Damaged("a weight is not finite");
    inputs = width;
    sparse_inputs = 0;
  }
  return network;
}

void Network::Save(StateWriter state) const {
  state.Scalar("activation", static_cast<uint8_t>(activation));
  std::vector<uint32_t> widths;
  for (const Layer& layer : layers) {
    std::vector<float> weights;
    weights.reserve(layer.rows() * layer.outputs);
    for (size_t i = 0; i < layer.rows(); ++i) {
      weights.insert(weights.end(), layer.row(i), layer.row(i) + layer.outputs);
    }
    state.Array(absl::StrCat("weights", widths.size()), weights);
    widths.push_back(layer.outputs);
  }
  widths.pop_back();
  state.Array("hidden_widths", widths);
}

void Network::Score(const Points& points, double* out) const {
  const size_t rows = points.rows();
  size_t widest = 0;
  for (const Layer& layer : layers) widest = std::max(widest, layer.stride());
  const BufferWriter<float> memory(2 * rows * widest);
  const float* in = points.dense().data();
  size_t stride = points.width();
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    float* sums = memory.data() + index % 2 * rows * widest;
    layer.Apply(in, stride, rows, sums);
    in = sums;
    stride = layer.stride();
    for (size_t r = 0; r < rows && index == 0; ++r) layer.AddSparse(points[r], sums + r * stride);
    if (index + 1 < layers.size()) kernels::Activate(activation, sums, rows * stride);
  }
  for (size_t r = 0; r < rows; ++r) out = std::copy_n(in + r * stride, layers.back().outputs, out);
}

size_t Network::Work() const {
  size_t work = 0;
  for (const Layer& layer : layers) work += (layer.inputs + 1) * layer.stride();
  return work;
}

size_t Network::MemoryBytes() const {
  size_t bytes = 0;
  for (const Layer& layer : layers) bytes += layer.weights.size() * sizeof(float);
  return bytes;
}

}  // namespace learnd
