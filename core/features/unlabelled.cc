#include "core/features/unlabelled.h"

#include "core/data/convert.h"
#include "core/features/column_choice.h"

namespace learnd {

absl::StatusOr<EncodedData> EncodedData::Fit(const Dataset& data, const Task& task,
                                             const Parameters& parameters, bool numbers_only,
                                             const FitContext& context,
                                             std::vector<std::string>& notes) {
  RETURN_IF_ERROR(context.CheckCancelled());
  ASSIGN_OR_RETURN(EncodingOptions options, EncodingOptions::Parse(parameters));
  options.centre = options.share_range = true;
  if (data.table.rows() == 0) return Invalid("the data has no rows");
  EncodedData encoded;
  ASSIGN_OR_RETURN(encoded.signature, ChooseColumns(data, task, notes));
  RETURN_IF_ERROR(options.RetypeOrdinals(encoded.signature));
  for (auto& [role, field] : encoded.signature.roles) field = {field.name, ColumnType::kCategory};
  Schema& inputs = encoded.signature.inputs;
  std::vector<std::string> others;
  std::erase_if(inputs, [&](const Field& input) {
    if (!numbers_only || input.type == ColumnType::kNumber || input.type == ColumnType::kVector ||
        options.ordinals.contains(input.name)) {
      return false;
    }
    others.push_back(input.name);
    return true;
  });
  if (inputs.empty()) return Invalid("this learner reads only numbers, and the data has none");
  if (!others.empty())
    notes.push_back(absl::StrCat("Left out, as they are not numbers: ", QuotedList(others), "."));
  ASSIGN_OR_RETURN(encoded.table, Bind(data.table, inputs));
  ASSIGN_OR_RETURN(encoded.encoder,
                   Encoder::Fit(encoded.table, inputs, options, {}, context, encoded.sparse_rows));
  if (encoded.encoder.shape().features() == 0) return Invalid("the columns are all empty");
  return encoded;
}

FeatureUnits::FeatureUnits(const Encoder& encoder, const Schema& inputs)
    : has_products(encoder.dense().has_products()) {
  const MatrixShape shape = encoder.shape();
  std::vector<size_t> columns;
  for (size_t j = 0; j < shape.features(); ++j) {
    columns.push_back(j < shape.dense ? j : j - shape.dense + shape.stride());
    const double factor =
        j < shape.dense ? encoder.dense().Factor(j) : encoder.sparse().Factor(j - shape.dense);
    units.push_back(1 / factor);
    origins.push_back(j < shape.dense ? encoder.dense().Offset(j) / factor : 0);
  }
  names = encoder.Names(inputs, columns);
}

absl::Status ForEachBlock(const Encoder& encoder, const Schema& inputs, const Table& rows,
                          PredictContext& context, BlockVisitor visit) {
  ASSIGN_OR_RETURN(const Table table, Bind(rows, inputs));
  const size_t step = BlockRows(encoder.shape().stride());
  BlockBuffer buffer;
  for (size_t begin = 0; begin < rows.rows(); begin += step) {
    const RowBlock block =
        encoder.Read(table, begin, std::min(begin + step, rows.rows()), buffer, context);
    if (const std::optional<size_t> row = visit(block, begin))
      return OversizedRowError(table, inputs, begin + *row);
  }
  return absl::OkStatus();
}

}  // namespace learnd
