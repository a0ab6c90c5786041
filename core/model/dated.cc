#include "core/model/dated.h"

#include <nlohmann/json.hpp>

#include "core/data/convert.h"
#include "core/data/dates.h"

namespace learnd {
namespace {

constexpr char kKind[] = "dated";

enum Part : uint8_t { kDays, kMonth, kDay, kWeekday, kHour, kParts };
constexpr std::array<const char*, kParts> kSuffixes = {":days", ":month", ":day", ":weekday",
                                                       ":hour"};

const Strings& LevelsOf(Part part) {
  using Names = std::vector<std::string>;
  static const Strings months =
      Names{"Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  static const Strings weekdays = Names{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
  static const Strings hours = [] {
    Names names(24);
    for (size_t hour = 0; hour < names.size(); ++hour) names[hour] = absl::StrCat(hour);
    return names;
  }();
  return part == kMonth ? months : part == kWeekday ? weekdays : hours;
}

// Appends the parts of the column `name`, and says whether any cell has a time.
absl::StatusOr<bool> AddParts(const Table& table, const std::string& name,
                              std::vector<NamedColumn>& columns) {
  ASSIGN_OR_RETURN(const Table bound, Bind(table, std::array{Field{name, ColumnType::kText}}));
  const Column& cells = bound.column(0);
  std::vector<double> days(cells.rows(), NAN);
  std::vector<double> days_of_month = days;
  std::vector<int32_t> months(cells.rows(), kMissingCode);
  std::vector<int32_t> weekdays = months;
  std::vector<int32_t> hours = months;
  bool timed = false;
  for (size_t row = 0; row < cells.rows(); ++row) {
    if (cells.missing(row)) continue;
    const std::optional<Date> date = ParseIsoDate(cells.text(row));
    if (!date) {
      return Invalid("row ", row + 1, ", column ", Quoted(name), ": ", Quoted(cells.text(row)),
                     " is not a date such as 2024-01-31 or 2024-01-31T13:05");
    }
    const absl::CivilSecond& local = date->local;
    days[row] = (local - absl::CivilSecond(1970) - 60.0 * date->offset_minutes) / 86400;
    days_of_month[row] = local.day();
    months[row] = local.month() - 1;
    weekdays[row] = static_cast<int32_t>(absl::GetWeekday(local));
    hours[row] = local.hour();
    timed |= date->has_time;
  }
  const std::array<Column, kParts> parts = {
      Column::Numbers(Buffer<double>(std::move(days))),
      Column::Categories(std::move(months), LevelsOf(kMonth)),
      Column::Numbers(Buffer<double>(std::move(days_of_month))),
      Column::Categories(std::move(weekdays), LevelsOf(kWeekday)),
      Column::Categories(std::move(hours), LevelsOf(kHour))};
  for (size_t i = 0; i < kParts; ++i) columns.emplace_back(name + kSuffixes[i], parts[i]);
  return timed;
}

template <class Base>
class Dated : public Base {
 public:
  Dated(std::unique_ptr<Model> inner, std::vector<std::string> dates)
      : inner_(std::move(inner)), dates_(std::move(dates)), signature_(inner_->signature()) {
    for (const std::string& name : dates_) {
      std::erase_if(signature_.inputs, [&](const Field& input) {
        return std::ranges::any_of(kSuffixes, [&](auto end) { return input.name == name + end; });
      });
      signature_.inputs.push_back({name, ColumnType::kText});
    }
  }

  absl::string_view kind() const override { return kKind; }
  const Signature& signature() const override { return signature_; }
  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const Table expanded, Expand(rows));
    return inner_->Predict(expanded, context);
  }
  size_t WorkPerRow() const override { return inner_->WorkPerRow(); }
  absl::StatusOr<Table> Sample(uint64_t first, size_t count, Random& random) const override {
    return inner_->Sample(first, count, random);
  }
  Json Describe() const override { return inner_->Describe(); }
  void Save(StateWriter& state) const override {
    state.Texts("dates", dates_);
    SaveModel(*inner_, state.Child("model"));
  }
  size_t MemoryBytes() const override { return inner_->MemoryBytes(); }
  const Model& inner() const { return *inner_; }

 protected:
  absl::StatusOr<Table> Expand(const Table& rows) const {
    std::vector<NamedColumn> columns(rows.columns().begin(), rows.columns().end());
    for (const std::string& name : dates_) RETURN_IF_ERROR(AddParts(rows, name, columns).status());
    return Table::Checked(std::move(columns));
  }

