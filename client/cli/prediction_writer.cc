#include "client/cli/prediction_writer.h"

#include <cmath>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

bool CouldBeFormula(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.size() < 2 || !absl::StrContains("=@+-", text[0])) return false;
  if (text[0] == '=' || text[0] == '@') return true;
  // Labels such as -1, ++ and -ve neither call a function nor name a cell.
  return !ParseNumber(text) && text.find_first_not_of("+-") != absl::string_view::npos &&
         !absl::c_all_of(text.substr(1), absl::ascii_isalpha);
}

// Writes the cells of one column in a format, escaping each category once.
class CellWriter {
 public:
  using Escape = std::string (*)(absl::string_view);

  CellWriter(const Column& column, Escape escape, bool json)
      : column_(column), escape_(escape), missing_(json ? "null" : ""), json_(json) {
    if (column.type() == ColumnType::kList) items_ = column.Flatten(offsets_);
    if (column.type() != ColumnType::kCategory) return;
    for (const std::string& entry : column.dictionary()) categories_.push_back(escape(entry));
  }

  const Column& column() const { return column_; }

  void Append(size_t row, size_t element, std::string& out) const {
    if (column_.type() == ColumnType::kNumber || column_.type() == ColumnType::kVector) {
      const double value = column_.number(row, element);
      const bool writable = json_ ? std::isfinite(value) : !std::isnan(value);
      out += writable ? FormatNumber(value) : missing_;
    } else if (column_.type() == ColumnType::kList) {
      AppendList(row, out);
    } else if (column_.missing(row)) {
      out += missing_;
    } else {
      out += column_.type() == ColumnType::kCategory ? categories_[column_.code(row)]
                                                     : escape_(column_.text(row));
    }
  }

 private:
  // In CSV, a list is one cell that holds a CSV row.
  void AppendList(size_t row, std::string& out) const {
    std::string list;
    for (size_t item = offsets_[row]; item < offsets_[row + 1]; ++item) {
      if (item > offsets_[row]) list += json_ ? ", " : ",";
      if (items_.missing(item)) {
        list += missing_;
      } else {
        list += items_.type() == ColumnType::kNumber ? FormatNumber(items_.number(item))
                                                     : escape_(items_.text(item));
      }
    }
    out += json_ ? "[" + list + "]" : escape_(list);
  }

  const Column& column_;
  std::vector<uint64_t> offsets_;
  Column items_;
  Escape escape_;
  std::string missing_;
  bool json_;
  std::vector<std::string> categories_;
};

// The names of a vector's elements, or else their numbers from 1.
std::vector<std::string> ElementNames(const Column& column) {
  std::vector<std::string> names(column.element_names().begin(), column.element_names().end());
  while (names.size() < column.width()) names.push_back(absl::StrCat(names.size() + 1));
  return names;
}

class CsvWriter : public PredictionWriter {
 public:
  explicit CsvWriter(std::function<void(absl::string_view)> note) : note_(std::move(note)) {}

  std::string Add(const Prediction& prediction) override {
    const Table& table = prediction.table;
    std::string text = outputs_.empty() ? Begin(table) : "";
    std::vector<CellWriter> writers;
    std::vector<std::vector<int32_t>> elements;
    const Column absent = Column::Missing(ColumnType::kNumber, table.rows());
    for (Output& output : outputs_) {
      const Column* column = table.Find(output.name);
      writers.emplace_back(column != nullptr ? *column : absent, CsvCell, /*json=*/false);
      elements.push_back(FindElements(output, writers.back().column()));
    }
    for (size_t row = 0; row < table.rows(); ++row) {
      for (size_t index = 0; index < writers.size(); ++index) {
        for (const int32_t element : elements[index]) {
          if (element == kMissingCode) {
            text += '0';
          } else {
            writers[index].Append(row, element, text);
          }
          text += ',';
        }
      }
      text.back() = '\n';
    }
    return text;
  }

 private:
  struct Output {
    std::string name;
    std::vector<std::string> elements;  // Of a vector: those in the header.
    Dictionary seen;
  };

