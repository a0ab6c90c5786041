#include "client/cli/shared_options.h"

#include "absl/strings/match.h"
#include "client/files/input.h"
#include "client/files/written_dates.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

// The text of a recipe, which the server parses.
absl::StatusOr<std::string> ReadRecipe(const std::string& path) {
  constexpr size_t kLongest = 1 << 20;
  ASSIGN_OR_RETURN(std::unique_ptr<Input> input, OpenInput(path));
  ASSIGN_OR_RETURN(input, DecodeText(std::move(input), ""));
  RETURN_IF_ERROR(input->Fill(kLongest));
  if (!input->ended()) return Invalid(input->name(), " is over 1 MiB, so it is not a recipe");
  if (input->data().empty()) return Invalid(input->name(), " is empty");
  return std::string(input->data());
}

}  // namespace

CLI::App& SharedOptions::Add(CLI::App& parent, const char* name, const char* help,
                             Command* command) {
  return *parent.add_subcommand(name, help)->callback([this, command] { command_ = command; });
}

void SharedOptions::Positional(CLI::App& command, const char* name, std::string& value,
                               const char* help) {
  command.add_option(name, value, help)->required()->type_name("");
}

CLI::Option* SharedOptions::Each(CLI::App& command, const char* name, const char* value_name,
                                 const char* help, const Setter& set) {
  const auto set_all = [this, name, set](const CLI::results_t& values) {
    for (const std::string& value : values) problem_.Update(WithContext(name, set(value)));
    return true;
  };
  return command.add_option(name, set_all, help)->type_name(value_name)->take_all();
}

CLI::Option* SharedOptions::EachPair(CLI::App& command, const char* name, const char* value_name,
                                     const char* help, const PairSetter& set) {
  return Each(command, name, value_name, help, [=](const std::string& pair) {
    // It is the column's name that may have an equals sign of its own.
    const size_t sign = absl::StartsWith(value_name, "COL") ? pair.rfind('=') : pair.find('=');
    if (sign == std::string::npos || sign == 0)
      return Invalid(Quoted(pair), " is not ", value_name);
    return set(pair.substr(0, sign), pair.substr(sign + 1));
  });
}

SharedOptions::Setter SharedOptions::AppendTo(std::vector<std::string>& list) {
  return [&list](const std::string& value) {
    list.push_back(value);
    return absl::OkStatus();
  };
}

SharedOptions::PairSetter SharedOptions::InsertInto(std::map<std::string, std::string>& map) {
  return [&map](const std::string& key, const std::string& value) {
    if (map.emplace(key, value).first->second == value) return absl::OkStatus();
    return Invalid(Quoted(key), " is given twice");
  };
}

SharedOptions::Setter SharedOptions::SetMark(std::optional<char>& mark, absl::string_view allowed) {
  return [&mark, allowed](const std::string& typed) {
    const std::string value = typed == "tab" || typed == "\\t" ? "\t" : typed;
    if (value.size() != 1 || !absl::StrContains(allowed, value)) {
      return Invalid(Quoted(typed), " is not one of the characters ", Quoted(allowed));
    }
    mark = value[0];
    return absl::OkStatus();
  };
}

void SharedOptions::AddConnectOptions() {
  // No option takes the token itself, since other users can read a command line.
  if (const char* token = std::getenv("LEARND_TOKEN")) connect_.token = token;
  const auto add = [this](const char* name, const char* variable, std::string& value,
                          const char* help) {
    return app_.add_option(name, value, help)
        ->envname(variable)
        ->type_name("FILE")
        ->take_last()
        ->group("Security");
  };
  add("--token-file", "LEARND_TOKEN_FILE", connect_.token_file, "Or set LEARND_TOKEN");
  add("--tls-ca", "LEARND_TLS_CA", connect_.ca_file, "The server's certificate or authority");
  add("--client-cert", "LEARND_CLIENT_CERT", connect_.certificate_file, "For mutual TLS");
  add("--client-key", "LEARND_CLIENT_KEY", connect_.key_file, "Its key");
  add("--server-name", "LEARND_SERVER_NAME", connect_.server_name,
      "The name in the server's certificate")
      ->type_name("NAME");
  app_.add_flag_function(
          "--tls,!--no-tls", [this](int64_t count) { connect_.tls = count > 0; },
          "By default, TLS is used beyond loopback and with the options above")
      ->envname("LEARND_TLS")
      ->group("Security");
}

