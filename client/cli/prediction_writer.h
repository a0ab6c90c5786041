#pragma once

#include <memory>
#include <string>

#include "client/types.h"

namespace learnd::client {

// Turns a sequence of replies into one document.
class PredictionWriter {
 public:
  virtual ~PredictionWriter() = default;
  // The text for the next reply.
  virtual std::string Add(const Prediction& prediction) = 0;
  // The text that ends the document, after at least one reply.
  virtual std::string Finish() { return ""; }
};

// A column for each output, and "p_LABEL" for each label of the first reply. `note` hears of
// labels that come later.
std::unique_ptr<PredictionWriter> NewCsvWriter(std::function<void(absl::string_view)> note);
// An object whose list "predictions" has an object for each row.
std::unique_ptr<PredictionWriter> NewJsonWriter(const std::string& key = "predictions");

// `text` as a cell of CSV that neither a terminal nor a spreadsheet will act on.
std::string CsvCell(absl::string_view text);

}  // namespace learnd::client
