#pragma once

#include "core/math/kernels/neural.h"
#include "core/math/points.h"
#include "core/math/random.h"

namespace learnd {

using Floats = AlignedVector<float>;

// A row of weights for each input, then one of biases, then one for each sparse input. Rows are
// padded with zeros.
struct Layer {
  Layer(size_t input_count, size_t sparse_count, size_t output_count)
      : inputs(input_count),
        sparse_inputs(sparse_count),
        outputs(output_count),
        weights(rows() * stride()) {}

  size_t rows() const { return inputs + 1 + sparse_inputs; }
  size_t stride() const { return kernels::PadFloats(std::max<size_t>(outputs, 1)); }
  float* row(size_t index) { return &weights[index * stride()]; }
  const float* row(size_t index) const { return &weights[index * stride()]; }

  // Draws weights that keep the size of a signal: He's for ReLU, and otherwise Glorot's.
  void Randomise(Activation activation, Random& random);
  // Adds an output whose weights are 0.
  void AddOutput();
  // Writes each row's sums, before any activation, stride() apart.
  void Apply(const float* in, size_t in_stride, size_t count, float* out) const;
  void AddSparse(const Point& point, float* out) const;

  size_t inputs;
  size_t sparse_inputs;
  size_t outputs;
  Floats weights;
};

// Fully connected layers. The last has no activation, and only the first has sparse inputs.
struct Network {
  static absl::StatusOr<Network> Load(const StateReader& state, size_t inputs, size_t sparse_inputs,
                                      size_t outputs);
  void Save(StateWriter state) const;

  // Writes the last layer's outputs for each point. They do not depend on the other points.
  void Score(const Points& points, double* out) const;
  // How many weights a row with no sparse inputs meets.
  size_t Work() const;
  size_t MemoryBytes() const;

  Activation activation = Activation::kRelu;
  std::vector<Layer> layers;
};

bool AllFinite(const Floats& values);

}  // namespace learnd
