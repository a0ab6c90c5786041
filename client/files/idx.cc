// IDX, the format of MNIST: two zero bytes, an element type, a number of dimensions, each
// dimension's size, then the elements. All numbers are big-endian. The first dimension is the rows.

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/match.h"
#include "client/files/column_plan.h"
#include "client/files/formats.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr char kPixelsColumn[] = "pixels";
constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kMostRowElements = size_t{1} << 22;

template <class T>
T ReadBigEndian(const char* bytes) {
  std::array<char, sizeof(T)> ordered;
  std::copy_n(bytes, sizeof(T), ordered.begin());
  if (std::endian::native == std::endian::little) std::ranges::reverse(ordered);
  return std::bit_cast<T>(ordered);
}

template <class Stored, class Sent>
NumberBuffer Decode(const Buffer<char>& bytes) {
  std::vector<Sent> values(bytes.size() / sizeof(Stored));
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = ReadBigEndian<Stored>(bytes.data() + index * sizeof(Stored));
  }
  return Buffer<Sent>(std::move(values));
}

NumberBuffer ShareOctets(const Buffer<char>& bytes) {
  return Buffer<uint8_t>({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()},
                         std::make_shared<Buffer<char>>(bytes));
}

struct ElementType {
  char code;
  size_t bytes;
  NumberBuffer (*decode)(const Buffer<char>&);
  bool whole;
};
constexpr ElementType kElementTypes[] = {{0x08, 1, ShareOctets, true},
                                         {0x09, 1, Decode<int8_t, float>, true},
                                         {0x0B, 2, Decode<int16_t, float>, true},
                                         {0x0C, 4, Decode<int32_t, double>, true},
                                         {0x0D, 4, Decode<float, float>, false},
                                         {0x0E, 8, Decode<double, double>, false}};

const ElementType* FindElementType(absl::string_view bytes) {
  if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0 || bytes[3] == 0) return nullptr;
  const auto* found = std::ranges::find(kElementTypes, bytes[2], &ElementType::code);
  return found == std::end(kElementTypes) ? nullptr : found;
}

// One IDX file, after its header.
struct Array {
  static absl::StatusOr<Array> Open(std::unique_ptr<Input> input) {
    Array array = {.input = std::move(input)};
    array.type = FindElementType(array.input->data());
    if (array.type == nullptr) return Invalid(array.input->name(), " is not an IDX file");
    const size_t dimensions = static_cast<uint8_t>(array.input->data()[3]);
    ASSIGN_OR_RETURN(const Buffer<char> header, array.Read(4 + 4 * dimensions));
    array.rows = ReadBigEndian<uint32_t>(header.data() + 4);
    for (size_t dimension = 1; dimension < dimensions; ++dimension) {
      array.width *= ReadBigEndian<uint32_t>(header.data() + 4 + 4 * dimension);
      if (array.width == 0 || array.width > kMostRowElements) {
        return Invalid(array.input->name(), ": a row must have from 1 to ", kMostRowElements,
                       " values");
      }
    }
    return array;
  }

  absl::StatusOr<Buffer<char>> Read(size_t bytes) const {
    RETURN_IF_ERROR(input->Fill(bytes));
    if (input->data().size() >= bytes) return input->Take(bytes);
    return Invalid(input->name(), " has been cut short: its header promises ", rows, " rows");
  }

  absl::Status CheckEnd() const {
    RETURN_IF_ERROR(input->Fill(1));
    if (input->data().empty()) return absl::OkStatus();
    return Invalid(input->name(), " goes on after the ", rows, " rows that its header promises");
  }

  size_t row_bytes() const { return width * type->bytes; }

  std::unique_ptr<Input> input;
  const ElementType* type = nullptr;
  size_t rows = 0;
  size_t width = 1;
};

class IdxReader : public TableReader {
 public:
  // The pixels, then any labels, with a plan for each.
  IdxReader(std::vector<Array> arrays, ColumnPlans plans, bool hash_rows)
      : arrays_(std::move(arrays)), plans_(std::move(plans)), hash_rows_(hash_rows) {}

