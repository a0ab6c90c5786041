#include <fstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/support/served.h"

namespace learnd {
namespace {

using Reference = ServedTest;

TEST_F(Reference, TheLearnersPageMatchesTheDeclarations) {
  std::string page =
      "# Learners\n\nThis page is generated from the declarations, as `learnctl learners` is. Set "
      "a "
      "parameter with\n`--set NAME=VALUE`.\n";
  for (const client::LearnerInfo& learner : Must(Client().ListLearners())) {
    absl::StrAppend(&page, "\n## ", learner.name, "\n\n", learner.summary,
                    "\n\nTasks: ", absl::StrJoin(learner.tasks, ", "),
                    learner.online ? ". Learns online." : ".",
                    "\n\n| Parameter | Default | Values | |\n| --- | --- | --- | --- |\n");
    for (const auto& [name, type, default_value, allowed, help] : learner.parameters) {
      absl::StrAppend(
          &page, "| `", name, "` | ", default_value, " | ", allowed.empty() ? type : allowed, " | ",
          absl::StrReplaceAll(help, {{"|", "\\|"}, {"<", "\\<"}, {"*", "\\*"}}), " |\n");
    }
  }
  const std::string path = BuiltProgram("../../../docs/learners.md");
  if (std::getenv("LEARND_UPDATE_DOCS") != nullptr) std::ofstream(path) << page;
  EXPECT_EQ(ReadFile(path), page) << "run with LEARND_UPDATE_DOCS=1 to rewrite the page";
}

}  // namespace
}  // namespace learnd
