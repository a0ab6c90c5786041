// What is in a data set, and what would mislead a learner.

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "core/data/convert.h"
#include "core/data/dates.h"
#include "core/evaluate/analysis.h"
#include "core/evaluate/column_summary.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"
#include "core/features/supervised.h"
#include "core/math/cancellable.h"

namespace learnd {
namespace {

constexpr size_t kMostColumnsListed = 1000;
constexpr size_t kMostFlags = 200;
constexpr size_t kMostColumnsCorrelated = 200;
constexpr size_t kMostRowsCorrelated = 20'000;
constexpr size_t kMostPairsListed = 30;
constexpr size_t kMostRowsForLeaks = 4000;
constexpr double kLeakingStrength = 0.97;
constexpr double kSkew = 5;

class Flags {
 public:
  void Add(const char* flag, const Json& column, const std::string& detail) {
    if (++counts_[flag] <= kMostFlags)
      list_.push_back({{"flag", flag}, {"column", column}, {"detail", detail}});
  }
  const Json& list() const { return list_; }

 private:
  std::map<std::string, size_t> counts_;
  Json list_ = Json::array();
};

// Pearson's, over the rows that have both. NaN if either is constant there.
double Correlation(std::span<const double> x, std::span<const double> y) {
  std::array<double, 6> sums = {};
  for (size_t i = 0; i < x.size(); ++i) {
    if (!std::isfinite(x[i] + y[i])) continue;
    const std::array terms = {1.0, x[i], y[i], x[i] * x[i], y[i] * y[i], x[i] * y[i]};
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += terms[j];
  }
  const auto [n, sx, sy, xx, yy, xy] = sums;
  const double r = (xy - sx * sy / n) / std::sqrt((xx - sx * sx / n) * (yy - sy * sy / n));
  return std::isfinite(r) ? std::clamp(r, -1.0, 1.0) : NAN;
}

// The strongest pairs among the columns `numbers`.
absl::StatusOr<Json> Correlations(const Table& table, std::span<const ColumnSummary> summaries,
                                  std::vector<size_t> numbers, const FitContext& context) {
  numbers.resize(std::min(numbers.size(), kMostColumnsCorrelated));
  const size_t rows = std::min(table.rows(), kMostRowsCorrelated);
  std::vector<std::vector<double>> centred;
  for (const size_t index : numbers) {
    const double mean = summaries[index].statistics["mean"];
    std::vector<double>& values = centred.emplace_back(rows);
    for (size_t i = 0; i < rows; ++i)
      values[i] = table.column(index).number(i * table.rows() / rows) - mean;
  }
  std::vector<std::tuple<double, size_t, size_t>> pairs;
  for (size_t a = 0; a < numbers.size(); ++a) {
    for (size_t b = a + 1; b < numbers.size(); ++b) pairs.emplace_back(0, a, b);
  }
  RETURN_IF_ERROR(TryInParallel(pairs.size(), context, [&](size_t i) {
    auto& [r, a, b] = pairs[i];
    r = Correlation(centred[a], centred[b]);
    return absl::OkStatus();
  }));
  std::erase_if(pairs, [](const auto& pair) { return std::isnan(std::get<0>(pair)); });
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const auto& pair) { return std::abs(std::get<0>(pair)); });
  Json list = Json::array();
  for (const auto& [r, a, b] : std::span(pairs).first(std::min(pairs.size(), kMostPairsListed))) {
    list.push_back({{"first", table.columns()[numbers[a]].name},
                    {"second", table.columns()[numbers[b]].name},
                    {"correlation", r}});
  }
  return list;
}

