#include "core/learners/trees/features.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "core/features/column_choice.h"

namespace learnd::trees {
namespace {

using Kind = Feature::Kind;

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

bool HasEntries(ColumnType type) {
  return type == ColumnType::kText || type == ColumnType::kSparse;
}

// `items` from the largest count down, and otherwise in the order given.
void SortByCount(std::vector<uint32_t>& items, const std::vector<size_t>& counts) {
  std::ranges::stable_sort(items, std::greater(), [&](uint32_t item) { return counts[item]; });
}

Levels CommonestFirst(const Column& column) {
  std::vector<size_t> counts(column.dictionary().size());
  std::vector<uint32_t> codes;
  for (size_t row = 0; row < column.rows(); ++row) {
    const int32_t code = column.code(row);
    if (code != kMissingCode && counts[code]++ == 0) codes.push_back(code);
  }
  SortByCount(codes, counts);
  std::vector<std::string> names;
  for (const uint32_t code : codes) names.push_back(column.dictionary()[code]);
  return Levels(names);
}

template <class T>
bool CopyInPlace(const Column& column, size_t element, size_t begin, size_t count, double* out) {
  const T* values = column.InPlace<T>(begin);
  if (values == nullptr) return false;
  if (const size_t width = column.width(); width > 1) {
    for (size_t i = 0; i < count; ++i) out[i] = values[i * width + element];
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = values[i];
  }
  return true;
}

}  // namespace

std::vector<ParameterSpec> FeatureOptions::Declare() {
  return {{.name = "max_sparse_features",
           .type = ParameterSpec::Type::kInteger,
           .default_value = "1000",
           .help = "How many of the commonest words of a text column, or indices of a sparse one, "
                   "to use.",
           .min = 1,
           .max = 100'000},
          DegreeParameter(),
          ScaleParameter("Changes nothing, because trees do not depend on a number's scale.")};
}

FeatureOptions FeatureOptions::Of(const Parameters& parameters) {
  return {static_cast<uint32_t>(parameters.Integer("degree")),
          static_cast<size_t>(parameters.Integer("max_sparse_features"))};
}

size_t FeatureOptions::CountFeatures(const Dataset& data, const Task& task) const {
  // A word is kept only if it recurs, and most do not.
  constexpr size_t kTextBytesPerFeature = 64;
  size_t numbers = 0;
  size_t others = 0;
  std::vector<std::string> notes;
  const Schema inputs = ChooseColumns(data, task, notes).value_or(Signature()).inputs;
  for (const Field& input : inputs) {
    if (!HasEntries(input.type)) {
      (input.type == ColumnType::kCategory ? others : numbers) += input.width;
      continue;
    }
    const Column& column = *data.table.Find(input.name);
    size_t bytes = kTextBytesPerFeature * most_entries;
    if (column.type() == ColumnType::kText || column.type() == ColumnType::kCategory) {
      const size_t most = std::exchange(bytes, 0);
      for (size_t row = 0; row < column.rows() && bytes < most; ++row)
        bytes += column.text(row).size();
    }
    others += std::min(most_entries, 1 + bytes / kTextBytesPerFeature);
  }
  return others + std::max(numbers, Polynomial::Of(numbers, degree).value_or(Polynomial()).size());
}

Features::Features(std::vector<Feature> features, std::vector<Levels> levels)
    : features_(std::move(features)), levels_(std::move(levels)) {}

absl::StatusOr<Features> Features::Fit(const Table& table, const Schema& inputs,
                                       FeatureOptions options, const FitContext& context,
                                       std::vector<std::string>& notes) {
  Features fitted({}, std::vector<Levels>(inputs.size()));
  for (uint32_t input = 0; input < inputs.size(); ++input) {
    const Field& field = inputs[input];
    if (field.type == ColumnType::kBytes || field.type == ColumnType::kList) {
      return Invalid("column ", Quoted(field.name), " is of type ", TypeName(field.type),
                     ", which trees cannot test; leave it out with --ignore");
    }
    if (HasEntries(field.type)) {
      RETURN_IF_ERROR(
          fitted.AddEntries(table, inputs, input, options.most_entries, context, notes));
    } else if (field.type == ColumnType::kCategory) {
      RETURN_IF_ERROR(context.CheckCancelled());
      fitted.levels_[input] = CommonestFirst(table.column(input));
      fitted.features_.push_back({.kind = Kind::kCategory, .input = input});
    } else {
      for (uint32_t element = 0; element < field.width; ++element) {
        fitted.features_.push_back({.input = input, .element = element});
      }
    }
  }
  RETURN_IF_ERROR(fitted.SetDegree(options.degree));
  for (uint32_t term = fitted.polynomial_.inputs(); term < fitted.polynomial_.size(); ++term) {
    fitted.features_.push_back({.kind = Kind::kProduct, .element = term});
  }
  return fitted;
}

absl::Status Features::AddEntries(const Table& table, const Schema& inputs, uint32_t input,
                                  size_t most, const FitContext& context,
                                  std::vector<std::string>& notes) {
  EntrySource& source = entries_[input];
  SparseRows rows;
  ASSIGN_OR_RETURN(source.reader, SparseFeatures::Fit(table, inputs, std::array{size_t{input}},
                                                      Scale::kNone, context, rows));
  std::vector<size_t> counts(source.reader.width());
  for (const uint32_t index : rows.indices) ++counts[index];
  std::vector<uint32_t> kept(counts.size());
  std::iota(kept.begin(), kept.end(), 0);
  SortByCount(kept, counts);
  // What one row alone has can only be memorised, and most words are such.
  constexpr size_t kAlwaysKept = 100;
  while (kept.size() > kAlwaysKept && counts[kept.back()] < 2) kept.pop_back();
  if (kept.size() > most) {
    notes.push_back(absl::StrCat("Used the commonest ", most, " of the ", kept.size(),
                                 " words or indices of ", Quoted(inputs[input].name),
                                 "; max_sparse_features sets that."));
    kept.resize(most);
  }
  source.features.assign(counts.size(), -1);
  for (const uint32_t index : kept) {
    source.features[index] = static_cast<int32_t>(features_.size());
    features_.push_back({.kind = Kind::kEntry, .input = input, .element = index});
  }
  return absl::OkStatus();
}

absl::Status Features::SetDegree(uint32_t degree) {
  degree_ = degree;
  const size_t numbers = std::ranges::count(features_, Kind::kNumber, &Feature::kind);
  ASSIGN_OR_RETURN(polynomial_, Polynomial::Of(numbers, degree));
  return absl::OkStatus();
}

void Features::Save(StateWriter state, const Schema& inputs) const {
  std::vector<uint32_t> fields;
  for (const auto& [kind, had_missing, input, element] : features_) {
    fields.insert(fields.end(), {static_cast<uint32_t>(kind), had_missing, input, element});
  }
  state.Array("features", fields);
  state.Scalar("degree", degree_);
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].type != ColumnType::kCategory) continue;
    state.Texts(absl::StrCat("levels", input), levels_[input].names());
  }
  for (const auto& [input, source] : entries_) source.reader.Save(state.Child("entries"));
}

