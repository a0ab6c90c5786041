#pragma once

#include "server/app/app.h"

// Predicted rows as they are stored until their labels come, and their ids.

namespace learnd {

struct KeptRows {
  struct Answer {
    uint32_t version = 0;  // 0 for the live head.
    Table output;
  };

  Table inputs;
  // That of one model; or of a split's incumbent and then its candidate.
  std::vector<Answer> answers;
  uint32_t served = 0;  // Which of them the caller got.
};

// Returns an id for each row, once they are on disk.
absl::StatusOr<Column> Keep(App& app, const std::string& model, const KeptRows& rows);

struct PredictionId {
  int64_t piece = 0;
  uint32_t row = 0;
};
std::optional<PredictionId> ParsePredictionId(absl::string_view text);
absl::StatusOr<KeptRows> ParsePiece(absl::string_view content);

}  // namespace learnd
