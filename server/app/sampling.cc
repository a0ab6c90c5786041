#include "server/app/sampling.h"

#include "server/app/names.h"

namespace learnd {

absl::StatusOr<std::optional<Prediction>> Sampler::Next() {
  constexpr size_t kChunkCells = 1 << 16;
  if (rows_ == 0) return Invalid("ask for at least one row");
  if (drawn_ == rows_) return std::nullopt;
  Prediction chunk;
  absl::StatusOr<Table> rows;
  model_->Read([&](const Model& model, const ModelState& state) {
    chunk.state = state;
    rows = model.Sample(drawn_, std::min<uint64_t>(step_, rows_ - drawn_), random_);
  });
  RETURN_IF_ERROR(AboutModel(model_->name(), rows.status()));
  chunk.table = rows->Slice(0, std::min<uint64_t>(rows->rows(), rows_ - drawn_));
  drawn_ += chunk.table.rows();
  step_ = 1 + kChunkCells / rows->columns().size();
  return chunk;
}

}  // namespace learnd