absl::StatusOr<Features> Features::Load(const StateReader& state, const Schema& inputs) {
  Features loaded({}, std::vector<Levels>(inputs.size()));
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].type == ColumnType::kCategory) {
      ASSIGN_OR_RETURN(loaded.levels_[input], Levels::Load(state, absl::StrCat("levels", input)));
      if (std::ranges::contains(loaded.levels_[input].names(), "")) {
        return state.Damaged("a category has no name");
      }
    } else if (HasEntries(inputs[input].type)) {
      EntrySource& source = loaded.entries_[input];
      ASSIGN_OR_RETURN(source.reader,
                       SparseFeatures::Load(state.Child("entries"), inputs, {&input, 1}));
      source.features.assign(source.reader.width(), -1);
    }
  }
  ASSIGN_OR_RETURN(const auto fields, state.Array<uint32_t>("features"));
  for (size_t i = 0; i + 4 <= fields.size(); i += 4) {
    loaded.features_.push_back(
        {static_cast<Kind>(fields[i]), fields[i + 1] != 0, fields[i + 2], fields[i + 3]});
  }
  ASSIGN_OR_RETURN(const uint32_t degree, state.Scalar<uint32_t>("degree"));
  if (degree < 1 || degree > kMaxDegree || !loaded.SetDegree(degree).ok()) {
    return state.Damaged("its degree is impossible");
  }
  for (size_t index = 0; index < loaded.size(); ++index) {
    const Feature& feature = loaded[index];
    if (!loaded.IsSound(feature, inputs))
      return state.Damaged("a feature does not suit its column");
    if (feature.kind != Kind::kEntry) continue;
    loaded.entries_.at(feature.input).features[feature.element] = static_cast<int32_t>(index);
  }
  return loaded;
}

