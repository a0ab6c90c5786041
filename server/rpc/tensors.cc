#include "server/rpc/tensors.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "core/data/builders.h"
#include "core/data/status.h"
#include "core/evaluate/tasks.h"

namespace learnd {
namespace {

static_assert(std::endian::native == std::endian::little, "raw tensors are read in place");

using google::protobuf::RepeatedField;
using Input = inference::ModelInferRequest::InferInputTensor;
using Request = inference::ModelInferRequest;
using Response = inference::ModelInferResponse;

constexpr absl::string_view kWholeRowsName = "input";
constexpr absl::string_view kNumberType = "FP64";
constexpr absl::string_view kTextType = "BYTES";

bool HoldsText(ColumnType type) {
  return type == ColumnType::kCategory || type == ColumnType::kText || type == ColumnType::kBytes;
}

bool HoldsNumbers(ColumnType type) {
  return type == ColumnType::kNumber || type == ColumnType::kVector;
}

float HalfToFloat(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 0    ? std::ldexp(fraction, -24)
                     : exponent != 31 ? std::ldexp(1024 + fraction, exponent - 25)
                     : fraction == 0  ? INFINITY
                                      : NAN;
  return bits >> 15 != 0 ? -size : size;
}

template <class Cell, class T, class Convert>
std::vector<Cell> Each(std::span<const T> values, Convert convert) {
  std::vector<Cell> cells(values.size());
  std::ranges::transform(values, cells.begin(), convert);
  return cells;
}

// One input tensor. Its elements come out flat, as a column of numbers, text or bytes.
class TensorReader {
 public:
  TensorReader(const Request& request, int index)
      : tensor_(request.inputs(index)),
        raw_(request.raw_input_contents().empty() ? nullptr : &request.raw_input_contents(index)) {}

  // Whole numbers and booleans become text if that is `wanted`, which keeps every digit of an id.
  absl::StatusOr<Column> Elements(ColumnType wanted) const {
    const absl::string_view type = tensor_.datatype();
    const inference::InferTensorContents& typed = tensor_.contents();
    if (raw_ != nullptr && tensor_.has_contents())
      return Invalid("it has contents, though the request has raw_input_contents");
    if (type == "FP32") return InPlace(typed.fp32_contents());
    if (type == "FP64") return InPlace(typed.fp64_contents());
    if (type == "BYTES") return Texts(wanted);
    if (type == "INT8") return Whole<int8_t>(typed.int_contents(), wanted);
    if (type == "INT16") return Whole<int16_t>(typed.int_contents(), wanted);
    if (type == "INT32") return Whole<int32_t>(typed.int_contents(), wanted);
    if (type == "INT64") return Whole<int64_t>(typed.int64_contents(), wanted);
    if (type == "UINT8") return Whole<uint8_t>(typed.uint_contents(), wanted);
    if (type == "UINT16") return Whole<uint16_t>(typed.uint_contents(), wanted);
    if (type == "UINT32") return Whole<uint32_t>(typed.uint_contents(), wanted);
    if (type == "UINT64") return Whole<uint64_t>(typed.uint64_contents(), wanted);
    if (type == "BOOL") return Booleans(wanted);
    if (type == "FP16") return Halves();
    return Invalid("the datatype ", Quoted(type),
                   " is not BOOL, BYTES, FP16 to FP64, INT8 to INT64 or UINT8 to UINT64");
  }

  // The elements in a row, if there are `count` in all. The first dimension counts the rows.
  absl::StatusOr<size_t> Width(size_t count) const {
    const RepeatedField<int64_t>& shape = tensor_.shape();
    double width = 1;
    for (int i = 1; i < shape.size(); ++i) width *= std::max<double>(0, shape[i]);
    if (shape.empty() || shape[0] < 0 || !(width >= 1 && width <= kMaxVectorWidth)) {
      return Invalid("the shape ", ShapeText(),
                     " must be the number of rows, and then rows of 1 to ", kMaxVectorWidth,
                     " elements");
    }
    if (width * static_cast<double>(shape[0]) != static_cast<double>(count)) {
      return Invalid("it has ", count, " elements of type ", tensor_.datatype(),
                     ", which do not make the shape ", ShapeText());
    }
    return static_cast<size_t>(width);
  }