// For each input, the share of a constant's mistakes or squared error that a tree on it alone
// removes, on rows that the tree has not seen. Empty if there are too few of those to tell.
absl::StatusOr<std::map<std::string, double>> Strengths(const Study& study) {
  constexpr double kFewestMistakes = 8;
  std::map<std::string, double> strengths;
  const auto split =
      study.splitter.HoldOut(study.splitter.Sample(study.rows, kMostRowsForLeaks), 0.4);
  if (!split.ok()) return strengths;
  const auto error = [&](const Field& input, const char* leaves) {
    const std::string& target = study.data.use.roles.at(kTargetRole);
    const Dataset pair = {Table({{input.name, *study.data.table.Find(input.name)},
                                 {target, *study.data.role(kTargetRole)}}),
                          {.roles = {{kTargetRole, target}}, .types = {{input.name, input.type}}}};
    const Recipe tree = {"tree",
                         {{"task", study.task.name},
                          {"max_leaves", leaves},
                          {"pruning", "0"},
                          {"min_leaf_rows", "3"}}};
    const auto metrics =
        RunTrial(pair, {{{tree, *split}}, study.labels}, 0, study.catalog, study.context).held_out;
    return study.labels.empty() ? std::pow(FindMetric(metrics, "rmse").value_or(NAN), 2)
                                : 1 - FindMetric(metrics, "accuracy").value_or(NAN);
  };
  Schema inputs = study.inputs;
  std::erase_if(inputs, [](const Field& input) { return input.type > ColumnType::kCategory; });
  const double constant = inputs.empty() ? 0 : error(inputs[0], "1");
  const double mistakes = split->held_out.size() * (study.labels.empty() ? 1 : constant);
  if (!(constant > 0 && mistakes >= kFewestMistakes)) return strengths;
  std::vector<double> errors(inputs.size());
  RETURN_IF_ERROR(TryInParallel(inputs.size(), study.context, [&](size_t i) {
    errors[i] = error(inputs[i], "0");
    return study.context.CheckCancelled();
  }));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::isnan(errors[i])) strengths[inputs[i].name] = std::max(0.0, 1 - errors[i] / constant);
  }
  return strengths;
}

void FlagSkew(const Study& study, Flags& flags) {
  std::vector<size_t> counts(study.labels.size());
  for (const double target : study.targets) {
    if (!counts.empty() && !std::isnan(target)) ++counts[static_cast<size_t>(target)];
  }
  const auto [rarest, commonest] = std::ranges::minmax_element(counts);
  if (counts.empty() || *commonest < kSkew * *rarest) return;
  flags.Add("skewed classes", study.data.use.roles.at(kTargetRole),
            absl::StrCat(Quoted(study.labels[commonest - counts.begin()]), " has ", *commonest,
                         " rows and ", Quoted(study.labels[rarest - counts.begin()]), " has ",
                         *rarest, ", so accuracy will flatter"));
}

// Flags what concerns the target, and gives the Strengths.
absl::StatusOr<std::map<std::string, double>> ExamineTarget(const Question& question,
                                                            Json& findings, Flags& flags) {
  Dataset data = question.data;
  std::erase_if(data.use.roles, [&](const auto& role) {
    if (role.first != kTargetRole) data.use.ignored.push_back(role.second);
    return role.first != kTargetRole;
  });
  ASSIGN_OR_RETURN(const Task* task, InferTask(data, Extent::kWhole));
  if (question.model != nullptr) task = question.model->signature().task;
  findings["task"] = task->name;
  const std::array specs = {SplitParameter(),
                            ParameterSpec{"seed", ParameterSpec::Type::kInteger, "0"}};
  const auto study =
      Study::Open(data, *task, *Parameters::Resolve(specs, {}), question.catalog, question.context);
  if (!study.ok()) {
    flags.Add("unusable target", data.use.roles.at(kTargetRole),
              std::string(study.status().message()));
    return std::map<std::string, double>();
  }
  FlagSkew(*study, flags);
  ASSIGN_OR_RETURN(auto strengths, Strengths(*study));
  for (const auto& [name, strength] : strengths) {
    if (strength < kLeakingStrength) continue;
    flags.Add(
        "leak", name,
        absl::StrFormat("it alone removes %.1f%% of the error; is it known before the target is?",
                        100 * strength));
  }
  return strengths;
}

}  // namespace