bool Features::IsSound(const Feature& feature, const Schema& inputs) const {
  if (feature.input >= inputs.size() || feature.kind > Kind::kFloatCode) return false;
  const Field& field = inputs[feature.input];
  switch (feature.kind) {
    case Kind::kProduct:
      return has_products() && feature.element < polynomial_.size();
    case Kind::kEntry:
      return HasEntries(field.type) && feature.element < entries_.at(feature.input).features.size();
    case Kind::kCategory:
      return field.type == ColumnType::kCategory;
    default:
      return (field.type == ColumnType::kNumber || field.type == ColumnType::kVector) &&
             feature.element < field.width;
  }
}

size_t Features::MemoryBytes() const {
  size_t bytes = features_.size() * sizeof(Feature);
  for (const Levels& levels : levels_) bytes += sizeof(levels) + levels.MemoryBytes();
  for (const auto& [input, source] : entries_) {
    bytes += source.reader.MemoryBytes() + source.features.size() * sizeof(int32_t);
  }
  return bytes;
}

std::vector<std::string> Features::Names(const Schema& inputs) const {
  std::vector<std::string> names;
  std::vector<std::string> numbers;
  for (const Feature& feature : features_) {
    const Field& field = inputs[feature.input];
    if (feature.kind == Kind::kEntry) {
      names.push_back(entries_.at(feature.input).reader.Name(inputs, feature.element));
    } else if (field.type == ColumnType::kVector) {
      names.push_back(absl::StrCat(field.name, "[", feature.element, "]"));
    } else {
      names.push_back(field.name);
    }
    if (feature.kind == Kind::kNumber) numbers.push_back(names.back());
  }
  const std::vector<std::string> terms = polynomial_.Names(std::move(numbers));
  for (size_t index = 0; index < size(); ++index) {
    if (features_[index].kind == Kind::kProduct) names[index] = terms[features_[index].element];
  }
  return names;
}

Features::Terms Features::ListTerms(const Schema& inputs) const {
  const std::vector<std::string> names = Names(inputs);
  Terms terms;
  absl::flat_hash_map<std::pair<int64_t, uint32_t>, uint32_t> by_source;
  absl::flat_hash_set<std::string> taken;
  for (size_t index = 0; index < size(); ++index) {
    const Feature& feature = features_[index];
    const Field& field = inputs[feature.input];
    const bool word = feature.kind == Kind::kEntry && field.type == ColumnType::kText;
    const int64_t input = feature.kind == Kind::kProduct ? -1 : int64_t{feature.input};
    const auto [term, added] =
        by_source.try_emplace({input, word ? 0 : feature.element}, terms.names.size());
    terms.of_feature.push_back(term->second);
    if (!added) continue;
    std::string& name = terms.names.emplace_back(word ? field.name : names[index]);
    if (!taken.insert(name).second) absl::StrAppend(&name, " (", terms.names.size(), ")");
  }
  return terms;
}

FeatureValues::FeatureValues(const Features& features, const Table& table, size_t begin, size_t end)
    : features_(features), table_(table), first_(begin), rows_(end - begin) {
  for (size_t input = 0; input < features.levels_.size(); ++input) {
    const Column& column = table.column(input);
    if (column.type() != ColumnType::kCategory) continue;
    levels_.resize(features.levels_.size());
    features.levels_[input].Find(column, begin, end, levels_[input]);
    unseen_ += std::ranges::count(levels_[input], Levels::kUnseen);
  }
  if (!features.entries_.empty()) FindEntries();
  if (features.has_products()) FindProducts();
}

