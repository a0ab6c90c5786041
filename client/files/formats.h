#pragma once

#include "client/files/input.h"
#include "client/files/table_reader.h"
#include "client/files/text_format.h"

namespace learnd::client {

// The name of the target in formats that have one.
inline constexpr char kLabelColumn[] = "label";

// `usual_delimiter` is what the file's name suggests.
absl::StatusOr<TextLayout> InspectCsv(const Prefix& prefix, char usual_delimiter,
                                      const ReadOptions& options);

absl::StatusOr<TextLayout> InspectJsonLines(const Prefix& prefix, const ReadOptions& options);

bool LooksLikeLibsvm(absl::string_view text);
absl::StatusOr<TextLayout> InspectLibsvm(const Prefix& prefix, const ReadOptions& options);

bool LooksLikeBaskets(const Prefix& prefix, const ReadOptions& options);
absl::StatusOr<TextLayout> InspectBaskets(const Prefix& prefix, const ReadOptions& options);

bool LooksLikeIdx(absl::string_view bytes);
absl::StatusOr<std::unique_ptr<TableReader>> OpenIdx(std::unique_ptr<Input> input,
                                                     const ReadOptions& options);

}  // namespace learnd::client