  std::string ShapeText() const { return "[" + absl::StrJoin(tensor_.shape(), ", ") + "]"; }

 private:
  // A string's characters are aligned for any of these types.
  template <class T>
  absl::StatusOr<std::span<const T>> Raw() const {
    if (raw_->size() % sizeof(T) != 0)
      return Invalid(raw_->size(), " bytes are no whole number of ", tensor_.datatype());
    return std::span(reinterpret_cast<const T*>(raw_->data()), raw_->size() / sizeof(T));
  }

  template <class T>
  static std::span<const T> Typed(const RepeatedField<T>& values) {
    return values.empty() ? std::span<const T>() : std::span(values.data(), values.size());
  }

  template <class T>
  absl::StatusOr<Column> InPlace(const RepeatedField<T>& typed) const {
    ASSIGN_OR_RETURN(const std::span<const T> values, raw_ != nullptr ? Raw<T>() : Typed(typed));
    return Column::Numbers(Buffer<T>(values, nullptr));
  }

  template <class T, class Wide>
  absl::StatusOr<Column> Whole(const RepeatedField<Wide>& typed, ColumnType wanted) const {
    const auto convert = [wanted](auto values) {
      if (HoldsText(wanted))
        return Column::Text(Each<std::string>(values, [](Wide n) { return absl::StrCat(n); }));
      return Column::Numbers(
          Buffer<double>(Each<double>(values, [](Wide n) { return static_cast<double>(n); })));
    };
    if (raw_ == nullptr) return convert(Typed(typed));
    ASSIGN_OR_RETURN(const std::span<const T> values, Raw<T>());
    if constexpr (std::is_same_v<T, uint8_t>) {
      return Column::Numbers(Buffer<T>(values, nullptr));
    } else {
      return convert(values);
    }
  }

  absl::StatusOr<Column> Booleans(ColumnType wanted) const {
    const auto convert = [wanted](auto values) {
      if (HoldsText(wanted))
        return Column::Text(Each<std::string>(values, [](bool b) { return b ? "true" : "false"; }));
      return Column::Numbers(Buffer<uint8_t>(Each<uint8_t>(values, [](bool b) { return b; })));
    };
    return raw_ != nullptr ? convert(*Raw<uint8_t>())
                           : convert(Typed(tensor_.contents().bool_contents()));
  }

  absl::StatusOr<Column> Halves() const {
    if (raw_ == nullptr) return Invalid("FP16 travels only in raw_input_contents");
    ASSIGN_OR_RETURN(const std::span<const uint16_t> values, Raw<uint16_t>());
    return Column::Numbers(Buffer<float>(Each<float>(values, HalfToFloat)));
  }

  absl::StatusOr<Column> Texts(ColumnType wanted) const {
    const auto& typed = tensor_.contents().bytes_contents();
    std::vector<std::string> cells(typed.begin(), typed.end());
    if (raw_ != nullptr) {
      ASSIGN_OR_RETURN(cells, SplitRawBytes(*raw_));
    }
    if (wanted == ColumnType::kBytes) return Column::Bytes(std::move(cells));
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!simdjson::validate_utf8(cells[i])) return Invalid("element ", i + 1, " is not UTF-8");
    }
    return Column::Text(std::move(cells));
  }

  const Input& tensor_;
  const std::string* raw_;
};

Column ToSparse(const Column& elements, size_t width) {
  SparseBuilder builder;
  for (size_t begin = 0; begin < elements.rows(); begin += width) {
    for (size_t i = 0; i < width; ++i) {
      const double value = elements.number(begin + i);
      if (value != 0) builder.Add(i, static_cast<float>(value));
    }
    builder.EndRow();
  }
  return std::move(builder).Finish();
}

