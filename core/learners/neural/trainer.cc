#include "core/learners/neural/trainer.h"

#include <numeric>

#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr size_t kLeastWork = 1'000'000;  // Multiplications that repay handing work to a thread.
constexpr size_t kRowsInPiece = 48;       // Of weights, whose gradient then stays in cache.

size_t CountParts(size_t work) { return std::clamp<size_t>(work / kLeastWork, 1, ThreadCount()); }

double SquaredLength(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return sum;
}

}  // namespace

absl::StatusOr<Trainer> Trainer::Load(const StateReader& state, Network network, Loss loss) {
  StepOptions options = {.loss = loss};
  ASSIGN_OR_RETURN(options.adam, state.Scalar<uint8_t>("adam"));
  ASSIGN_OR_RETURN(options.momentum, state.Scalar<double>("momentum"));
  ASSIGN_OR_RETURN(options.weight_decay, state.Scalar<double>("weight_decay"));
  ASSIGN_OR_RETURN(options.dropout, state.Scalar<double>("dropout"));
  ASSIGN_OR_RETURN(options.frozen, state.Scalar<uint32_t>("frozen"));
  ASSIGN_OR_RETURN(options.seed, state.Scalar<uint64_t>("seed"));
  const auto is_share = [](double value) { return value >= 0 && value < 1; };
  if (!is_share(options.momentum) || !is_share(options.dropout) ||
      !is_share(options.weight_decay / 1000) || options.frozen >= network.layers.size()) {
    return state.Damaged("its optimiser is impossible");
  }
  Trainer trainer(std::move(network), options);
  ASSIGN_OR_RETURN(trainer.steps_, state.Scalar<uint64_t>("steps"));
  if (trainer.steps_ > 0) trainer.AllocateMoments();
  for (const auto& [name, layers] :
       {std::pair("means", &trainer.means_), std::pair("squares", &trainer.squares_)}) {
    for (size_t i = 0; i < layers->size(); ++i) {
      Floats& moments = (*layers)[i].weights;
      ASSIGN_OR_RETURN(const auto values,
                       state.Array<float>(absl::StrCat(name, i), moments.size()));
      std::ranges::copy(values, moments.begin());
      if (!AllFinite(moments)) return state.Damaged("a gradient is not finite");
      if (layers == &trainer.squares_ &&
          std::ranges::any_of(moments, [](float x) { return x < 0; }))
        return state.Damaged("a square is negative");
    }
  }
  return trainer;
}

void Trainer::Save(StateWriter state) const {
  state.Scalar<uint8_t>("adam", options_.adam);
  state.Scalar("momentum", options_.momentum);
  state.Scalar("weight_decay", options_.weight_decay);
  state.Scalar("dropout", options_.dropout);
  state.Scalar("frozen", options_.frozen);
  state.Scalar("seed", options_.seed);
  state.Scalar("steps", steps_);
  for (size_t i = 0; i < means_.size(); ++i)
    state.Array(absl::StrCat("means", i), means_[i].weights);
  for (size_t i = 0; i < squares_.size(); ++i) {
    state.Array(absl::StrCat("squares", i), squares_[i].weights);
  }
}

void Trainer::AllocateMoments() {
  for (const Layer& layer : network_.layers) {
    means_.emplace_back(layer.inputs, layer.sparse_inputs, layer.outputs);
  }
  if (options_.adam) squares_ = means_;
}

void Trainer::AddOutput() {
  for (std::vector<Layer>* layers : {&network_.layers, &means_, &squares_}) {
    if (!layers->empty()) layers->back().AddOutput();
  }
  work_.clear();
}

size_t Trainer::InputStride(size_t layer) const {
  return kernels::PadFloats(network_.layers[layer].inputs);
}

void Trainer::Prepare(size_t rows) {
  losses_.resize(rows);
  work_.resize(network_.layers.size());
  for (size_t index = 0; index < work_.size(); ++index) {
    const Layer& layer = network_.layers[index];
    work_[index].inputs.resize(rows * InputStride(index));
    work_[index].slopes.resize(rows * layer.stride());
    if (index <= options_.frozen || !work_[index].transposed.empty()) continue;
    work_[index].transposed.resize(layer.outputs * InputStride(index));
    Transpose(index, 0, layer.inputs);
  }
}

