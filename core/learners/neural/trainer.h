#pragma once

#include "core/learners/neural/network.h"
#include "core/math/kernels/losses.h"

namespace learnd {

struct StepOptions {
  Loss loss = Loss::kSoftmax;  // Or kSquared.
  bool adam = true;
  double momentum = 0.9;
  double weight_decay = 0;  // Decoupled from the gradient, as in AdamW. Not of the biases.
  double dropout = 0;       // Of each hidden layer's outputs.
  uint32_t frozen = 0;      // How many of the first layers never change.
  uint64_t seed = 0;
};

// A network, and the state of the optimiser that lowers its mean loss by backpropagation.
class Trainer {
 public:
  Trainer(Network network, const StepOptions& options)
      : network_(std::move(network)), options_(options) {}
  static absl::StatusOr<Trainer> Load(const StateReader& state, Network network, Loss loss);
  // All but the network.
  void Save(StateWriter state) const;

  const Network& network() const { return network_; }
  void AddOutput();

  // Finds the gradient on `rows` of the points and targets, and returns their mean loss. Neither
  // this nor Step depends on the number of threads.
  double Backpropagate(const Points& points, kernels::RowTargets targets,
                       std::span<const uint32_t> rows);
  // After Backpropagate on one row: shortens its gradient to at most `length`. False if it is not
  // finite.
  bool Clip(const Point& point, double length);
  // Applies the last gradient. The weights of sparse inputs that the rows lack stay as they are.
  void Step(const Points& points, std::span<const uint32_t> rows, double learning_rate);

  size_t MemoryBytes() const { return network_.MemoryBytes() * (steps_ > 0 ? 4 : 1); }

 private:
  // For each layer.
  struct Workspace {
    Floats inputs;      // A row for each row of the batch.
    Floats slopes;      // Of the loss by the layer's sums; the last layer's sums go here first.
    Floats transposed;  // Its weights, for passing slopes to the layer before.
  };

  size_t InputStride(size_t layer) const;
  void Prepare(size_t rows);
  void AllocateMoments();
  void Forward(const Points& points, std::span<const uint32_t> rows, size_t first);
  void Backward(size_t first, size_t count);
  void DropOut(size_t layer, size_t first, size_t count, float* values) const;
  void Transpose(size_t layer, size_t begin, size_t end);
  // Steps `count` rows of a layer's weights from row `first`.
  void Move(size_t layer, size_t first, size_t count, const float* gradient,
            kernels::WeightStep step);
  void StepSparse(const Points& points, std::span<const uint32_t> rows, kernels::WeightStep step);

  Network network_;
  StepOptions options_;
  uint64_t steps_ = 0;
  std::vector<Layer> means_;  // Of each weight's gradient; empty before the first step.
  std::vector<Layer> squares_;
  std::vector<Workspace> work_;
  std::vector<double> losses_;
};

}  // namespace learnd