// Turns the tensor's flat `elements` into its rows.
absl::Status Reshape(const TensorReader& tensor, const Field& field, Column& elements) {
  ASSIGN_OR_RETURN(const size_t width, tensor.Width(elements.rows()));
  const bool numbers = elements.type() == ColumnType::kNumber;
  if (numbers && field.type == ColumnType::kSparse) {
    elements = ToSparse(elements, width);
  } else if (numbers && field.type == ColumnType::kVector) {
    elements = Column::Vectors(elements.numbers(), width);
  } else if (width != 1) {
    return Invalid("the shape ", tensor.ShapeText(), " must be [rows] or [rows, 1], with a ",
                   TypeName(field.type), " in each row");
  }
  return absl::OkStatus();
}

// The values of each field, which stand side by side in each row of `all`.
template <class T>
std::vector<NumberBuffer> Separate(const Buffer<T>& all, size_t row_width, const Schema& fields) {
  if (fields.size() == 1) return {all};
  const size_t rows = all.size() / row_width;
  Buffer<T> by_field = all;
  if (rows > 1) {
    // So many rows stay in the cache from one field to the next.
    const size_t block = std::max<size_t>(8, 4096 / row_width);
    BufferWriter<T> moved(all.size());
    for (size_t begin = 0; begin < rows; begin += block) {
      for (size_t first = 0; const Field& field : fields) {
        T* out = moved.data() + first * rows + begin * field.width;
        for (size_t row = begin; row < std::min(begin + block, rows); ++row) {
          for (size_t i = 0; i < field.width; ++i) *out++ = all[row * row_width + first + i];
        }
        first += field.width;
      }
    }
    by_field = std::move(moved).Finish();
  }
  std::vector<NumberBuffer> parts;
  parts.reserve(fields.size());
  for (size_t first = 0; const Field& field : fields) {
    parts.emplace_back(by_field.Slice(first, first + rows * field.width));
    first += rows * field.width;
  }
  return parts;
}

absl::StatusOr<Table> ReadWholeRows(const TensorReader& tensor, const Schema& inputs) {
  if (inputs.size() == 1 && inputs[0].type == ColumnType::kSparse) {
    ASSIGN_OR_RETURN(Column column, tensor.Elements(ColumnType::kSparse));
    RETURN_IF_ERROR(Reshape(tensor, inputs[0], column));
    return Table({{inputs[0].name, std::move(column)}});
  }
  size_t needed = 0;
  for (const Field& field : inputs) {
    if (!HoldsNumbers(field.type)) {
      return Invalid("column ", Quoted(field.name), " is of type ", TypeName(field.type),
                     ", so send one tensor for each column, by name");
    }
    needed += field.width;
  }
  ASSIGN_OR_RETURN(const Column elements, tensor.Elements(ColumnType::kNumber));
  ASSIGN_OR_RETURN(const size_t width, tensor.Width(elements.rows()));
  if (elements.type() != ColumnType::kNumber) return Invalid("it must hold numbers, not BYTES");
  if (width != needed)
    return Invalid("the shape ", tensor.ShapeText(), " must be [rows, ", needed, "]");

  std::vector<NumberBuffer> parts =
      std::visit([&](const auto& all) { return Separate(all, width, inputs); }, elements.numbers());
  std::vector<NamedColumn> columns;
  columns.reserve(inputs.size());
  for (const Field& field : inputs) {
    NumberBuffer& values = parts[columns.size()];
    columns.emplace_back(field.name, field.type == ColumnType::kNumber
                                         ? Column::Numbers(std::move(values))
                                         : Column::Vectors(std::move(values), field.width));
  }
  return Table(std::move(columns));
}

absl::Status AboutInput(const Input& tensor, const absl::Status& status) {
  return status.ok() ? status : WithContext("input " + Quoted(tensor.name()), status);
}