  absl::StatusOr<std::optional<RowBatch>> Next() override {
    const Array& pixels = arrays_[0];
    if (started_ && rows_read_ == pixels.rows) {
      for (const Array& array : arrays_) RETURN_IF_ERROR(array.CheckEnd());
      return std::nullopt;
    }
    started_ = true;
    const size_t rows = std::min({pixels.rows - rows_read_, size_t{1} << 16,
                                  std::max<size_t>(1, kBatchBytes / pixels.row_bytes())});
    std::vector<NamedColumn> columns;
    std::vector<uint64_t> hashes(hash_rows_ ? rows : 0);
    for (size_t index = 0; index < arrays_.size(); ++index) {
      const Array& array = arrays_[index];
      const size_t row_bytes = array.row_bytes();
      ASSIGN_OR_RETURN(const Buffer<char> bytes, array.Read(rows * row_bytes));
      for (size_t row = 0; row < hashes.size(); ++row) {
        hashes[row] = XXH3_64bits_withSeed(bytes.data() + row * row_bytes, row_bytes, hashes[row]);
      }
      const ColumnPlan& plan = plans_[index];
      if (plan.skipped) continue;
      Column column = Column::Vectors(array.type->decode(bytes), array.width);
      if (index > 0) {
        // Whole labels are classes, however many there are.
        const ColumnType type = array.type->whole ? ColumnType::kCategory : ColumnType::kNumber;
        ASSIGN_OR_RETURN(column, Convert(Column::Numbers(column.numbers()),
                                         {plan.name, plan.type.value_or(type)}));
      }
      columns.push_back({plan.name, std::move(column)});
    }
    std::vector<uint64_t> places(rows);
    std::iota(places.begin(), places.end(), rows_read_ + 1);
    rows_read_ += rows;
    return RowBatch{Table(std::move(columns)), std::move(places), std::move(hashes)};
  }

  std::string Locate(uint64_t place) const override {
    return absl::StrCat(arrays_[0].input->name(), " row ", place);
  }
  std::optional<double> fraction() const override { return arrays_[0].input->fraction(); }
  std::string default_target() const override { return arrays_.size() > 1 ? kLabelColumn : ""; }

 private:
  std::vector<Array> arrays_;
  ColumnPlans plans_;
  bool hash_rows_;
  bool started_ = false;
  size_t rows_read_ = 0;
};

}  // namespace

bool LooksLikeIdx(absl::string_view bytes) { return FindElementType(bytes) != nullptr; }

absl::StatusOr<std::unique_ptr<TableReader>> OpenIdx(std::unique_ptr<Input> input,
                                                     const ReadOptions& options) {
  const std::string file = input->name();
  std::vector<Array> arrays;
  std::vector<std::string> names = {kPixelsColumn};
  ASSIGN_OR_RETURN(arrays.emplace_back(), Array::Open(std::move(input)));
  if (!options.labels.empty()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Input> labels_input, OpenInput(options.labels));
    ASSIGN_OR_RETURN(Array labels, Array::Open(std::move(labels_input)));
    if (labels.width != 1) {
      return Invalid(options.labels, " has ", labels.width, " values a row, but labels have one");
    }
    if (labels.rows != arrays[0].rows) {
      return Invalid(file, " has ", arrays[0].rows, " rows, but ", options.labels, " has ",
                     labels.rows, " labels");
    }
    arrays.push_back(std::move(labels));
    names.emplace_back(kLabelColumn);
  }
  absl::StatusOr<ColumnPlans> plans = PlanColumns(file, std::move(names), options);
  if (!plans.ok() && options.labels.empty()) {
    return Invalid(plans.status().message(), "; --labels FILE adds ", Quoted(kLabelColumn));
  }
  RETURN_IF_ERROR(plans.status());
  return std::make_unique<IdxReader>(std::move(arrays), *std::move(plans), options.hash_rows);
}

}  // namespace learnd::client