void Trainer::Transpose(size_t layer, size_t begin, size_t end) {
  const Layer& weights = network_.layers[layer];
  const size_t stride = weights.stride();
  for (size_t j = 0; j < weights.outputs; ++j) {
    float* out = &work_[layer].transposed[j * InputStride(layer)];
    for (size_t i = begin; i < end; ++i) out[i] = weights.weights[i * stride + j];
  }
}

void Trainer::DropOut(size_t layer, size_t first, size_t count, float* values) const {
  if (options_.dropout == 0) return;
  const uint64_t place = (options_.seed * 0x2545F4914F6CDD1D + steps_) * 64 + layer;
  const auto key = static_cast<uint32_t>(place * 0x9E3779B97F4A7C15 >> 32);
  const size_t stride = InputStride(layer);
  kernels::DropOut(options_.dropout, key + first * stride, values, count * stride);
}

void Trainer::Forward(const Points& points, std::span<const uint32_t> rows, size_t first) {
  const size_t count = rows.size();
  for (size_t r = 0; r < count; ++r) {
    std::ranges::copy(points[rows[r]].dense, work_[0].inputs.data() + (first + r) * InputStride(0));
  }
  for (size_t index = 0; index < work_.size(); ++index) {
    const Layer& layer = network_.layers[index];
    const bool last = index + 1 == work_.size();
    float* sums = &(last ? work_[index].slopes : work_[index + 1].inputs)[first * layer.stride()];
    layer.Apply(work_[index].inputs.data() + first * InputStride(index), InputStride(index), count,
                sums);
    for (size_t r = 0; r < count && layer.sparse_inputs > 0; ++r) {
      layer.AddSparse(points[rows[r]], sums + r * layer.stride());
    }
    if (last) break;
    kernels::Activate(network_.activation, sums, count * layer.stride());
    DropOut(index + 1, first, count, sums);
  }
}

void Trainer::Backward(size_t first, size_t count) {
  for (size_t index = work_.size() - 1; index > options_.frozen; --index) {
    const Layer& layer = network_.layers[index];
    const Workspace& own = work_[index];
    const size_t stride = InputStride(index);
    float* slopes = &work_[index - 1].slopes[first * stride];
    kernels::MultiplyFloats({&own.slopes[first * layer.stride()], layer.stride(), 1}, count,
                            layer.outputs, own.transposed.data(), stride, nullptr, slopes);
    DropOut(index, first, count, slopes);
    kernels::MultiplyByDerivative(network_.activation, &own.inputs[first * stride],
                                  1 - options_.dropout, slopes, count * stride);
  }
}

double Trainer::Backpropagate(const Points& points, kernels::RowTargets targets,
                              std::span<const uint32_t> rows) {
  Prepare(rows.size());
  const Layer& last = network_.layers.back();
  const double share = 1.0 / static_cast<double>(rows.size());
  const size_t parts = std::min(CountParts(rows.size() * network_.Work()), (rows.size() + 11) / 12);
  ParallelFor(parts, [&](size_t part) {
    const size_t first = rows.size() * part / parts;
    const size_t end = rows.size() * (part + 1) / parts;
    Forward(points, rows.subspan(first, end - first), first);
    Scratch scratch;
    double* scores = scratch.Get(last.outputs + 1);
    for (size_t r = first; r < end; ++r) {
      float* slopes = &work_.back().slopes[r * last.stride()];
      std::copy_n(slopes, last.outputs, scores);
      losses_[r] = kernels::ScoresToSlopes(options_.loss, targets.From(rows[r]), 1, last.outputs,
                                           scores, scores + last.outputs);
      for (size_t j = 0; j < last.outputs; ++j) {
        slopes[j] = std::abs(scores[j]) < 1e-12 ? 0 : static_cast<float>(scores[j] * share);
      }
    }
    Backward(first, end - first);
  });
  return std::accumulate(losses_.begin(), losses_.end(), 0.0) * share;
}