// Calls `visit` with the name and cells of each output that has the form of a tensor, and whether
// these are labels rather than rows.
template <class Visit>
void ForEachOutput(const Table& table, Visit visit) {
  for (const auto& [name, column] : table.columns()) {
    if (!HoldsNumbers(column.type()) && !HoldsText(column.type())) continue;
    visit(name, column, false);
    if (column.type() == ColumnType::kVector && !column.element_names().empty()) {
      visit(name == kProbabilitiesColumn ? std::string("labels") : name + "_labels",
            Column::Text(column.element_names()), true);
    }
  }
}

void AddOutput(const std::string& name, const Column& column, bool raw, Response& response) {
  Response::InferOutputTensor& tensor = *response.add_outputs();
  const size_t rows = column.rows();
  tensor.set_name(name);
  tensor.add_shape(static_cast<int64_t>(rows));
  if (HoldsText(column.type())) {
    tensor.set_datatype(kTextType.data(), kTextType.size());
    std::string* bytes = raw ? response.add_raw_output_contents() : nullptr;
    for (size_t row = 0; row < rows; ++row) {
      const absl::string_view text = column.text(row);
      if (raw) {
        AppendRawBytes(text, *bytes);
      } else {
        tensor.mutable_contents()->add_bytes_contents(text.data(), text.size());
      }
    }
    return;
  }
  tensor.set_datatype(kNumberType.data(), kNumberType.size());
  if (column.type() == ColumnType::kVector) tensor.add_shape(static_cast<int64_t>(column.width()));
  const size_t count = rows * column.width();
  double* values = nullptr;
  if (raw) {
    std::string& bytes = *response.add_raw_output_contents();
    bytes.resize(count * sizeof(double));
    values = reinterpret_cast<double*>(bytes.data());
  } else if (count > 0) {
    tensor.mutable_contents()->mutable_fp64_contents()->Resize(static_cast<int>(count), 0);
    values = tensor.mutable_contents()->mutable_fp64_contents()->mutable_data();
  }
  if (count > 0) column.CopyNumbers(0, rows, values, column.width());
}

void Describe(const std::string& name, ColumnType type, const std::vector<int64_t>& shape,
              inference::ModelMetadataResponse::TensorMetadata& message) {
  message.set_name(name);
  message.set_datatype(std::string(HoldsText(type) ? kTextType : kNumberType));
  message.mutable_shape()->Add(shape.begin(), shape.end());
}

}  // namespace

absl::StatusOr<Table> DecodeTensors(const Request& request, const Schema& inputs) {
  const int count = request.inputs_size();
  if (!request.raw_input_contents().empty() && request.raw_input_contents_size() != count)
    return Invalid(count, " inputs have ", request.raw_input_contents_size(), " raw contents");
  if (count == 1 && request.inputs(0).name() == kWholeRowsName &&
      !(inputs.size() == 1 && inputs[0].name == kWholeRowsName)) {
    absl::StatusOr<Table> table = ReadWholeRows({request, 0}, inputs);
    RETURN_IF_ERROR(AboutInput(request.inputs(0), table.status()));
    return table;
  }

  // Built only for a request that is not in the model's order.
  absl::flat_hash_map<absl::string_view, const Field*> by_name;
  const auto find = [&](size_t index, const std::string& name) -> const Field* {
    if (index < inputs.size() && inputs[index].name == name) return &inputs[index];
    for (size_t i = by_name.size(); i < inputs.size(); ++i) by_name[inputs[i].name] = &inputs[i];
    const auto found = by_name.find(name);
    return found == by_name.end() ? nullptr : found->second;
  };
  std::vector<NamedColumn> columns;
  columns.reserve(std::min<size_t>(count, inputs.size()));
  std::vector<absl::string_view> unused;
  for (int i = 0; i < count; ++i) {
    const Input& tensor = request.inputs(i);
    const Field* field = find(i, tensor.name());
    if (field == nullptr) {
      unused.emplace_back(tensor.name());
      continue;
    }
    const TensorReader reader(request, i);
    absl::StatusOr<Column> column = reader.Elements(field->type);
    if (!column.ok()) return AboutInput(tensor, column.status());
    RETURN_IF_ERROR(AboutInput(tensor, Reshape(reader, *field, *column)));
    columns.emplace_back(field->name, *std::move(column));
  }
  if (columns.size() < inputs.size()) {
    // So that the error for the absent column can say what was sent instead.
    const size_t rows = columns.empty() ? 0 : columns[0].column.rows();
    const Column blank = Column::Missing(ColumnType::kNumber, rows);
    for (const absl::string_view name : unused) columns.emplace_back(std::string(name), blank);
  }
  // Names that are the model's own, in its order, cannot repeat.
  const auto same_length = [&](const NamedColumn& named) {
    return named.column.rows() == columns[0].column.rows();
  };
  if (by_name.empty() && std::ranges::all_of(columns, same_length))
    return Table(std::move(columns));
  return Table::Checked(std::move(columns));
}

