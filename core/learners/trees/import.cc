#include "core/learners/trees/import.h"

#include <simdjson.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/learners/trees/foreign_model.h"

namespace learnd {
namespace {

// The most bytes of memory that a byte of text can turn into.
constexpr size_t kGrowth = 32;
constexpr size_t kMostTextBytes = 1'000'000'000;

// What to tell someone who has sent another kind of file that these libraries write.
absl::Status RefuseLookAlike(absl::string_view bytes) {
  const auto starts = [&](absl::string_view start) { return absl::StartsWith(bytes, start); };
  if (starts("{L") || starts("{U") || starts("{i") || starts("binf")) {
    return Invalid(
        "it is in a binary format of XGBoost; call save_model with a name that ends in "
        ".json");
  }
  if (starts("[") || starts("booster[")) {
    return Invalid(
        "it is a dump of XGBoost, which is incomplete; call save_model with a name that "
        "ends in .json");
  }
  if (starts("\x80")) return Invalid("it is a Python pickle; write it with save_model instead");
  if (starts("\xFF\xFE") || starts("\xFE\xFF")) return Invalid("it is in UTF-16; save it as UTF-8");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TrainedModel> ReadModelFile(absl::string_view bytes, const Catalog& catalog,
                                           size_t memory_bytes) {
  const absl::string_view text =
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  RETURN_IF_ERROR(RefuseLookAlike(text));
  const bool xgboost = absl::StartsWith(text, "{");
  if (!xgboost && !absl::StartsWith(text, "tree")) {
    if (IsState(bytes)) return DecodeModel(bytes, catalog);
    return Invalid("this is not a learnd model, an XGBoost JSON model or a LightGBM text model");
  }

  const char* const context = xgboost ? "as an XGBoost model" : "as a LightGBM model";
  if (const size_t most = std::min(memory_bytes / kGrowth, kMostTextBytes); text.size() > most) {
    return Invalid(context, " it may have ", most / 1'000'000, " MB on this server, but it has ",
                   text.size() / 1'000'000);
  }
  if (!simdjson::validate_utf8(text.data(), text.size())) {
    return Invalid(context, " it must be in UTF-8; save it so");
  }
  auto model = xgboost ? trees::ReadXgboost(text) : trees::ReadLightGbm(text);
  RETURN_IF_ERROR(WithContext(context, model.status()));
  return TrainedModel{{trees::kBoostedTrees}, *std::move(model)};
}

}  // namespace learnd