void FeatureValues::FindEntries() {
  std::vector<SparseRows> parts;
  for (const auto& [input, source] : features_.entries_) {
    source.reader.Read(table_, first_, first_ + rows_, parts.emplace_back());
  }
  const auto for_each_entry = [&](const auto& visit) {
    const SparseRows* part = parts.data();
    for (const auto& [input, source] : features_.entries_) {
      for (uint32_t row = 0; row < rows_; ++row) {
        for (size_t e = part->offsets[row]; e < part->offsets[row + 1]; ++e) {
          const int32_t feature = source.features[part->indices[e]];
          if (feature >= 0) visit(feature, Entry{row, part->values[e]});
        }
      }
      ++part;
    }
  };
  // Counted two places on, so that filling leaves each start in its own place.
  entry_starts_.assign(features_.size() + 2, 0);
  for_each_entry([&](size_t feature, Entry /*entry*/) { ++entry_starts_[feature + 2]; });
  std::partial_sum(entry_starts_.begin(), entry_starts_.end(), entry_starts_.begin());
  entries_.resize(entry_starts_.back());
  for_each_entry(
      [&](size_t feature, Entry entry) { entries_[entry_starts_[feature + 1]++] = entry; });
}

void FeatureValues::FindProducts() {
  const Polynomial& polynomial = features_.polynomial_;
  products_.resize(rows_ * polynomial.size());
  for (size_t row = 0; row < rows_; ++row) {
    double* next = &products_[row * polynomial.size()];
    for (const Feature& feature : features_.features_) {
      if (feature.kind == Kind::kNumber) ReadNumbers(feature, row, row + 1, next++);
    }
    polynomial.Expand(&products_[row * polynomial.size()]);
  }
}

void FeatureValues::ReadNumbers(const Feature& feature, size_t begin, size_t end,
                                double* out) const {
  const Column& column = table_.column(feature.input);
  const size_t first = first_ + begin;
  const size_t count = end - begin;
  if (CopyInPlace<float>(column, feature.element, first, count, out) ||
      CopyInPlace<double>(column, feature.element, first, count, out) ||
      CopyInPlace<uint8_t>(column, feature.element, first, count, out)) {
    return;
  }
  for (size_t i = 0; i < count; ++i) out[i] = column.number(first + i, feature.element);
}

void FeatureValues::Read(size_t index, size_t begin, size_t end, double* out) const {
  const Feature& feature = features_[index];
  const std::span<double> values(out, end - begin);
  const auto read_changed = [&](const auto& change) {
    ReadNumbers(feature, begin, end, out);
    for (double& value : values) value = change(value);
  };
  switch (feature.kind) {
    case Kind::kNumber:
      return ReadNumbers(feature, begin, end, out);
    case Kind::kNonZero:
      return read_changed(
          [](double x) { return std::abs(x) <= Feature::kZeroWidth ? kMissing : x; });
    case Kind::kCode:
      return read_changed([](double x) { return std::trunc(x); });
    case Kind::kFloatCode:
      return read_changed([](double x) {
        const auto rounded = static_cast<float>(std::clamp(x, -1.0, 0x1p32));
        return rounded < 0 ? -1 : std::trunc(rounded);
      });
    case Kind::kProduct:
      for (size_t row = begin; row < end; ++row) {
        *out++ = products_[row * features_.polynomial_.size() + feature.element];
      }
      return;
    case Kind::kCategory:
      for (const int32_t level : std::span(levels_[feature.input]).subspan(begin, values.size())) {
        *out++ = level == kMissingCode ? kMissing : std::max(level, -1);
      }
      return;
    case Kind::kEntry: {
      std::ranges::fill(values, 0);
      const std::span<const Entry> own(entries_.data() + entry_starts_[index],
                                       entries_.data() + entry_starts_[index + 1]);
      for (auto entry = std::ranges::lower_bound(own, begin, {}, &Entry::row);
           entry != own.end() && entry->row < end; ++entry) {
        values[entry->row - begin] += entry->value;
      }
    }
  }
}

}  // namespace learnd::trees
