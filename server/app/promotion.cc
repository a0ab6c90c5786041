#include "server/app/promotion.h"

#include "absl/strings/str_format.h"
#include "core/data/groups.h"
#include "server/app/evaluation.h"
#include "server/app/names.h"

namespace learnd {
namespace {

constexpr uint64_t kFewestRows = 30;
// For a task whose rows have no loss of their own, the pairs are the main metric on groups of rows.
constexpr uint32_t kGroups = 10;

struct Contest {
  VersionRecord incumbent;
  VersionRecord candidate;
  std::optional<SplitRecord> split;
};

absl::StatusOr<Contest> FindContest(Sql& sql, const ModelRef& candidate, const std::string& alias) {
  ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, candidate.name));
  Contest contest{.split = FindSplit(sql, model.id, alias)};
  ASSIGN_OR_RETURN(contest.candidate, FindVersion(sql, model, candidate));
  const absl::StatusOr<VersionRecord> incumbent = FindVersion(sql, model, {model.name, 0, alias});
  if (!incumbent.ok())
    return absl::NotFoundError(
        absl::StrCat(incumbent.status().message(), "; `learnctl model alias` makes one"));
  contest.incumbent = *incumbent;
  if (contest.candidate.number == incumbent->number)
    return Invalid("the alias ", Quoted(alias), " already points at version ", incumbent->number);
  if (contest.candidate.task != incumbent->task) {
    return Invalid("version ", contest.candidate.number, " is for ", contest.candidate.task,
                   ", and version ", incumbent->number, " for ", incumbent->task);
  }
  return contest;
}

// One model's scores on the rows so far.
class Contestant {
 public:
  Contestant(std::shared_ptr<const ServedModel> model, int threads)
      : model_(std::move(model)), task_(*model_->signature().task), threads_(threads) {}

  absl::Status Add(const Dataset& truth) {
    losses_.clear();
    RETURN_IF_ERROR(About(Score(*model_, truth, *whole_, threads_)));
    by_row_ |= !losses_.empty();
    for (uint32_t group = 0; !by_row_ && group < std::min<size_t>(kGroups, truth.table.rows());
         ++group) {
      std::vector<uint32_t> rows;
      for (uint32_t row = 0; row < truth.table.rows(); ++row) {
        if ((in_runs_ ? size_t{row} * kGroups / truth.table.rows() : row % kGroups) == group)
          rows.push_back(row);
      }
      if (rows.empty()) break;
      if (group == groups_.size()) groups_.push_back(task_.make_scorer({}));
      RETURN_IF_ERROR(About(Score(*model_, {truth.table.Select(std::move(rows)), truth.use},
                                  *groups_[group], threads_)));
    }
    return absl::OkStatus();
  }

  // Of the rows last added.
  const std::vector<double>& losses() const { return losses_; }
  bool by_row() const { return by_row_; }
  absl::StatusOr<uint64_t> Rows() const {
    const absl::StatusOr<Metrics> metrics = whole_->Result();
    RETURN_IF_ERROR(About(metrics.status()));
    return metrics->rows;
  }
  std::optional<double> GroupLoss(size_t group) const {
    if (group >= groups_.size()) return std::nullopt;
    const Metrics metrics = groups_[group]->Result().value_or(Metrics());
    const auto main = std::ranges::find(metrics.values, task_.main_metric, &Metric::name);
    if (main == metrics.values.end()) return std::nullopt;
    return task_.higher_is_better ? -main->value : main->value;
  }

 private:
  absl::Status About(const absl::Status& status) const {
    return WithContext(absl::StrCat("version ", model_->state().version), status);
  }

  const std::shared_ptr<const ServedModel> model_;
  const Task& task_;
  const int threads_;
  std::vector<double> losses_;
  const std::unique_ptr<Scorer> whole_ = task_.make_scorer({.losses = &losses_});
  std::vector<std::unique_ptr<Scorer>> groups_;
  const bool in_runs_ = !GroupColumn(model_->signature().roles).empty();
  bool by_row_ = false;
};

absl::StatusOr<PairedLosses> PairOnData(App& app, DataReader& reader, const Settings& roles,
                                        absl::FunctionRef<bool()> cancelled, Promotion& result) {
  const std::string& name = result.incumbent.name;
  ASSIGN_OR_RETURN(const auto old_model, app.models().Load({name, result.incumbent.version}));
  ASSIGN_OR_RETURN(const auto new_model, app.models().Load({name, result.candidate.version}));
  const Task& task = *old_model->signature().task;
  if (task.make_scorer == nullptr) return Invalid("a ", task.name, " has no metrics");
  Contestant incumbent(old_model, app.options().resources.threads);
  Contestant candidate(new_model, app.options().resources.threads);
  PairedLosses paired;
  const auto pair = [&](const Dataset& truth) -> absl::Status {
    RETURN_IF_ERROR(incumbent.Add(truth));
    RETURN_IF_ERROR(candidate.Add(truth));
    if (incumbent.losses().size() != candidate.losses().size())
      return Invalid("the two versions cannot score the same rows");
    for (size_t row = 0; row < incumbent.losses().size(); ++row)
      paired.Add(incumbent.losses()[row], candidate.losses()[row]);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachSlice(old_model->signature(), reader, roles, cancelled, pair));
  RETURN_IF_ERROR(candidate.Rows().status());
  ASSIGN_OR_RETURN(result.rows, incumbent.Rows());
  if (incumbent.by_row()) return paired;
  result.measure = (task.higher_is_better ? "-" : "") + task.main_metric;
  for (size_t group = 0; group < kGroups; ++group) {
    const std::optional<double> old_loss = incumbent.GroupLoss(group);
    const std::optional<double> new_loss = candidate.GroupLoss(group);
    if (old_loss && new_loss) paired.Add(*old_loss, *new_loss);
  }
  return paired;
}

