#include "core/evaluate/curves.h"

#include <nlohmann/json.hpp>

#include "core/evaluate/outputs.h"

namespace learnd {
namespace {

constexpr size_t kMostCases = 2'000'000;
constexpr size_t kMostResiduals = 1000;
constexpr double kCurveStep = 0.005;
constexpr int kCalibrationBins = 10;

Json Residuals(const Study& study, const Tested& tested, std::span<const double> predictions) {
  Json points = Json::array();
  const size_t step = 1 + (tested.rows.size() - 1) / kMostResiduals;
  for (size_t i = 0; i < tested.rows.size(); i += step) {
    const double residual = study.targets[tested.rows[i]] - predictions[i];
    if (!std::isnan(residual)) points.push_back({predictions[i], residual});
  }
  return points;
}

// For each tenth of the range of probabilities: their mean, and the share of positive cases.
Json Calibration(std::span<const OperatingPoint> points) {
  struct Bin {
    double weight = 0;
    double expected = 0;
    double positive = 0;
  };
  std::array<Bin, kCalibrationBins> bins;
  OperatingPoint before;
  for (const OperatingPoint& point : points) {
    const double positive = point.true_positives - before.true_positives;
    const double weight = positive + point.false_positives - before.false_positives;
    Bin& bin = bins[std::clamp<int>(point.probability * kCalibrationBins, 0, kCalibrationBins - 1)];
    bin = {bin.weight + weight, bin.expected + weight * point.probability, bin.positive + positive};
    before = point;
  }
  Json curve = Json::array();
  for (const Bin& bin : bins) {
    if (bin.weight > 0) curve.push_back({bin.expected / bin.weight, bin.positive / bin.weight});
  }
  return curve;
}

}  // namespace

absl::StatusOr<std::vector<OperatingPoint>> Sweep(const Study& study, const Tested& tested) {
  ASSIGN_OR_RETURN(const auto probabilities, OutputNumbers(tested.predictions, study.labels));
  const size_t width = study.labels.size();
  std::vector<OperatingPoint> cases;
  const size_t step = width == 2 ? 1 : 1 + probabilities.size() / kMostCases;
  for (size_t i = 0; i < tested.rows.size(); i += step) {
    const double target = study.targets[tested.rows[i]];
    const double weight = study.Weight(tested.rows[i]);
    for (size_t label = 0; label < width && !std::isnan(target); ++label) {
      if (width == 2 && label != study.Positive()) continue;
      const bool positive = target == label;
      cases.push_back(
          {probabilities[i * width + label], positive ? weight : 0, positive ? 0 : weight});
    }
  }
  std::ranges::sort(cases, std::greater(), &OperatingPoint::probability);
  std::vector<OperatingPoint> points;
  OperatingPoint sum;
  for (const OperatingPoint& one : cases) {
    sum = {one.probability, sum.true_positives + one.true_positives,
           sum.false_positives + one.false_positives};
    if (!points.empty() && points.back().probability == sum.probability) points.pop_back();
    points.push_back(sum);
  }
  if (sum.true_positives > 0 && sum.false_positives > 0) return points;
  return Invalid("the held-out rows all have the same label");
}

absl::StatusOr<Json> Curves(const Study& study, const Tested& tested) {
  if (study.labels.empty()) {
    ASSIGN_OR_RETURN(const auto predictions, OutputNumbers(tested.predictions, {}));
    return Json{{"residuals", Residuals(study, tested, predictions)}};
  }
  ASSIGN_OR_RETURN(const std::vector<OperatingPoint> points, Sweep(study, tested));
  Json roc = {{0.0, 0.0}};
  Json precision_recall = Json::array();
  double drawn = -1;
  for (const OperatingPoint& point : points) {
    const double recall = point.true_positives / points.back().true_positives;
    const double fallout = point.false_positives / points.back().false_positives;
    if (recall + fallout < drawn + kCurveStep && &point != &points.back()) continue;
    drawn = recall + fallout;
    roc.push_back({fallout, recall});
    precision_recall.push_back(
        {recall, point.true_positives / (point.true_positives + point.false_positives)});
  }
  return Json{
      {"roc", roc}, {"precision_recall", precision_recall}, {"calibration", Calibration(points)}};
}

}  // namespace learnd