bool Trainer::Clip(const Point& point, double length) {
  double squares = 0;
  for (size_t index = options_.frozen; index < work_.size(); ++index) {
    const double sparse = index == 0 ? point.SquaredSparseLength() : 0;
    squares +=
        (1 + sparse + SquaredLength(work_[index].inputs)) * SquaredLength(work_[index].slopes);
  }
  if (!std::isfinite(squares)) return false;
  if (squares <= length * length) return true;
  for (Workspace& own : work_) {
    for (float& slope : own.slopes) slope = static_cast<float>(slope * length / std::sqrt(squares));
  }
  return true;
}

void Trainer::Move(size_t layer, size_t first, size_t count, const float* gradient,
                   kernels::WeightStep step) {
  float* weights = network_.layers[layer].row(first);
  const size_t size = count * network_.layers[layer].stride();
  if (options_.adam) {
    kernels::StepByAdam(step, gradient, means_[layer].row(first), squares_[layer].row(first),
                        weights, size);
  } else {
    kernels::StepWithMomentum(step, gradient, means_[layer].row(first), weights, size);
  }
}

void Trainer::StepSparse(const Points& points, std::span<const uint32_t> rows,
                         kernels::WeightStep step) {
  struct Entry {
    uint32_t index;
    uint32_t row;
    float value;
  };
  std::vector<Entry> entries;
  for (uint32_t r = 0; r < rows.size(); ++r) {
    const Point point = points[rows[r]];
    for (size_t e = 0; e < point.indices.size(); ++e) {
      entries.emplace_back(point.indices[e], r, point.values[e]);
    }
  }
  std::ranges::sort(entries, {},
                    [](const Entry& one) { return uint64_t{one.index} << 32 | one.row; });
  const Layer& layer = network_.layers[0];
  Floats gradient(layer.stride());
  for (size_t e = 0; e < entries.size(); ++e) {
    const auto [index, row, value] = entries[e];
    kernels::AddScaledFloats(value, &work_[0].slopes[row * layer.stride()], gradient.data(),
                             layer.stride());
    if (e + 1 < entries.size() && entries[e + 1].index == index) continue;
    Move(0, layer.inputs + 1 + index, 1, gradient.data(), step);
    std::ranges::fill(gradient, 0);
  }
}

void Trainer::Step(const Points& points, std::span<const uint32_t> rows, double learning_rate) {
  if (means_.empty()) AllocateMoments();
  const auto steps = static_cast<double>(++steps_);
  const double correction = options_.adam
                                ? std::sqrt(1 - std::pow(kernels::kAdamSquareDecay, steps)) /
                                      (1 - std::pow(options_.momentum, steps))
                                : 1;
  const kernels::WeightStep step = {
      static_cast<float>(learning_rate * correction),
      static_cast<float>(1 / (1 + learning_rate * options_.weight_decay)),
      static_cast<float>(options_.momentum)};
  const size_t parts = CountParts(rows.size() * network_.Work());
  ParallelFor(parts, [&](size_t part) {
    for (size_t index = options_.frozen; index < work_.size(); ++index) {
      const Layer& layer = network_.layers[index];
      const Workspace& own = work_[index];
      const BufferWriter<float> gradient(kRowsInPiece * layer.stride());
      const size_t end = layer.inputs * (part + 1) / parts;
      for (size_t first = layer.inputs * part / parts; first < end; first += kRowsInPiece) {
        const size_t count = std::min(kRowsInPiece, end - first);
        kernels::MultiplyFloats({&own.inputs[first], 1, InputStride(index)}, count, rows.size(),
                                own.slopes.data(), layer.stride(), nullptr, gradient.data());
        Move(index, first, count, gradient.data(), step);
        if (!own.transposed.empty()) Transpose(index, first, first + count);
      }
      if (index % parts != part) continue;
      constexpr float kOne = 1;
      kernels::MultiplyFloats({&kOne, 0, 0}, 1, rows.size(), own.slopes.data(), layer.stride(),
                              nullptr, gradient.data());
      Move(index, layer.inputs, 1, gradient.data(), {step.rate, 1, step.momentum});
      if (layer.sparse_inputs > 0) StepSparse(points, rows, step);
    }
  });
}

}  // namespace learnd
