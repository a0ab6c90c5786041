#include "client/cli/report/page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/results.h"

namespace learnd::client {

std::string ReportPage(const std::string& model, const Job& job) {
  const auto quote = [](std::string* out, const std::string& note) { *out += JsonString(note); };
  const std::string data =
      absl::StrCat(R"({"model":)", JsonString(model), R"(,"notes":[)",
                   absl::StrJoin(job.notes, ",", quote), R"(],"findings":)", job.findings, "}");
  // Without a "<", nothing in the data can end its script element.
  return absl::StrReplaceAll(ReportTemplate(),
                             {{"REPORT_DATA", absl::StrReplaceAll(data, {{"<", "\\u003c"}})}});
}

}  // namespace learnd::client
