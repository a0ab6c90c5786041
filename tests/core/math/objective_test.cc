#include "core/math/objective.h"

#include "core/features/encoder.h"
#include "core/math/random.h"
#include "core/math/student_t.h"
#include "tests/support/examples.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

// Dense and sparse features, row weights and an L2 term, for each loss.
class Derivatives : public testing::TestWithParam<std::pair<Loss, size_t>> {
 protected:
  static constexpr size_t kRows = 301;
  static constexpr double kStep = 1e-5;

  Derivatives() {
    const Table table = ExampleRows(kRows);
    Schema inputs = table.schema();
    inputs.pop_back();
    SparseRows sparse;
    encoder_ = Must(Encoder::Fit(table, inputs, {}, {}, context_, sparse));
    matrix_.emplace(encoder_, table, std::move(sparse));
    const auto [loss, outputs] = GetParam();
    for (size_t row = 0; row < kRows; ++row) {
      values_.push_back(random_.Normal());
      classes_.push_back(static_cast<int32_t>(random_.Below(std::max<size_t>(outputs, 2))));
      weights_.push_back(0.5 + random_.Uniform());
    }
    objective_.emplace(
        *matrix_,
        Objective::Terms{loss, outputs, {values_.data(), classes_.data(), weights_.data()}, 0, 0.3},
        context_);
    for (size_t i = 0; i < objective_->size(); ++i) w_.push_back(random_.Normal());
  }

  Objective::Point MovedAlong(size_t coefficient, double step) {
    Objective::Point point{w_};
    point.w[coefficient] += step;
    Must(objective_->Evaluate(point));
    return point;
  }

  Random random_{7};
  FitContext context_;
  Encoder encoder_;
  std::optional<EncodedMatrix> matrix_;
  std::vector<double> values_;
  std::vector<int32_t> classes_;
  std::vector<double> weights_;
  std::optional<Objective> objective_;
  Doubles w_;
};

TEST_P(Derivatives, TheGradientMatchesFiniteDifferences) {
  const Doubles gradient = MovedAlong(0, 0).gradient;
  for (size_t i = 0; i < w_.size(); ++i) {
    EXPECT_NEAR(gradient[i],
                (MovedAlong(i, kStep).value - MovedAlong(i, -kStep).value) / (2 * kStep), 1e-8)
        << i;
  }
}

using OneOutput = Derivatives;

TEST_P(OneOutput, TheCurvatureMatchesFiniteDifferences) {
  const MatrixShape shape = matrix_->shape();
  MovedAlong(0, 0);
  const Symmetric curvature = Must(objective_->Curvature());
  for (size_t i = 0; i < w_.size(); ++i) {
    if (i > shape.constant() && i < shape.stride()) continue;  // Padding.
    const Doubles above = MovedAlong(i, kStep).gradient;
    const Doubles below = MovedAlong(i, -kStep).gradient;
    for (size_t j = 0; j <= i; ++j) {
      EXPECT_NEAR(curvature(i, j), (above[j] - below[j]) / (2 * kStep), 1e-8) << i << " " << j;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Objective, Derivatives,
                         testing::Values(std::pair(Loss::kSquared, 1),
                                         std::pair(Loss::kLogistic, 1),
                                         std::pair(Loss::kLogistic, 3),
                                         std::pair(Loss::kSoftmax, 7)));
INSTANTIATE_TEST_SUITE_P(Objective, OneOutput,
                         testing::Values(std::pair(Loss::kSquared, 1),
                                         std::pair(Loss::kLogistic, 1)));

TEST(StudentT, MatchesSciPy) {
  EXPECT_NEAR(StudentCriticalValue(0.95, 1), 12.706204736174694, 1e-9);
  EXPECT_NEAR(StudentCriticalValue(0.5, 2), 0.8164965809277261, 1e-9);
  EXPECT_NEAR(StudentCriticalValue(0.95, 9), 2.262157162798205, 1e-9);
  EXPECT_NEAR(StudentCriticalValue(0.999, 30), 3.6459586350420627, 1e-9);
  EXPECT_NEAR(StudentCriticalValue(0.95, 1'000'000), 1.959966356814107, 1e-7);
}

}  // namespace
}  // namespace learnd
