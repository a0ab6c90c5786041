#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cli/commands.h"

// A command's DATA argument.

namespace learnd::client {

// NAME, if `data` is "dataset:NAME".
std::optional<std::string> StoredName(const std::string& data);

struct OpenedData {
  std::unique_ptr<TableReader> reader;
  // What to tell the server of the reader's columns.
  ColumnUse use;
};

// Opens a file, standard input or a stored data set, and prints what was guessed about it.
absl::StatusOr<OpenedData> OpenData(const Client& client, const std::string& data,
                                    const ReadOptions& options);

// The columns that `model` needs to predict, and to be scored or taught. `roles` override its own.
// To suggest items for a user, it needs no item.
ModelColumns InputsOf(const ModelInfo& model, bool suggests = false);
ModelColumns InputsAndRolesOf(const ModelInfo& model,
                              const std::map<std::string, std::string>& roles);

// Adds the inputs of a second model, that is to be given the same rows.
void AddInputsOf(const ModelInfo& model, ModelColumns& columns);

// As RowsOf, drawing a progress bar.
TableSource RowsWithProgress(TableReader& reader);

}  // namespace learnd::client