  std::string Begin(const Table& table) {
    std::string header;
    for (const auto& [name, column] : table.columns()) {
      Output& output = outputs_.emplace_back(Output{name});
      if (column.type() != ColumnType::kVector) {
        absl::StrAppend(&header, CsvCell(name), ",");
        continue;
      }
      output.elements = ElementNames(column);
      output.seen = Dictionary(output.elements);
      const std::string prefix = name == "probabilities" ? "p" : name;
      for (const std::string& element : output.elements) {
        absl::StrAppend(&header, CsvCell(absl::StrCat(prefix, "_", element)), ",");
      }
    }
    if (!header.empty()) header.back() = '\n';
    return header;
  }

  // For each of the output's columns in the header, its element in `column`.
  std::vector<int32_t> FindElements(Output& output, const Column& column) const {
    if (output.elements.empty()) return {0};
    const Dictionary names(ElementNames(column));
    for (const std::string& name : names.entries()) {
      if (output.seen.Find(name) != kMissingCode) continue;
      output.seen.Add(name);
      note_(absl::StrCat("the model has just learned the label ", Quoted(name),
                         ", which has no column in this output; --json shows every label"));
    }
    std::vector<int32_t> elements;
    for (const std::string& name : output.elements) elements.push_back(names.Find(name));
    return elements;
  }

  std::function<void(absl::string_view)> note_;
  std::vector<Output> outputs_;
};

class JsonWriter : public PredictionWriter {
 public:
  explicit JsonWriter(std::string key) : key_(std::move(key)) {}

  std::string Add(const Prediction& prediction) override {
    std::string text = state_ ? "" : "{" + JsonString(key_) + ": [";
    state_ = prediction.state;
    // Each value of a row, with all the punctuation that comes before it.
    struct Value {
      std::string lead;
      size_t writer;
      size_t element;
    };
    std::vector<Value> values;
    std::vector<CellWriter> writers;
    std::string lead = "\n  {";
    for (const auto& [name, column] : prediction.table.columns()) {
      absl::StrAppend(&lead, writers.empty() ? "" : ", ", JsonString(name), ": ");
      const bool vector = column.type() == ColumnType::kVector;
      const Strings names = vector ? column.element_names() : Strings();
      if (vector) lead += names.empty() ? "[" : "{";
      for (size_t element = 0; element < column.width(); ++element) {
        if (element > 0) lead += ", ";
        if (!names.empty()) lead += JsonString(names[element]) + ": ";
        values.push_back({std::exchange(lead, ""), writers.size(), element});
      }
      if (vector) lead += names.empty() ? "]" : "}";
      writers.emplace_back(column, JsonString, /*json=*/true);
    }
    lead += "}";
    for (size_t row = 0; row < prediction.table.rows(); ++row) {
      if (rows_++ > 0) text += ',';
      for (const Value& value : values) {
        text += value.lead;
        writers[value.writer].Append(row, value.element, text);
      }
      text += lead;
    }
    return text;
  }

  std::string Finish() override {
    return absl::StrCat("\n], \"model\": ", JsonString(state_->name),
                        state_->version > 0 ? absl::StrCat(", \"version\": ", state_->version)
                                            : absl::StrCat(", \"position\": ", state_->position),
                        ", \"rows\": ", rows_, "}\n");
  }

 private:
  std::string key_;
  std::optional<ModelState> state_;
  uint64_t rows_ = 0;
};

}  // namespace

std::string CsvCell(absl::string_view text) {
  std::string cell = (CouldBeFormula(text) ? "'" : "") + Printable(text, "\n\t");
  // Some spreadsheets split on semicolons and tabs too.
  if (cell.find_first_of(",;\"\n\t") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

std::unique_ptr<PredictionWriter> NewCsvWriter(std::function<void(absl::string_view)> note) {
  return std::make_unique<CsvWriter>(std::move(note));
}

std::unique_ptr<PredictionWriter> NewJsonWriter(const std::string& key) {
  return std::make_unique<JsonWriter>(key);
}

}  // namespace learnd::client