  const std::unique_ptr<Model> inner_;

 private:
  const std::vector<std::string> dates_;
  Signature signature_;
};

class DatedOnline final : public Dated<OnlineModel> {
 public:
  using Dated::Dated;

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    ASSIGN_OR_RETURN(const Table expanded, Expand(rows));
    return inner_->online()->Extract(expanded);
  }
  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    return inner_->online()->Update(features);
  }
};

std::unique_ptr<Model> Wrap(std::unique_ptr<Model> inner, std::vector<std::string> dates) {
  if (dates.empty()) return inner;
  if (inner->online() == nullptr) {
    return std::make_unique<Dated<Model>>(std::move(inner), std::move(dates));
  }
  return std::make_unique<DatedOnline>(std::move(inner), std::move(dates));
}

std::vector<std::string> DateColumns(const Dataset& data) {
  std::vector<std::string> names;
  for (const NamedColumn& named : data.table.columns()) {
    if (!HasDates(named.column)) continue;
    const auto declared = data.use.types.find(named.name);
    if ((declared == data.use.types.end() || declared->second == ColumnType::kText) &&
        !std::ranges::contains(data.use.ignored, named.name) &&
        !std::ranges::contains(std::views::values(data.use.roles), named.name)) {
      names.push_back(named.name);
    }
  }
  return names;
}

absl::StatusOr<Dataset> WithParts(Dataset data, std::span<const std::string> dates) {
  std::vector<NamedColumn> columns(data.table.columns().begin(), data.table.columns().end());
  for (const std::string& name : dates) {
    ASSIGN_OR_RETURN(const bool timed, AddParts(data.table, name, columns));
    for (const auto& [part, column] : std::span(columns).last(kParts)) {
      data.use.types[part] = column.type();
    }
    data.use.ignored.push_back(name);
    if (!timed) data.use.ignored.push_back(name + kSuffixes[kHour]);
  }
  ASSIGN_OR_RETURN(data.table, Table::Checked(std::move(columns)));
  return data;
}

class DatedLearner final : public Learner {
 public:
  explicit DatedLearner(std::unique_ptr<Learner> inner) : inner_(std::move(inner)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    return OnParts(data, [&](const Dataset& shown) { return inner_->Fit(shown, context); });
  }
  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    return OnParts(sample, [&](const Dataset& shown) { return inner_->Start(shown); });
  }
  size_t EstimateMemory(const Dataset& data) const override {
    const std::vector<std::string> dates = DateColumns(data);
    if (dates.empty()) return inner_->EstimateMemory(data);
    return inner_->EstimateMemory(WithParts(data, dates).value_or(data)) +
           dates.size() * data.table.rows() * kParts * sizeof(double);
  }

 private:
  static absl::StatusOr<FitResult> OnParts(
      const Dataset& data, absl::FunctionRef<absl::StatusOr<FitResult>(const Dataset&)> fit) {
    std::vector<std::string> dates = DateColumns(data);
    if (dates.empty()) return fit(data);
    ASSIGN_OR_RETURN(const Dataset shown, WithParts(data, dates));
    ASSIGN_OR_RETURN(FitResult result, fit(shown));
    std::erase_if(dates, [&](const std::string& name) {
      return std::ranges::none_of(kSuffixes, [&](const char* end) {
        return std::ranges::contains(result.model->signature().inputs, name + end, &Field::name);
      });
    });
    if (!dates.empty()) {
      result.notes.push_back(absl::StrCat("Read as dates: ", QuotedList(dates), "."));
    }
    result.model = Wrap(std::move(result.model), std::move(dates));
    return result;
  }

  const std::unique_ptr<Learner> inner_;
};

absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state, const Catalog& catalog) {
  ASSIGN_OR_RETURN(std::vector<std::string> dates, state.Texts("dates"));
  ASSIGN_OR_RETURN(std::unique_ptr<Model> inner, catalog.LoadModel(state.Child("model")));
  return Wrap(std::move(inner), std::move(dates));
}

}  // namespace

std::unique_ptr<Learner> WithDates(std::unique_ptr<Learner> learner) {
  return std::make_unique<DatedLearner>(std::move(learner));
}

const Model& BehindDates(const Model& model) {
  if (const auto* online = dynamic_cast<const DatedOnline*>(&model)) return online->inner();
  const auto* fixed = dynamic_cast<const Dated<Model>*>(&model);
  return fixed == nullptr ? model : fixed->inner();
}

CatalogEntry DatedEntry() { return {.name = kKind, .load = Load}; }

}  // namespace learnd
