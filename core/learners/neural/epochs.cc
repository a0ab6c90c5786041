#include "core/learners/neural/epochs.h"

#include <numeric>

#include "core/evaluate/splits.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr size_t kFewestToHoldOut = 25;
constexpr size_t kFewRows = 5000;
// A network has diverged if the loss of any epoch, or of the last, is this many times the first.
constexpr double kExplosion = 100;
constexpr double kWorstEnd = 10;

class Epochs {
 public:
  Epochs(const Network& start, const Points& points, kernels::RowTargets targets,
         std::vector<uint32_t> rows, const EpochOptions& options, FitContext& context)
      : points_(points),
        targets_(targets),
        options_(options),
        context_(context),
        trainer_(start, options.step),
        rows_(std::move(rows)),
        random_(options.step.seed + 1) {}

  absl::StatusOr<TrainedNetwork> RunAll(size_t epochs) {
    const auto rate = [&](double done) { return std::min(1.0, 2 - 2 * done / epochs); };
    while (done_ < epochs) RETURN_IF_ERROR(RunOne(epochs, rate));
    if (loss_ > kWorstEnd * first_loss_) return Diverged(loss_);
    return Finish(trainer_.network(), epochs);
  }

  absl::StatusOr<TrainedNetwork> RunWhileGaining(std::span<const uint32_t> held_out) {
    constexpr double kLeastGain = 1e-3;
    const size_t halving = (options_.patience + 2) / 3;
    Network best;
    size_t best_epoch = 0;
    double least = INFINITY;
    double factor = 1;
    for (size_t idle = 0; done_ < options_.epochs && idle < options_.patience;) {
      RETURN_IF_ERROR(RunOne(options_.epochs, [&](double /*done*/) { return factor; }));
      const double loss = LossOn(held_out);
      if (!std::isfinite(loss)) return Diverged(loss);
      idle = loss < least - kLeastGain * std::max(least, 0.1) || done_ == 1 ? 0 : idle + 1;
      if (idle > 0 && idle % halving == 0) factor /= 2;
      if (loss >= least) continue;
      least = loss;
      best = trainer_.network();
      best_epoch = done_;
    }
    if (loss_ > kWorstEnd * first_loss_) return Diverged(loss_);
    return Finish(std::move(best), best_epoch);
  }

  // The best epoch ended at a high rate, which leaves noise in the weights. A few more at a rate
  // that falls to 0 settle them.
  absl::StatusOr<TrainedNetwork> Settle(size_t epochs_before) {
    const size_t epochs = 1 + epochs_before / 3;
    const auto rate = [&](double done) { return (1 - done / epochs) / 2; };
    while (done_ < epochs) RETURN_IF_ERROR(RunOne(epochs, rate));
    return Finish(trainer_.network(), epochs_before + epochs);
  }

 private:
  absl::Status Diverged(double loss) const {
    return Invalid("the network diverged in epoch ", std::max<size_t>(done_, 1), ", when its loss ",
                   std::isfinite(loss) ? absl::StrCat("rose to ", loss) : "became infinite",
                   ": learning_rate ", options_.learning_rate,
                   " is too large for these features; lower it, or leave scale at auto");
  }

  absl::StatusOr<TrainedNetwork> Finish(Network network, size_t epochs) const {
    for (const Layer& layer : network.layers) {
      if (!AllFinite(layer.weights)) return Diverged(INFINITY);
    }
    return TrainedNetwork{std::move(network), epochs};
  }

  // rate(epochs done) multiplies the learning rate.
  absl::Status RunOne(size_t epochs, absl::FunctionRef<double(double)> rate) {
    random_.Shuffle(std::span(rows_));
    const auto size = static_cast<double>(rows_.size());
    const auto before = static_cast<double>(done_++);
    loss_ = 0;
    // The batches differ by at most a row, because a short one would be noisy.
    const size_t batches = (rows_.size() + options_.batch_size - 1) / options_.batch_size;
    for (size_t batch = 0; batch < batches; ++batch) {
      RETURN_IF_ERROR(context_.CheckCancelled());
      const size_t begin = rows_.size() * batch / batches;
      const auto rows =
          std::span(rows_).subspan(begin, rows_.size() * (batch + 1) / batches - begin);
      const double done = before + static_cast<double>(begin) / size;
      if (batch % 64 == 0) context_.ReportProgress("training", done / epochs);
      const double loss = trainer_.Backpropagate(points_, targets_, rows);
      if (!std::isfinite(loss)) return Diverged(loss);
      if (done == 0) {
        const size_t outputs = trainer_.network().layers.back().outputs;
        first_loss_ = std::max({loss, std::log(outputs), 1.0});
      }
      loss_ += loss * static_cast<double>(rows.size()) / size;
      if (loss_ > kExplosion * first_loss_) return Diverged(loss);
      trainer_.Step(points_, rows, options_.learning_rate * rate(done));
    }
    return absl::OkStatus();
  }

  double LossOn(std::span<const uint32_t> rows) const {
    constexpr size_t kBlock = 240;
    const size_t outputs = trainer_.network().layers.back().outputs;
    std::vector<double> sums((rows.size() + kBlock - 1) / kBlock);
    ParallelFor(sums.size(), [&](size_t block) {
      const auto some =
          rows.subspan(block * kBlock, std::min(kBlock, rows.size() - block * kBlock));
      std::vector<double> scores(some.size() * outputs);
      trainer_.network().Score(points_.Gather(some), scores.data());
      for (size_t r = 0; r < some.size(); ++r) {
        double curvature = 0;
        sums[block] += kernels::ScoresToSlopes(options_.step.loss, targets_.From(some[r]), 1,
                                               outputs, &scores[r * outputs], &curvature);
      }
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(rows.size());
  }

  const Points& points_;
  const kernels::RowTargets targets_;
  const EpochOptions& options_;
  FitContext& context_;
  Trainer trainer_;
  std::vector<uint32_t> rows_;
  Random random_;
  size_t done_ = 0;
  double first_loss_ = 0;  // At least that of a model that knows nothing.
  double loss_ = 0;        // Of the last epoch.
};

}  // namespace

absl::StatusOr<TrainedNetwork> TrainNetwork(const Network& start, const Points& points,
                                            kernels::RowTargets targets,
                                            const EpochOptions& options, FitContext& context) {
  const size_t rows = points.rows();
  size_t epochs = options.epochs;
  std::vector<uint32_t> all(rows);
  std::iota(all.begin(), all.end(), 0);
  if (options.early_stopping && rows >= kFewestToHoldOut) {
    const Folds folds(rows, {targets.classes, targets.classes == nullptr ? 0 : rows},
                      rows < kFewRows ? 5 : std::max<size_t>(10, rows / 10'000), options.step.seed);
    ASSIGN_OR_RETURN(TrainedNetwork best,
                     Epochs(start, points, targets, folds.Training(0), options, context)
                         .RunWhileGaining(folds.HeldOut(0)));
    if (rows >= kFewRows) {
      return Epochs(best.network, points, targets, std::move(all), options, context)
          .Settle(best.epochs);
    }
    epochs = best.epochs;
  }
  return Epochs(start, points, targets, std::move(all), options, context).RunAll(epochs);
}

}  // namespace learnd
