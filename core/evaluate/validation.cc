#include "core/evaluate/validation.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "core/data/convert.h"
#include "core/data/groups.h"
#include "core/evaluate/truth.h"
#include "core/features/column_choice.h"
#include "core/math/random.h"

namespace learnd {
namespace {

constexpr size_t kMostLeftOut = 5000;

std::vector<uint32_t> Counting(size_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// The role that says which rows belong together, if any.
std::string GroupingRole(const Dataset& data) {
  for (const char* role : {kGroupRole, kSequenceRole, kBasketRole}) {
    if (data.use.roles.contains(role)) return role;
  }
  return "";
}

absl::StatusOr<std::string> ChooseKind(const Dataset& data, const Task& task, std::string asked) {
  const bool grouped = !GroupingRole(data).empty();
  const bool timed = data.use.roles.contains(kTimeRole);
  if (grouped && timed) return Invalid("rows are split by group or by time, but not by both");
  if (grouped || timed) {
    std::string kind = grouped ? "group" : "time";
    if (asked == "auto" || asked == kind) return kind;
    return Invalid("split=", asked, " would mix the rows that the role ", kind, " keeps apart");
  }
  if (asked == "group") return Invalid("split=group needs --role group=COLUMN");
  if (asked != "auto") return asked;
  const auto is_list = [](const NamedColumn& named) {
    return named.column.type() == ColumnType::kList;
  };
  switch (task.default_split) {
    case Task::Split::kStratified:
      return "stratified";
    case Task::Split::kTimeOrdered:
      return "time";
    case Task::Split::kGrouped:  // With no lists, all the rows are one sequence.
      return std::ranges::any_of(data.table.columns(), is_list) ? "random" : "time";
    default:
      return "random";
  }
}

absl::Status CheckFilled(const Column& column, absl::string_view role) {
  for (size_t row = 0; row < column.rows(); ++row) {
    if (column.missing(row)) return Invalid("row ", row + 1, " has no ", role);
  }
  return absl::OkStatus();
}

// Whether it starts as 2031-12-05 does, so that the order of the text is that of the time.
bool StartsWithDate(absl::string_view text) {
  const absl::string_view form = "0000-00-00";
  return std::ranges::equal(text.substr(0, form.size()), form, [](char own, char wanted) {
    return wanted == '0' ? absl::ascii_isdigit(own) : own == '-' || own == '/';
  });
}

// For each of `count` keys, how many different ones are less.
template <class Key>
std::vector<uint32_t> Ranks(size_t count, Key key) {
  std::vector<uint32_t> order = Counting(count);
  std::ranges::sort(order, {}, key);
  std::vector<uint32_t> ranks(count);
  for (size_t i = 1; i < count; ++i) {
    ranks[order[i]] = ranks[order[i - 1]] + (key(order[i]) != key(order[i - 1]) ? 1 : 0);
  }
  return ranks;
}

absl::StatusOr<std::vector<uint32_t>> TimeRanks(const Dataset& data) {
  if (const auto numbers = RoleColumn(data, kTimeRole, ColumnType::kNumber); numbers.ok()) {
    RETURN_IF_ERROR(CheckFilled(*numbers, kTimeRole));
    return Ranks(numbers->rows(), [&](uint32_t row) { return numbers->number(row); });
  }
  ASSIGN_OR_RETURN(const Column times, RoleColumn(data, kTimeRole, ColumnType::kCategory));
  RETURN_IF_ERROR(CheckFilled(times, kTimeRole));
  for (size_t row = 0; row < times.rows(); ++row) {
    if (StartsWithDate(times.text(row))) continue;
    return Invalid("the time ", Quoted(times.text(row)), " of row ", row + 1,
                   " is not a number or a date such as 2031-12-05; if the rows are in order of "
                   "time, use split=time without the role");
  }
  return Ranks(times.rows(), [&](uint32_t row) { return times.text(row); });
}

// Shuffles the groups, and gives each row its group's place.
absl::StatusOr<std::vector<uint32_t>> GroupRanks(const Dataset& data, Random& random) {
  const std::string role = GroupingRole(data);
  ASSIGN_OR_RETURN(const Column groups, RoleColumn(data, role, ColumnType::kCategory));
  RETURN_IF_ERROR(CheckFilled(groups, role));
  std::vector<uint32_t> places = Counting(groups.dictionary().size());
  random.Shuffle(std::span(places));
  std::vector<uint32_t> ranks(groups.rows());
  for (size_t row = 0; row < ranks.size(); ++row) ranks[row] = places[groups.code(row)];
  return ranks;
}

// Spreads the rows of each label evenly, and likewise those that have none.
absl::StatusOr<std::vector<uint32_t>> StratifiedOrder(const Dataset& data,
                                                      std::span<const uint32_t> shuffled,
                                                      Random& random) {
  ASSIGN_OR_RETURN(const Column labels, RoleColumn(data, kTargetRole, ColumnType::kCategory));
  std::vector<double> counts(labels.dictionary().size() + 1);
  for (const uint32_t row : shuffled) ++counts[labels.code(row) + 1];
  std::vector<double> next(counts.size(), -1);
  std::vector<uint32_t> places(labels.rows());
  std::vector<uint32_t> starts(shuffled.size() + 2);
  for (const uint32_t row : shuffled) {
    const size_t stratum = labels.code(row) + 1;
    if (next[stratum] < 0) next[stratum] = random.Uniform();
    places[row] = static_cast<uint32_t>(next[stratum]++ / counts[stratum] * shuffled.size());
    ++starts[places[row] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<uint32_t> order(shuffled.size());
  for (const uint32_t row : shuffled) order[starts[places[row]]++] = row;
  return order;
}

}  // namespace

RowSet Split::Training() const {
  if (held_out.empty()) return pool;
  std::vector<uint32_t> rows;
  rows.reserve(pool.size());
  std::ranges::set_difference(pool, held_out, std::back_inserter(rows));
  return rows;
}

ParameterSpec SplitParameter() {
  return {.name = "split",
          .type = ParameterSpec::Type::kChoice,
          .default_value = "auto",
          .help =
              "How rows are held out. auto follows the role group or time, and else keeps each "
              "label's share. time without that role takes the rows as they come.",
          .choices = {"auto", "random", "stratified", "group", "time"}};
}

Dataset WithoutSplitRoles(Dataset data) {
  for (const char* role : {kGroupRole, kTimeRole}) {
    if (const auto taken = data.use.roles.extract(role)) data.use.ignored.push_back(taken.mapped());
  }
  return data;
}

// Some rows in the splitter's order, and the places at which it may be cut, 0 and the end included.
struct Splitter::Line {
  std::vector<uint32_t> rows;
  std::vector<uint32_t> cuts;

  size_t units() const { return cuts.size() - 1; }
  // The index of the cut nearest to `place`, from `least` to `most`.
  size_t CutNear(double place, size_t least, size_t most) const {
    size_t cut = std::ranges::lower_bound(cuts, place) - cuts.begin();
    if (cut > 0 && (cut == cuts.size() || place - cuts[cut - 1] < cuts[cut] - place)) --cut;
    return std::clamp(cut, least, most);
  }
  // The rows of `all`, which are the line's, between neighbours of `ends`, which index `cuts`.
  std::vector<RowSet> Divide(const RowSet& all, std::span<const size_t> ends) const {
    std::vector<uint32_t> part_of(all.empty() ? 0 : all[all.size() - 1] + 1);
    std::vector<std::vector<uint32_t>> parts(ends.size() - 1);
    for (size_t part = 0; part < parts.size(); ++part) {
      parts[part].reserve(cuts[ends[part + 1]] - cuts[ends[part]]);
      for (size_t i = cuts[ends[part]]; i < cuts[ends[part + 1]]; ++i) part_of[rows[i]] = part;
    }
    for (const uint32_t row : all) parts[part_of[row]].push_back(row);
    return {std::make_move_iterator(parts.begin()), std::make_move_iterator(parts.end())};
  }
};

absl::StatusOr<Splitter> Splitter::For(const Dataset& given, const RowSet& rows, const Task& task,
                                       const std::string& split, uint64_t seed) {
  const Dataset data = WithNamedRoles(given, task);
  Splitter splitter;
  ASSIGN_OR_RETURN(splitter.kind_, ChooseKind(data, task, split));
  Random random(seed);
  splitter.data_rows_ = data.table.rows();
  splitter.order_.assign(rows.begin(), rows.end());
  if (splitter.kind_ == "group") {
    ASSIGN_OR_RETURN(splitter.units_, GroupRanks(data, random));
  } else if (data.use.roles.contains(kTimeRole)) {
    ASSIGN_OR_RETURN(splitter.units_, TimeRanks(data));
  } else if (!splitter.by_time()) {
    random.Shuffle(std::span(splitter.order_));
  }
  if (splitter.kind_ == "stratified") {
    ASSIGN_OR_RETURN(splitter.order_, StratifiedOrder(data, splitter.order_, random));
  } else if (!splitter.units_.empty()) {
    std::ranges::sort(splitter.order_, {},
                      [&](uint32_t row) { return std::pair(splitter.units_[row], row); });
  }
  return splitter;
}

Splitter::Line Splitter::LineUp(const RowSet& rows) const {
  std::vector<uint8_t> wanted(data_rows_);
  for (const uint32_t row : rows) wanted[row] = 1;
  Line line;
  line.rows.reserve(rows.size());
  for (const uint32_t row : order_) {
    if (wanted[row] == 0) continue;
    if (units_.empty() || line.rows.empty() || units_[row] != units_[line.rows.back()]) {
      line.cuts.push_back(line.rows.size());
    }
    line.rows.push_back(row);
  }
  line.cuts.push_back(line.rows.size());
  return line;
}

absl::Status Splitter::TooFew(size_t needed, size_t units) const {
  const char* unit = by_time() ? " times" : " groups";
  return Invalid("this split needs ", needed, units_.empty() ? " rows" : unit, " and there are ",
                 units);
}

std::vector<RowSet> Splitter::Parts(const RowSet& rows, size_t count) const {
  const Line line = LineUp(rows);
  count = std::min(count, line.units());
  std::vector<size_t> ends = {0};
  for (size_t part = 1; part <= count; ++part) {
    ends.push_back(line.CutNear(static_cast<double>(rows.size() * part) / count, ends.back() + 1,
                                line.units() - (count - part)));
  }
  return line.Divide(rows, ends);
}

absl::StatusOr<std::vector<Split>> Splitter::Folds(const RowSet& rows, size_t count) const {
  const size_t first = by_time() ? 1 : 0;
  const std::vector<RowSet> parts = Parts(rows, first + count);
  if (parts.size() < first + count) return TooFew(first + count, parts.size());
  std::vector<Split> splits;
  RowSet pool = by_time() ? parts[0] : rows;
  for (const RowSet& part : std::span(parts).subspan(first)) {
    splits.push_back({pool, part});
    if (!by_time()) continue;
    std::vector<uint32_t> grown;
    std::ranges::merge(pool, part, std::back_inserter(grown));
    pool = std::move(grown);
  }
  return splits;
}

absl::StatusOr<std::vector<Split>> Splitter::LeaveOneOut(const RowSet& rows) const {
  if (by_time()) return Invalid("leaving one out would learn from the future; use folds");
  const size_t units = LineUp(rows).units();
  if (units > kMostLeftOut) {
    return Invalid("leaving one out takes at most ", kMostLeftOut, " rows or groups; use folds");
  }
  return Folds(rows, std::max<size_t>(units, 2));
}

absl::StatusOr<Split> Splitter::HoldOut(const RowSet& rows, double share) const {
  const Line line = LineUp(rows);
  if (line.units() < 2) return TooFew(2, line.units());
  const size_t cut = line.CutNear((1 - share) * rows.size(), 1, line.units() - 1);
  const std::vector<RowSet> parts = line.Divide(rows, std::array{size_t{0}, cut, line.units()});
  return Split{parts[0], parts[1]};
}

RowSet Splitter::Sample(const RowSet& rows, size_t count) const {
  if (count >= rows.size()) return rows;
  const absl::StatusOr<Split> split = HoldOut(rows, static_cast<double>(count) / rows.size());
  return split.ok() ? split->held_out : rows;
}

}  // namespace learnd
