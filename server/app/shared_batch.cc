#include "server/app/shared_batch.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/data/concatenate.h"
#include "core/data/groups.h"

namespace learnd {
namespace {

constexpr size_t kQuickWork = 20'000'000;  // Multiplications: a few hundred microseconds.
constexpr size_t kLeastPartRows = 12;

std::atomic<int> helpers_at_work = 0;

// As Concatenate, but a dictionary that all parts have keeps its order, which is that of the
// probabilities.
absl::StatusOr<Table> Join(std::span<const Table> parts) {
  ASSIGN_OR_RETURN(const Table joined, Concatenate(parts));
  std::vector<NamedColumn> columns(joined.columns().begin(), joined.columns().end());
  for (auto& [name, column] : columns) {
    if (column.type() != ColumnType::kCategory) continue;
    const Strings& dictionary = parts[0].Find(name)->dictionary();
    std::vector<int32_t> codes;
    for (const Table& part : parts) {
      const Column& own = *part.Find(name);
      if (!std::ranges::equal(own.dictionary(), dictionary)) break;
      for (size_t row = 0; row < own.rows(); ++row) codes.push_back(own.code(row));
    }
    if (codes.size() == column.rows()) column = Column::Categories(std::move(codes), dictionary);
  }
  return Table(std::move(columns));
}

}  // namespace

bool AnswersQuickly(const ServedModel& model, size_t bytes) {
  size_t work = 0;
  model.Read([&](const Model& current, const ModelState&) { work = current.WorkPerRow(); });
  if (work == 0) return true;
  size_t row_bytes = 1;
  for (const Field& input : model.signature().inputs) row_bytes += 2 * input.width;
  return work * (1 + bytes / row_bytes) <= kQuickWork;
}

absl::StatusOr<Table> PredictShared(const Model& model, const Table& rows, PredictContext& context,
                                    int threads) {
  const size_t count = std::min({rows.rows() * model.WorkPerRow() / kQuickWork,
                                 rows.rows() / kLeastPartRows, static_cast<size_t>(threads)});
  if (count < 2 || !GroupColumn(model.signature().roles).empty())
    return model.Predict(rows, context);

  std::vector<absl::StatusOr<Table>> outputs(count);
  std::vector<PredictContext> contexts(count, context);
  const auto begin = [&](size_t part) { return rows.rows() * part / count; };
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t part = 0; (part = next++) < count;) {
      contexts[part].unseen_categories = 0;
      outputs[part] = model.Predict(rows.Slice(begin(part), begin(part + 1)), contexts[part]);
    }
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < count && helpers_at_work + 1 < threads) {
    helpers.emplace_back([&] {
      work();
      --helpers_at_work;
    });
    ++helpers_at_work;
  }
  work();
  helpers.clear();

  std::vector<Table> parts;
  for (size_t part = 0; part < count; ++part) {
    const absl::Status& status = outputs[part].status();
    RETURN_IF_ERROR(part == 0 ? status
                              : WithContext(absl::StrCat("after row ", begin(part)), status));
    parts.push_back(*std::move(outputs[part]));
    context.unseen_categories += contexts[part].unseen_categories;
  }
  return Join(parts);
}

}  // namespace learnd
