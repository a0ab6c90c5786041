#include "core/features/dense_features.h"

#include <array>

namespace learnd {
namespace {

bool HoldsBytes(const Column& column) {
  return std::holds_alternative<Buffer<uint8_t>>(column.Slice(0, 0).numbers());
}

// The first value of one element of a column that is not missing, or else 0.
double FirstValue(const Column& column, size_t element) {
  for (size_t row = 0; row < column.rows(); ++row) {
    const double value = column.number(row, element);
    if (!std::isnan(value)) return value;
  }
  return 0;
}

// The spreads of values from which `read` takes `pivots`.
absl::StatusOr<std::vector<Spread>> MeasureAround(std::span<const double> pivots, size_t rows,
                                                  RowReader read, std::span<const double> weights,
                                                  const FitContext& context) {
  ASSIGN_OR_RETURN(std::vector<Spread> spreads,
                   MeasureSpreads(rows, PadRow(pivots.size() + 1), read, weights, context));
  spreads.resize(pivots.size());
  for (size_t j = 0; j < pivots.size(); ++j) {
    spreads[j].mean += pivots[j];
    spreads[j].min += pivots[j];
    spreads[j].max += pivots[j];
  }
  return spreads;
}

// If most of many features that vary span about the whole of their common range, they are
// measurements of one kind, and this is their typical deviation.
std::optional<double> SharedDeviation(std::span<const Spread> spreads) {
  constexpr size_t kFewest = 8;
  const double min = std::ranges::min(spreads, {}, &Spread::min).min;
  const double max = std::ranges::max(spreads, {}, &Spread::max).max;
  size_t varying = 0;
  size_t spanning = 0;
  double variance = 0;
  for (const Spread& spread : spreads) {
    varying += spread.max > spread.min ? 1 : 0;
    spanning += spread.max - spread.min > 0.9 * (max - min) ? 1 : 0;
    variance += spread.deviation * spread.deviation;
  }
  if (spanning < kFewest || 2 * spanning <= varying) return std::nullopt;
  return std::sqrt(variance / static_cast<double>(varying));
}

std::optional<size_t> FindOversized(std::span<const Spread> spreads) {
  for (size_t j = 0; j < spreads.size(); ++j) {
    if (!(spreads[j].min >= -kMaxMagnitude && spreads[j].max <= kMaxMagnitude)) return j;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<DenseFeatures> DenseFeatures::Fit(const Table& table, const Schema& schema,
                                                 const EncodingOptions& options,
                                                 std::span<const double> weights,
                                                 const FitContext& context) {
  DenseFeatures features;
  features.intercept_ = options.intercept;
  features.degree_ = options.degree;
  for (size_t i = 0; i < schema.size(); ++i) {
    const auto ordinal = options.ordinals.find(schema[i].name);
    if (ordinal != options.ordinals.end()) {
      features.scalars_.emplace_back(i, Levels(ordinal->second));
    } else if (schema[i].type == ColumnType::kNumber) {
      features.scalars_.emplace_back(i, Levels());
    } else if (schema[i].type == ColumnType::kVector) {
      const Strings& names = table.column(i).element_names();
      features.vectors_.emplace_back(i, schema[i].width, std::vector(names.begin(), names.end()));
    }
  }
  RETURN_IF_ERROR(features.CheckOrdinals(table, schema));
  ASSIGN_OR_RETURN(features.polynomial_, Polynomial::Of(features.CountInputs(), options.degree));
  if (features.width() == 0) return features;
  RETURN_IF_ERROR(features.FitInputScaler(table, schema, options, weights, context));
  if (features.polynomial_.has_products()) {
    RETURN_IF_ERROR(features.FitTermScaler(table, schema, options, weights, context));
  }
  return features;
}

absl::Status DenseFeatures::CheckOrdinals(const Table& table, const Schema& schema) const {
  std::vector<int32_t> ranks;
  for (const auto& [column, levels] : scalars_) {
    if (levels.size() == 0) continue;
    levels.Find(table.column(column), 0, table.rows(), ranks);
    const size_t row = std::ranges::find(ranks, Levels::kUnseen) - ranks.begin();
    if (row == ranks.size()) continue;
    return Invalid("column ", Quoted(schema[column].name), " has ",
                   Quoted(table.column(column).text(row)),
                   ", which parameter \"ordinal\" does not list among its levels");
  }
  return absl::OkStatus();
}

absl::Status DenseFeatures::FitInputScaler(const Table& table, const Schema& schema,
                                           const EncodingOptions& options,
                                           std::span<const double> weights,
                                           const FitContext& context) {
  const size_t inputs = polynomial_.inputs();
  input_scaler_ = Scaler::Identity(inputs);
  double* pivot = input_scaler_.shift.data();
  for (const auto& [column, levels] : scalars_) {
    *pivot++ = levels.size() == 0 ? FirstValue(table.column(column), 0) : 0;
  }
  for (const Vector& vector : vectors_) {
    for (size_t e = 0; e < vector.width; ++e) *pivot++ = FirstValue(table.column(vector.column), e);
  }
  const auto read = [&](size_t begin, size_t end, double* out) {
    ReadInputs(table, begin, end, out, PadRow(inputs + 1));
  };
  ASSIGN_OR_RETURN(const std::vector<Spread> spreads,
                   MeasureAround(input_scaler_.shift, table.rows(), read, weights, context));
  if (const std::optional<size_t> input = FindOversized(spreads)) {
    return Invalid("column ", Quoted(Names(schema)[*input]), " has a value that is infinite or ",
                   "beyond 1e100; correct it, or leave the cell empty");
  }

  if (polynomial_.has_products()) {
    for (size_t j = 0; j < inputs; ++j) {
      input_scaler_.Fit(j, spreads[j], options.scale, options.centre_factors);
    }
    return absl::OkStatus();
  }
  const std::optional<double> shared = options.share_range && options.scale == Scale::kAuto
                                           ? SharedDeviation(spreads)
                                           : std::nullopt;
  for (size_t j = 0; j < inputs; ++j) {
    Spread spread = spreads[j];
    spread.deviation = shared.value_or(spread.deviation);
    input_scaler_.Fit(j, spread, options.scale, options.centre);
  }
  size_t first = scalars_.size();
  for (const Vector& vector : vectors_) {
    // Scaling each pixel alone would magnify the noise of those that are nearly always blank.
    if (options.scale == Scale::kAuto && HoldsBytes(table.column(vector.column))) {
      const std::span elements = std::span(spreads).subspan(first, vector.width);
      const double min = std::ranges::min(elements, {}, &Spread::min).min;
      const double max = std::ranges::max(elements, {}, &Spread::max).max;
      for (size_t j = first; j < first + vector.width; ++j) {
        input_scaler_.Fit(j, {spreads[j].mean, 0, min, max}, Scale::kRange, options.centre);
      }
    }
    first += vector.width;
  }
  return absl::OkStatus();
}

absl::Status DenseFeatures::FitTermScaler(const Table& table, const Schema& schema,
                                          const EncodingOptions& options,
                                          std::span<const double> weights,
                                          const FitContext& context) {
  term_scaler_ = Scaler::Identity(width());
  std::vector<double> first_row(stride());
  Read(table, 0, 1, first_row.data());
  std::copy_n(first_row.begin(), width(), term_scaler_.shift.begin());
  const auto read = [&](size_t begin, size_t end, double* out) { Read(table, begin, end, out); };
  ASSIGN_OR_RETURN(const std::vector<Spread> spreads,
                   MeasureAround(term_scaler_.shift, table.rows(), read, weights, context));
  if (const std::optional<size_t> term = FindOversized(spreads)) {
    return Invalid("the term ", Quoted(Names(schema)[*term]),
                   " reaches beyond 1e100; lower degree, or leave scale at auto");
  }
  for (size_t j = 0; j < width(); ++j) {
    term_scaler_.Fit(j, spreads[j], options.scale, options.centre);
  }
  return absl::OkStatus();
}

size_t DenseFeatures::CountInputs() const {
  size_t inputs = scalars_.size();
  for (const Vector& vector : vectors_) inputs += vector.width;
  return inputs;
}

bool DenseFeatures::Reads(size_t column) const {
  return std::ranges::binary_search(scalars_, column, {}, &Scalar::column) ||
         std::ranges::binary_search(vectors_, column, {}, &Vector::column);
}

template <class T>
bool DenseFeatures::ReadGroup(const Table& table, size_t first, size_t begin, size_t end,
                              double* out, size_t stride) const {
  std::array<const T*, kernels::kColumnGroup> columns;
  if (first + columns.size() > scalars_.size()) return false;
  for (size_t j = 0; j < columns.size(); ++j) {
    const auto& [column, levels] = scalars_[first + j];
    columns[j] = levels.size() == 0 ? table.column(column).InPlace<T>(begin) : nullptr;
    if (columns[j] == nullptr) return false;
  }
  kernels::ScaleColumns(columns.data(), end - begin, input_scaler_.From(first), out + first,
                        stride);
  return true;
}

size_t DenseFeatures::ReadScalar(const Table& table, const Scalar& scalar, size_t begin, size_t end,
                                 double* out, size_t stride) {
  if (scalar.levels.size() == 0) {
    table.column(scalar.column).CopyNumbers(begin, end, out, stride);
    return 0;
  }
  std::vector<int32_t> ranks;
  scalar.levels.Find(table.column(scalar.column), begin, end, ranks);
  for (size_t r = 0; r < ranks.size(); ++r) {
    out[r * stride] = ranks[r] < 0 ? std::numeric_limits<double>::quiet_NaN() : ranks[r];
  }
  return std::ranges::count(ranks, Levels::kUnseen);
}

size_t DenseFeatures::ReadInputs(const Table& table, size_t begin, size_t end, double* out,
                                 size_t stride) const {
  const size_t rows = end - begin;
  for (size_t r = 1; r <= rows; ++r) std::fill_n(out + r * stride - kRowPadding, kRowPadding, 0);
  size_t unseen = 0;
  size_t first = 0;
  while (first < scalars_.size()) {
    // The last group overlaps the one before it rather than being short.
    const size_t count = std::min(kernels::kColumnGroup, scalars_.size() - first);
    const size_t group = first + count - std::min(kernels::kColumnGroup, first + count);
    if (!ReadGroup<double>(table, group, begin, end, out, stride) &&
        !ReadGroup<float>(table, group, begin, end, out, stride)) {
      for (size_t j = first; j < first + count; ++j) {
        unseen += ReadScalar(table, scalars_[j], begin, end, out + j, stride);
      }
      kernels::ScaleRows(out + first, stride, rows, count, input_scaler_.From(first), out + first,
                         stride);
    }
    first += count;
  }
  for (const Vector& vector : vectors_) {
    const auto scale = [&](const auto& values) {
      kernels::ScaleRows(values.data(), vector.width, rows, vector.width, input_scaler_.From(first),
                         out + first, stride);
    };
    std::visit(scale, table.column(vector.column).Slice(begin, end).numbers());
    first += vector.width;
  }
  return unseen;
}

size_t DenseFeatures::Read(const Table& table, size_t begin, size_t end, double* out) const {
  const size_t rows = end - begin;
  const size_t step = stride();
  const size_t constant = width();
  const size_t unseen = ReadInputs(table, begin, end, out, step);
  if (polynomial_.has_products()) {
    for (size_t r = 0; r < rows; ++r) polynomial_.Expand(out + r * step);
    kernels::ScaleRows(out, step, rows, constant, term_scaler_.From(0), out, step);
  }
  for (size_t r = 0; intercept_ && r < rows; ++r) out[r * step + constant] = 1;
  return unseen;
}

std::vector<std::string> DenseFeatures::Names(const Schema& schema) const {
  std::vector<std::string> names;
  for (const Scalar& scalar : scalars_) names.push_back(schema[scalar.column].name);
  for (const auto& [column, elements, element_names] : vectors_) {
    for (size_t e = 0; e < elements; ++e) {
      const std::string element = element_names.empty() ? std::to_string(e) : element_names[e];
      names.push_back(absl::StrCat(schema[column].name, "[", element, "]"));
    }
  }
  return polynomial_.Names(std::move(names));
}

std::vector<std::vector<Polynomial::Multiple>> DenseFeatures::InInputUnits() const {
  auto sums = polynomial_.MultiplyOut(input_scaler_.shift, input_scaler_.scale);
  for (size_t j = 0; j < term_scaler_.shift.size(); ++j) {
    sums[j].emplace_back(width(), -term_scaler_.shift[j]);
    for (Polynomial::Multiple& multiple : sums[j]) multiple.factor *= term_scaler_.scale[j];
  }
  return sums;
}

double DenseFeatures::Offset(size_t feature) const {
  if (polynomial_.has_products()) return 0;
  return input_scaler_.shift[feature] * input_scaler_.scale[feature];
}

std::optional<Matrix::Bytes> DenseFeatures::bytes(const Table& table) const {
  if (vectors_.size() != 1 || vectors_[0].width != width()) return std::nullopt;
  const Column& column = table.column(vectors_[0].column);
  if (!HoldsBytes(column)) return std::nullopt;
  return Matrix::Bytes{std::get<Buffer<uint8_t>>(column.numbers()), input_scaler_.shift,
                       input_scaler_.scale};
}

size_t DenseFeatures::MemoryBytes() const {
  size_t bytes = 4 * sizeof(double) * (polynomial_.inputs() + term_scaler_.shift.size());
  for (const Scalar& scalar : scalars_) bytes += sizeof(scalar) + scalar.levels.MemoryBytes();
  for (const Vector& vector : vectors_) bytes += vector.element_names.size() * sizeof(std::string);
  return bytes;
}

void DenseFeatures::Save(StateWriter state) const {
  state.Scalar<uint8_t>("intercept", intercept_);
  state.Scalar("degree", degree_);
  std::vector<uint32_t> ordinals;
  for (const auto& [column, levels] : scalars_) {
    if (levels.size() == 0) continue;
    ordinals.push_back(column);
    state.Texts(absl::StrCat("levels", column), levels.names());
  }
  state.Array("ordinals", ordinals);
  for (const Vector& vector : vectors_) {
    state.Texts(absl::StrCat("elements", vector.column), vector.element_names);
  }
  input_scaler_.Save(state.Child("inputs"));
  term_scaler_.Save(state.Child("terms"));
}

absl::StatusOr<DenseFeatures> DenseFeatures::Load(const StateReader& state, const Schema& schema) {
  DenseFeatures features;
  ASSIGN_OR_RETURN(features.intercept_, state.Scalar<uint8_t>("intercept"));
  ASSIGN_OR_RETURN(features.degree_, state.Scalar<uint32_t>("degree"));
  if (features.degree_ > kMaxDegree) return state.Damaged("its degree is too high");
  ASSIGN_OR_RETURN(const auto ordinals, state.Array<uint32_t>("ordinals"));
  for (size_t i = 0; i < schema.size(); ++i) {
    if (schema[i].type == ColumnType::kNumber) {
      features.scalars_.emplace_back(i, Levels());
    } else if (schema[i].type == ColumnType::kCategory && std::ranges::contains(ordinals, i)) {
      ASSIGN_OR_RETURN(Levels levels, Levels::Load(state, absl::StrCat("levels", i)));
      if (levels.size() == 0) return state.Damaged("an ordinal column has no levels");
      features.scalars_.emplace_back(i, std::move(levels));
    } else if (schema[i].type == ColumnType::kVector) {
      ASSIGN_OR_RETURN(auto names, state.Texts(absl::StrCat("elements", i)));
      if (!names.empty() && names.size() != schema[i].width) {
        return state.Damaged("a vector's names do not match its width");
      }
      features.vectors_.emplace_back(i, schema[i].width, std::move(names));
    }
  }
  const size_t inputs = features.CountInputs();
  ASSIGN_OR_RETURN(features.input_scaler_, Scaler::Load(state.Child("inputs"), inputs));
  absl::StatusOr<Polynomial> polynomial = Polynomial::Of(inputs, features.degree_);
  if (!polynomial.ok()) return state.Damaged("it has too many terms");
  features.polynomial_ = *std::move(polynomial);
  const size_t terms = features.polynomial_.has_products() ? features.width() : 0;
  ASSIGN_OR_RETURN(features.term_scaler_, Scaler::Load(state.Child("terms"), terms));
  return features;
}

}  // namespace learnd