absl::StatusOr<Promotion> Judge(App& app, const ModelRef& ref, const PromotionRequest& request,
                                DataReader* reader, absl::FunctionRef<bool()> cancelled) {
  ASSIGN_OR_RETURN(const Contest contest, app.database().ReadValue([&](Sql& sql) {
    return FindContest(sql, ref, request.alias);
  }));
  ASSIGN_OR_RETURN(const auto incumbent, app.models().Load({ref.name, contest.incumbent.number}));
  const std::string& metric = incumbent->signature().task->main_metric;
  Promotion result{.incumbent = {ref.name, contest.incumbent.number},
                   .candidate = {ref.name, contest.candidate.number},
                   .measure = metric == "rmse" ? "squared_error" : metric,
                   .confidence = request.confidence};
  PairedLosses paired;
  if (reader != nullptr) {
    ASSIGN_OR_RETURN(paired, PairOnData(app, *reader, request.roles, cancelled, result));
  } else if (contest.split && contest.split->candidate == contest.candidate.number) {
    paired = LossesOf(*contest.split);
    result.rows = paired.pairs;
  } else {
    return absl::FailedPreconditionError(
        absl::StrCat("version ", contest.candidate.number, " has had none of the traffic of ",
                     Quoted(request.alias), "; give data, or use `learnctl model split` first"));
  }
  const std::optional<PairedLosses::Gain> gain = paired.Compare(request.confidence);
  if (!gain || result.rows < kFewestRows) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the two versions have been scored on ", result.rows, " rows, too few to compare them",
        reader != nullptr ? ""
                          : "; predict with --keep, and send the labels with `stream --late`"));
  }
  result.gain = *gain;
  result.incumbent_loss = paired.incumbent / static_cast<double>(paired.pairs);
  result.candidate_loss = paired.candidate / static_cast<double>(paired.pairs);
  result.promoted = gain->lower > 0;
  return result;
}

}  // namespace

PairedLosses LossesOf(const SplitRecord& split) {
  const auto [pairs, incumbent, candidate, squared_differences] = split.losses;
  return {pairs, incumbent, candidate, squared_differences};
}

absl::StatusOr<SplitRecord> SplitTraffic(App& app, const SplitRequest& request) {
  ASSIGN_OR_RETURN(const ModelRef ref, ParseModelRef(request.candidate));
  RETURN_IF_ERROR(CheckAlias(request.alias));
  if (!(request.percent >= 0 && request.percent <= 100))
    return Invalid("the percentage must be from 0 to 100");
  SplitRecord split{.alias = request.alias, .percent = request.percent, .shadow = request.shadow};
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    if (request.percent == 0) {
      if (!FindSplit(sql, model.id, request.alias))
        return absl::NotFoundError("the traffic of " + Quoted(request.alias) + " is not split");
      DeleteSplit(sql, model.id, request.alias);
      return "ended the split of " + request.alias;
    }
    ASSIGN_OR_RETURN(const Contest contest, FindContest(sql, ref, request.alias));
    split.incumbent = contest.incumbent.number;
    split.candidate = contest.candidate.number;
    PutSplit(sql, model.id, split);
    return absl::StrCat("gave version ", split.candidate, " ", split.percent, "% of ", split.alias,
                        split.shadow ? " as a shadow" : " as a canary");
  };
  RETURN_IF_ERROR(AboutModel(ref.name, app.models().Change(ref.name, request.actor, edit)));
  return split;
}

absl::StatusOr<Promotion> Promote(App& app, PromotionRequest request,
                                  absl::FunctionRef<bool()> cancelled) {
  // First, so that a temporary upload is deleted whatever else is wrong.
  std::unique_ptr<DataReader> reader;
  if (request.data) {
    ASSIGN_OR_RETURN(reader, DataReader::Open(app, *std::move(request.data)));
  }
  ASSIGN_OR_RETURN(const ModelRef ref, ParseModelRef(request.candidate));
  RETURN_IF_ERROR(CheckAlias(request.alias));
  if (!(request.confidence >= 0.5 && request.confidence < 1))
    return Invalid("the confidence must be at least 0.5 and below 1, such as 0.95");
  absl::StatusOr<Promotion> result = Judge(app, ref, request, reader.get(), cancelled);
  RETURN_IF_ERROR(AboutModel(ref.name, result.status()));
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const Contest now,
                     FindContest(sql, {ref.name, result->candidate.version}, request.alias));
    if (now.incumbent.number != result->incumbent.version)
      return absl::AbortedError("the alias was moved meanwhile; try again");
    if (result->promoted) SetAlias(sql, model, request.alias, now.candidate.number);
    return absl::StrFormat("%s version %d to %s: %s %.4g against version %d's %.4g, on %d rows",
                           result->promoted ? "promoted" : "refused to promote",
                           now.candidate.number, request.alias, result->measure,
                           result->candidate_loss, now.incumbent.number, result->incumbent_loss,
                           result->rows);
  };
  RETURN_IF_ERROR(AboutModel(ref.name, app.models().Change(ref.name, request.actor, edit)));
  return result;
}

}  // namespace learnd
