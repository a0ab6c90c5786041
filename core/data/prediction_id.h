#pragma once

namespace learnd {

// The column that names each kept prediction, in Predict's reply and beside its late label.
inline constexpr char kPredictionIdColumn[] = "prediction_id";

}  // namespace learnd