void SharedOptions::AddModel(CLI::App& command) {
  Positional(command, "MODEL", arguments_.model, "NAME, NAME@VERSION or NAME@ALIAS");
}

void SharedOptions::AddData(CLI::App& command) {
  ReadOptions& read = arguments_.read;
  Positional(command, "DATA", arguments_.data, "A file, - for standard input, or dataset:NAME");
  command.option_defaults()->group("Reading files");
  Each(command, "--format", "NAME", "csv, tsv, jsonl, libsvm, idx or baskets",
       [&read](const std::string& name) -> absl::Status {
         ASSIGN_OR_RETURN(read.format, ParseFileFormat(name));
         return absl::OkStatus();
       });
  EachPair(command, "--type", "COL=TYPE", "Read a column as number, category or text",
           [&read](const std::string& column, const std::string& type) -> absl::Status {
             ASSIGN_OR_RETURN(read.use.types[column], ParseTypeName(type));
             return absl::OkStatus();
           });
  command.add_option("--encoding", read.encoding, "Such as windows-1252")->type_name("NAME");
  command.add_option("--labels", read.labels, "The labels of an IDX file")->type_name("FILE");
  Each(command, "--missing", "WORD", "Also means a missing value", AppendTo(read.missing));
  Each(command, "--literal", "WORD", "Is a value, though it usually means a missing one",
       AppendTo(read.literal));
  Each(command, "--delimiter", "CHAR", "Separates cells", SetMark(read.delimiter, ",;|: \t^~"));
  Each(command, "--decimal", "CHAR", "The decimal mark: . or ,", SetMark(read.decimal_mark, ".,"));
  Each(command, "--dates", "ORDER", "Of day, month and year: dmy, mdy or ymd",
       [&read](const std::string& order) {
         read.date_order = order;
         return CheckDateOrder(order);
       });
  command.add_flag_function(
      "--quotes,!--no-quotes", [&read](int64_t count) { read.quotes = count > 0; },
      "Whether quote marks enclose cells");
  CLI::Option* header = command.add_option_function<uint32_t>(
      "--header-line", [&read](uint32_t line) { read.header_line = line; },
      "The line that has the columns' names");
  header->type_name("N")->check(CLI::Range(1, 1000).description(""));
  command
      .add_flag_callback(
          "--no-header", [&read] { read.header_line = 0; },
          "Name the columns column1, column2, ...")
      ->excludes(header);
  command.option_defaults()->group("Options");
}

void SharedOptions::AddRoles(CLI::App& command) {
  const PairSetter set_role = InsertInto(arguments_.read.use.roles);
  Each(command, "--target", "COL", "The column to predict", std::bind_front(set_role, kTargetRole));
  EachPair(command, "--role", "ROLE=COL", "Give a column a role, such as weight", set_role);
}

void SharedOptions::AddColumnUse(CLI::App& command) {
  AddRoles(command);
  Each(command, "--ignore", "COL", "Leave a column out", AppendTo(arguments_.read.use.ignored));
}

void SharedOptions::AddRecipe(CLI::App& command) {
  AddColumnUse(command);
  CLI::Option* learner =
      command.add_option("--learner", arguments_.recipe.learner,
                         "One of `learnctl learners`, or a recipe: voting(forest(trees=50), knn)");
  learner->type_name("NAME");
  Each(command, "--recipe", "FILE", "Read such a recipe from a file",
       [this](const std::string& path) -> absl::Status {
         ASSIGN_OR_RETURN(arguments_.recipe.learner, ReadRecipe(path));
         return absl::OkStatus();
       })
      ->excludes(learner);
  EachPair(command, "--set", "KEY=VALUE", "Set a parameter of the learner",
           InsertInto(arguments_.recipe.parameters));
}

void SharedOptions::AddLivePolicy(CLI::App& command) {
  CLI::Option* replace = command.add_flag_callback(
      "--replace-live", [this] { arguments_.live = LivePolicy::kReplace; },
      "Freeze the live head as a version, and serve the new one");
  command
      .add_flag_callback(
          "--keep-live", [this] { arguments_.live = LivePolicy::kKeep; },
          "Add the version, but go on serving the live head")
      ->excludes(replace);
}

void SharedOptions::AddDetach(CLI::App& command) {
  command.add_flag("--detach", arguments_.detach, "Start the job without waiting for it");
}

}  // namespace learnd::client
