#include "server/app/visible.h"

#include <algorithm>

#include "server/app/datasets.h"
#include "server/app/overview.h"

namespace learnd {
namespace {

const std::string& NameOf(const ModelSummary& summary) { return summary.model.name; }
const std::string& NameOf(const DatasetRecord& dataset) { return dataset.name; }

bool Sees(const Caller& caller, const JobRecord& job) {
  return job.model.empty() ? !caller.limited() || job.actor == caller.name()
                           : caller.Sees(job.model);
}

template <class Item>
absl::StatusOr<std::vector<Item>> VisiblePage(
    App& app, const Caller& caller, std::string after,
    absl::StatusOr<std::vector<Item>> (*list)(App&, const std::string&)) {
  while (true) {
    ASSIGN_OR_RETURN(std::vector<Item> page, list(app, after));
    if (page.empty()) return page;
    after = NameOf(page.back());
    std::erase_if(page, [&](const Item& item) { return !caller.Sees(NameOf(item)); });
    if (!page.empty()) return page;
  }
}

}  // namespace

absl::StatusOr<std::vector<ModelSummary>> VisibleModels(App& app, const Caller& caller,
                                                        const std::string& after) {
  return VisiblePage<ModelSummary>(app, caller, after, ListModels);
}

absl::StatusOr<std::vector<DatasetRecord>> VisibleDatasets(App& app, const Caller& caller,
                                                           const std::string& after) {
  return VisiblePage<DatasetRecord>(app, caller, after, ListDatasets);
}

absl::StatusOr<std::vector<JobRecord>> VisibleJobs(App& app, const Caller& caller) {
  ASSIGN_OR_RETURN(std::vector<JobRecord> jobs, app.jobs().List());
  std::erase_if(jobs, [&](const JobRecord& job) { return !Sees(caller, job); });
  return jobs;
}

std::vector<Gauge> VisibleGauges(App& app, const Caller& caller) {
  std::vector<Gauge> gauges = ReadGauges(app);
  std::erase_if(gauges, [&](const Gauge& gauge) {
    return std::ranges::any_of(gauge.labels, [&](const auto& label) {
      return label.first == "model" && !caller.Sees(label.second);
    });
  });
  return gauges;
}

absl::Status CheckJob(App& app, const Caller& caller, uint64_t id) {
  if (!caller.limited()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const JobRecord job,
                   app.database().ReadValue([&](Sql& sql) { return FindJob(sql, id); }));
  if (Sees(caller, job)) return absl::OkStatus();
  if (job.model.empty())
    return absl::PermissionDeniedError(absl::StrCat("job ", id, " is another token's"));
  return absl::PermissionDeniedError(
      absl::StrCat("job ", id, " trains a model that this token is not for"));
}

}  // namespace learnd
