#include <gtest/gtest.h>

#include <numeric>

#include "core/learners/neural/trainer.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

// Random rows with two sparse entries each, and a random network for them.
struct Example {
  Example(Activation activation, Loss loss, size_t count, const std::vector<size_t>& widths)
      : network{activation}, rows(count) {
    constexpr size_t kInputs = 19;
    Random random(1);
    std::vector<float> dense(count * kInputs);
    for (float& value : dense) value = random.Normal();
    SparseRows sparse;
    sparse.Clear();
    for (uint32_t row = 0; row < count; ++row) {
      sparse.indices.insert(sparse.indices.end(), {row % 2, 2 + row % 3});
      sparse.values.insert(sparse.values.end(), {1.5F, -0.5F});
      sparse.offsets.push_back(sparse.indices.size());
      values.push_back(random.Normal());
      classes.push_back(row % 3);
      weights.push_back(0.5 + random.Uniform());
    }
    points = Points(count, kInputs, dense, sparse);
    std::iota(rows.begin(), rows.end(), 0);
    size_t inputs = kInputs;
    for (const size_t width : widths) {
      network.layers.emplace_back(std::exchange(inputs, width), network.layers.empty() ? 5 : 0,
                                  width);
    }
    network.layers.emplace_back(inputs, 0, loss == Loss::kSoftmax ? 3 : 1);
    for (Layer& layer : network.layers) {
      for (size_t i = 0; i < layer.rows(); ++i) {
        for (size_t j = 0; j < layer.outputs; ++j) layer.row(i)[j] = 0.3 * random.Normal();
      }
    }
  }

  double LossOf(const Network& other, const StepOptions& options) const {
    return Trainer(other, options).Backpropagate(points, targets(), rows);
  }
  Network After(int steps, const StepOptions& options, double rate) const {
    Trainer trainer(network, options);
    for (int step = 0; step < steps; ++step) {
      trainer.Backpropagate(points, targets(), rows);
      trainer.Step(points, rows, rate);
    }
    return trainer.network();
  }
  kernels::RowTargets targets() const { return {values.data(), classes.data(), weights.data()}; }

  Network network;
  Points points;
  std::vector<uint32_t> rows;
  std::vector<double> values;
  std::vector<int32_t> classes;
  std::vector<double> weights;
};

// A plain step of rate 1 moves each weight by minus its gradient.
void ExpectFiniteDifferences(const Example& example, const StepOptions& options) {
  constexpr float kShift = 1e-3F;
  const Network stepped = example.After(1, options, 1);
  for (size_t index = 0; index < stepped.layers.size(); ++index) {
    const Layer& layer = example.network.layers[index];
    double squares = 0;
    double squared_errors = 0;
    for (size_t i = 0; i < layer.rows(); ++i) {
      for (size_t j = 0; j < layer.outputs; ++j) {
        Network shifted = example.network;
        shifted.layers[index].row(i)[j] += kShift;
        const double above = example.LossOf(shifted, options);
        shifted.layers[index].row(i)[j] -= 2 * kShift;
        const double slope = (above - example.LossOf(shifted, options)) / (2 * kShift);
        const double gradient = layer.row(i)[j] - stepped.layers[index].row(i)[j];
        squares += slope * slope;
        squared_errors += (slope - gradient) * (slope - gradient);
      }
    }
    EXPECT_LT(std::sqrt(squared_errors / squares), 0.005) << "layer " << index;
  }
}

TEST(Network, TheGradientMatchesFiniteDifferences) {
  for (const auto activation : {Activation::kRelu, Activation::kSigmoid, Activation::kTanh}) {
    for (const Loss loss : {Loss::kSoftmax, Loss::kSquared}) {
      for (const double dropout : {0.0, 0.3}) {
        SCOPED_TRACE(testing::Message() << static_cast<int>(activation) << " "
                                        << static_cast<int>(loss) << " " << dropout);
        ExpectFiniteDifferences(Example(activation, loss, 7, {18, 5}),
                                {.loss = loss, .adam = false, .momentum = 0, .dropout = dropout});
      }
    }
  }
}

TEST(Network, StepsFollowTheirFormulas) {
  const Example example(Activation::kTanh, Loss::kSoftmax, 7, {4});
  const auto weight = [](const Network& network) { return network.layers[0].row(2)[1]; };
  const double start = weight(example.network);
  const double gradient = start - weight(example.After(1, {.adam = false, .momentum = 0}, 1));
  // Adam's first step has the length of its rate.
  EXPECT_NEAR(weight(example.After(1, {}, 0.01)), start - std::copysign(0.01, gradient), 1e-5);
  EXPECT_NEAR(weight(example.After(1, {.adam = false, .weight_decay = 2}, 0.1)),
              start / 1.2 - 0.1 * gradient, 1e-6);
  // Short steps meet the same gradient twice.
  EXPECT_NEAR((start - weight(example.After(2, {.adam = false, .momentum = 0.5}, 1e-3))) / gradient,
              2.5e-3, 3e-5);
}

TEST(Network, FrozenLayersStayAsTheyAre) {
  const Example example(Activation::kRelu, Loss::kSoftmax, 7, {8, 8});
  const Network after = example.After(3, {.weight_decay = 1, .frozen = 1}, 0.01);
  EXPECT_EQ(after.layers[0].weights, example.network.layers[0].weights);
  EXPECT_NE(after.layers[1].weights, example.network.layers[1].weights);
}

TEST(Network, ALargeStepIsTheSameAtAnyThreadCount) {
  const Example example(Activation::kTanh, Loss::kSoftmax, 250, {200, 100});
  std::vector<Network> results;
  for (const int threads : {1, 3}) {
    WithThreadBudget(threads, [&] { results.push_back(example.After(3, {.dropout = 0.2}, 0.01)); });
  }
  for (size_t i = 0; i < 3; ++i)
    EXPECT_EQ(results[0].layers[i].weights, results[1].layers[i].weights);
}

TEST(Network, DropoutKeepsTheMean) {
  std::vector<float> values(1 << 16, 1);
  kernels::DropOut(0.25F, 7, values.data(), values.size());
  EXPECT_NEAR(std::ranges::count(values, 0.0F) / 65536.0, 0.25, 0.01);
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 65536, 1, 0.015);
}

TEST(Network, ActivationsMatchTheirFunctions) {
  std::vector<float> inputs;
  for (int i = -800; i < 800; ++i) inputs.push_back(static_cast<float>(i) / 8);
  std::vector<float> sigmoids = inputs;
  std::vector<float> tangents = inputs;
  kernels::Activate(Activation::kSigmoid, sigmoids.data(), inputs.size());
  kernels::Activate(Activation::kTanh, tangents.data(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_NEAR(sigmoids[i], 1 / (1 + std::exp(-double{inputs[i]})), 2e-7);
    EXPECT_NEAR(tangents[i], std::tanh(inputs[i]), 4e-7);
  }
}

}  // namespace
}  // namespace learnd
