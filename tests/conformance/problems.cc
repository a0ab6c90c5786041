#include "tests/conformance/problems.h"

#include <array>

#include "core/data/builders.h"
#include "core/evaluate/tasks.h"
#include "core/learners/spam/task.h"
#include "core/math/random.h"
#include "tests/support/mail.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

// Features, and a signal of about unit size that they determine.
struct Draw {
  std::vector<NamedColumn> columns;
  std::vector<double> signal;
};

// A table as people have them: numbers at different scales, a flag, a category and prose.
Draw DrawTable(size_t rows, Random& random) {
  constexpr std::array kColours = {"red", "green", "blue"};
  constexpr std::array kRemarks = {"this was a poor buy", "the parcel came today",
                                   "what a fine purchase"};
  Draw draw;
  std::vector<double> size;
  std::vector<double> price;
  std::vector<double> flag;
  CategoryBuilder colours;
  std::vector<std::string> remarks;
  for (size_t row = 0; row < rows; ++row) {
    size.push_back(random.Normal());
    price.push_back(500 + 100 * random.Normal());
    flag.push_back(static_cast<double>(random.Below(2)));
    const size_t colour = random.Below(3);
    const size_t remark = random.Below(3);
    colours.Add(kColours[colour]);
    remarks.emplace_back(kRemarks[remark]);
    draw.signal.push_back(0.7 * size.back() - (price.back() - 500) / 200 + 0.4 * flag.back() - 1 +
                          0.4 * static_cast<double>(colour + remark));
  }
  draw.columns = {{"size", NumberColumn(size)},
                  {"colour", std::move(colours).Finish()},
                  {"price", NumberColumn(price)},
                  {"flag", NumberColumn(flag)},
                  {"remark", Column::Text(remarks)}};
  return draw;
}

// A vector of floats and a sparse column of counts.
Draw DrawVectors(size_t rows, Random& random) {
  constexpr size_t kWidth = 19;
  Draw draw;
  std::vector<float> dense;
  SparseBuilder counts;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < kWidth; ++i) dense.push_back(static_cast<float>(random.Normal()));
    double signal = 0.6 * dense[row * kWidth] - 0.6 * dense.back();
    for (int entry = 0; entry < 3; ++entry) {
      const auto index = static_cast<uint32_t>(random.Below(12));
      counts.Add(7 * index, 1);
      signal += index % 2 == 0 ? 0.3 : -0.3;
    }
    counts.EndRow();
    draw.signal.push_back(signal);
  }
  draw.columns = {{"dense", Column::Vectors(Buffer<float>(dense), kWidth)},
                  {"counts", std::move(counts).Finish()}};
  return draw;
}

// `Classes` is 0 for regression.
template <Draw (*DrawFeatures)(size_t, Random&), int Classes>
Dataset Supervised(size_t rows, uint64_t seed) {
  Random random(seed);
  Draw draw = DrawFeatures(rows, random);
  std::vector<double> amounts;
  CategoryBuilder labels;
  for (const double signal : draw.signal) {
    const double noisy = signal + 0.3 * random.Normal();
    amounts.push_back(40 + 10 * noisy);
    if (Classes == 2) labels.Add(noisy > 0 ? "yes" : "no");
    if (Classes == 3) labels.Add(noisy > 0.5 ? "high" : noisy < -0.5 ? "low" : "middle");
  }
  draw.columns.push_back(
      {"outcome", Classes == 0 ? NumberColumn(amounts) : std::move(labels).Finish()});
  return WithTarget(Table(draw.columns), "outcome");
}

// One row in ten is labelled odd, and has its numbers spread three times as widely.
Dataset WithAnomalies(size_t rows, uint64_t seed) {
  Random random(seed);
  Draw draw = DrawTable(rows, random);
  std::vector<double> sizes;
  std::vector<double> prices;
  CategoryBuilder labels;
  for (size_t row = 0; row < rows; ++row) {
    const double spread = random.Below(10) == 0 ? 3 : 1;
    sizes.push_back(spread * random.Normal());
    prices.push_back(500 + 100 * spread * random.Normal());
    labels.Add(spread > 1 ? "odd" : "usual");
  }
  draw.columns.push_back({"outcome", std::move(labels).Finish()});
  const Table table = WithColumn(Table(draw.columns), "size", NumberColumn(sizes));
  return WithTarget(WithColumn(table, "price", NumberColumn(prices)), "outcome");
}

Dataset Mail(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<std::string> messages;
  std::vector<SpamLabel> labels;
  for (size_t row = 0; row < rows; ++row) {
    labels.push_back(random.Below(3) == 0 ? SpamLabel::kSpam : SpamLabel::kHam);
    messages.push_back(Prose(static_cast<uint64_t>(labels.back()), 12, random));
  }
  const MailColumns columns;
  return {columns.Rows(std::move(messages), "", labels), columns.Use()};
}

}  // namespace

const std::vector<Problem>& StandardProblems() {
  static const std::vector<Problem> problems = {
      {"table_of_3_classes", &ClassificationTask(), Supervised<DrawTable, 3>, kTargetRole},
      {"vectors_of_2_classes", &ClassificationTask(), Supervised<DrawVectors, 2>, kTargetRole},
      {"mail", &SpamTask(), Mail, kTargetRole, {{"bits", "16"}}},
      {"table_of_amounts", &RegressionTask(), Supervised<DrawTable, 0>, kTargetRole},
      {"table_with_anomalies", &AnomalyTask(), WithAnomalies, kTargetRole},
      {"vectors_of_amounts", &RegressionTask(), Supervised<DrawVectors, 0>, kTargetRole}};
  return problems;
}

}  // namespace learnd