absl::Status EncodeTensors(const Table& table, const Request& request, Response& response) {
  const bool raw = !request.raw_input_contents().empty();
  if (request.outputs().empty()) {
    ForEachOutput(table, [&](const std::string& name, const Column& column, bool) {
      AddOutput(name, column, raw, response);
    });
    return absl::OkStatus();
  }
  std::vector<NamedColumn> outputs;
  ForEachOutput(table, [&](const std::string& name, const Column& column, bool) {
    outputs.emplace_back(name, column);
  });
  for (const auto& wanted : request.outputs()) {
    const auto is_wanted = [&](const auto& tensor) { return tensor.name() == wanted.name(); };
    if (std::ranges::any_of(response.outputs(), is_wanted))
      return Invalid("the output ", Quoted(wanted.name()), " is asked for twice");
    const auto found = std::ranges::find(outputs, wanted.name(), &NamedColumn::name);
    if (found == outputs.end()) {
      std::vector<absl::string_view> names;
      names.reserve(outputs.size());
      for (const NamedColumn& output : outputs) names.emplace_back(output.name);
      return Invalid("it has no output ", Quoted(wanted.name()), ", only ", QuotedList(names));
    }
    AddOutput(found->name, found->column, raw, response);
  }
  return absl::OkStatus();
}

void DescribeTensors(const Schema& inputs, const Table& outputs, bool growing,
                     inference::ModelMetadataResponse& response) {
  for (const Field& field : inputs) {
    std::vector<int64_t> shape = {-1};
    if (field.type == ColumnType::kVector) shape.push_back(static_cast<int64_t>(field.width));
    if (field.type == ColumnType::kSparse) shape.push_back(-1);
    Describe(field.name, field.type, shape, *response.add_inputs());
  }
  ForEachOutput(outputs, [&](const std::string& name, const Column& column, bool labels) {
    const auto length = [growing](size_t now) { return growing ? -1 : static_cast<int64_t>(now); };
    std::vector<int64_t> shape = {labels ? length(column.rows()) : -1};
    if (column.type() == ColumnType::kVector) shape.push_back(length(column.width()));
    Describe(name, column.type(), shape, *response.add_outputs());
  });
}

void AppendRawBytes(absl::string_view element, std::string& raw) {
  const auto size = static_cast<uint32_t>(element.size());
  raw.append(reinterpret_cast<const char*>(&size), sizeof(size));
  raw.append(element.data(), element.size());
}

absl::StatusOr<std::vector<std::string>> SplitRawBytes(absl::string_view raw) {
  std::vector<std::string> elements;
  while (!raw.empty()) {
    uint32_t size = 0;
    raw.copy(reinterpret_cast<char*>(&size), sizeof(size));
    if (raw.size() < sizeof(size) + size) {
      return Invalid("element ", elements.size() + 1,
                     " is cut short; each needs its length before it, in four bytes");
    }
    elements.emplace_back(raw.substr(sizeof(size), size));
    raw.remove_prefix(sizeof(size) + size);
  }
  return elements;
}

}  // namespace learnd