absl::StatusOr<Json> Profile(const Question& question) {
  const Dataset& data = question.data;
  const Table& table = data.table;
  if (table.rows() == 0) return Invalid("the data has no rows");
  Task any_roles;
  std::map<std::string, std::string> kinds;  // How each column is used. An identifier is absent.
  for (const std::string& name : data.use.ignored) kinds[name] = "ignored";
  for (const auto& [role, name] : data.use.roles) {
    any_roles.roles.push_back({role});
    kinds[name] = role;
  }
  std::vector<std::string> unused_notes;
  ASSIGN_OR_RETURN(const Signature signature,
                   ChooseColumns(data, any_roles, unused_notes, /*needs_inputs=*/false));
  for (const Field& input : signature.inputs) {
    const bool dated = input.type == ColumnType::kText && HasDates(*table.Find(input.name));
    kinds[input.name] = std::string(dated ? "date" : TypeName(input.type));
  }

  question.context.ReportProgress("profiling", 0);
  std::vector<ColumnSummary> summaries(table.columns().size());
  std::vector<uint64_t> row_hashes(table.rows());
  RETURN_IF_ERROR(TryInParallel(summaries.size(), question.context, [&](size_t i) {
    const auto kind = kinds.find(table.columns()[i].name);
    const bool counts = kind != kinds.end() && kind->second != "ignored";
    summaries[i] =
        Summarise(table.column(i), i, counts ? std::span(row_hashes) : std::span<uint64_t>());
    return absl::OkStatus();
  }));
  Json findings = {{"rows", table.rows()}, {"column_count", summaries.size()}};
  Flags flags;
  std::map<std::string, double> strengths;
  if (data.role(kTargetRole) != nullptr) {
    ASSIGN_OR_RETURN(strengths, ExamineTarget(question, findings, flags));
  }
  const size_t repeats =
      table.rows() - absl::flat_hash_set<uint64_t>(row_hashes.begin(), row_hashes.end()).size();
  if (repeats > 0 && !kinds.empty()) {
    flags.Add("duplicate rows", nullptr,
              absl::StrCat(repeats, " rows repeat an earlier one, identifiers apart"));
  }

  Json columns = Json::array();
  Json distributions = Json::array();
  std::vector<size_t> numbers;
  absl::flat_hash_map<uint64_t, std::string> first_with_digest;
  for (size_t i = 0; i < summaries.size(); ++i) {
    const std::string& name = table.columns()[i].name;
    const ColumnSummary& summary = summaries[i];
    const std::string kind = kinds.contains(name) ? kinds[name] : "identifier";
    const std::string& twin = first_with_digest.emplace(summary.digest, name).first->second;
    if (kind == "identifier")
      flags.Add("identifier", name, "it hardly repeats, so learners leave it out");
    if (summary.distinct == 0 || (summary.distinct == 1 && summary.missing == 0)) {
      flags.Add("constant", name, summary.distinct == 0 ? "it is empty" : "it has one value");
    } else if (twin != name) {
      flags.Add("duplicate column", name, "it equals " + Quoted(twin));
    } else if (2 * summary.missing > table.rows()) {
      flags.Add("mostly missing", name,
                absl::StrCat(100 * summary.missing / table.rows(), "% of its cells are empty"));
    }
    if (!summary.statistics.empty() && (kind == "number" || kind == kTargetRole))
      numbers.push_back(i);
    if (i >= kMostColumnsListed) continue;
    columns.push_back({{"name", name},
                       {"type", kind},
                       {"missing", summary.missing},
                       {"distinct", summary.distinct}});
    if (strengths.contains(name)) columns.back()["strength"] = strengths[name];
    columns.back().update(summary.statistics);
    if (!summary.distribution.is_null()) {
      distributions.push_back({{"name", name}});
      distributions.back().update(summary.distribution);
    }
  }
  findings["columns"] = std::move(columns);
  findings["distributions"] = std::move(distributions);
  ASSIGN_OR_RETURN(findings["correlations"],
                   Correlations(table, summaries, std::move(numbers), question.context));
  findings["flags"] = flags.list();
  return findings;
}

}  // namespace learnd
