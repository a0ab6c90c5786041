// learnctl's command line.

#include <malloc.h>

#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "client/cli/shared_options.h"
#include "client/cli/terminal.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr int kUsageError = 2;

// Declares the commands and their own options, and runs the one that was typed.
class CommandLine : SharedOptions {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1)->fallthrough();
    app_.set_version_flag("--version", LEARND_VERSION);
    app_.add_option("--server", server_, "The server's address")
        ->type_name("HOST:PORT")
        ->envname("LEARND_SERVER")
        ->take_last()
        ->capture_default_str();
    app_.add_flag("--json", arguments_.json, "Print the result as JSON");
    AddConnectOptions();
    AddLearningCommands();
    AddAnalysisCommands();
    AddDatasetCommands();
    AddModelCommands();
    AddJobCommands();
    AddSpamCommands();
  }

  int Run(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ExtrasError&) {
      problem_.Update(Invalid("there is no command or option ",
                              Quoted(app_.remaining(/*recurse=*/true).at(0)), " here"));
    } catch (const CLI::ParseError& error) {
      problem_.Update(Invalid(error.what()));
    }
    if (!absl::StrContains(server_, ':')) {
      problem_.Update(
          Invalid("the server ", Quoted(server_), " is not HOST:PORT, such as ", kDefaultServer));
    }
    if (!problem_.ok()) {
      Note(absl::StrCat("learnctl: ", problem_.message(), "; --help shows the usage"));
      return kUsageError;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kUsageError;
    }
    client_ = Client::Connect(server_, connect_);
    const absl::Status status = client_.ok() ? command_(*client_, arguments_) : client_.status();
    HideProgress();
    if (status.ok()) return 0;
    const char* advice = absl::StartsWith(status.message(), "no server answers")
                             ? "; start learnd, or say where it is with --server or LEARND_SERVER"
                             : "";
    for (const absl::string_view line :
         absl::StrSplit(absl::StrCat(status.message(), advice), '\n')) {
      Note(absl::StrCat("learnctl: ", line));
    }
    return 1;
  }

 private:
  void AddLearningCommands() {
    Add(app_, "status", "Show the server's state", RunStatus);
    Add(app_, "learners", "List the learners, or show one's parameters", RunLearners)
        .add_option("NAME", arguments_.name, "A learner")
        ->type_name("");

    CLI::App& train = Add(app_, "train", "Fit a new version of a model", RunTrain);
    Positional(train, "MODEL", arguments_.model, "The model's name");
    AddRecipe(train);
    AddLivePolicy(train);
    AddDetach(train);
    AddData(train);

    CLI::App& predict = Add(app_, "predict", "Print a prediction for each row, as CSV", RunPredict);
    AddModel(predict);
    predict
        .add_option("--interval", arguments_.predict.interval,
                    "Add bounds with this coverage, such as 0.95")
        ->type_name("SHARE");
    predict.add_flag("--explain", arguments_.predict.explain, "Add columns that say why");
    predict.add_flag("--keep", arguments_.predict.keep,
                     "Add prediction_id, by which labels can be sent later");
    predict
        .add_option("--min-position", arguments_.predict.min_position,
                    "Fail unless the live head has reached this position")
        ->type_name("N");
    predict.add_option("--top", arguments_.predict.top, "Suggest this many items")->type_name("K");
    AddData(predict);

    CLI::App& sample =
        Add(app_, "sample", "Print synthetic rows from a generative model, as CSV", RunSample);
    AddModel(sample);
    sample.add_option("-n,--rows", arguments_.rows, "How many; by default 10")
        ->type_name("N")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
    sample.add_option("--seed", arguments_.seed, "Another seed gives other rows")->type_name("N");

    CLI::App& evaluate = Add(app_, "evaluate", "Score a model on labelled rows", RunEvaluate);
    AddModel(evaluate);
    AddRoles(evaluate);
    evaluate
        .add_option("--positive", arguments_.positive_label,
                    "Of two labels, the one that precision and recall are of; or the "
                    "label of anomalies")
        ->type_name("LABEL");
    AddData(evaluate);

    CLI::App& stream =
        Add(app_, "stream", "Teach a live model row by row, creating it if need be", RunStream);
    Positional(stream, "MODEL", arguments_.model, "The model's name");
    AddRecipe(stream);
    stream.add_option("--producer", arguments_.producer, "The name under which progress is kept")
        ->type_name("ID");
    stream.add_option("--batch-size", arguments_.batch_size, "The most rows in one message")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000'000).description(""));
    stream
        .add_flag("--late", arguments_.late_labels,
                  "The rows are labels for predictions, named by prediction_id")
        ->excludes("--learner", "--set");
    AddData(stream);

    CLI::App& describe = Add(app_, "describe", "Show what a model has learned", RunDescribe);
    AddModel(describe);
    describe.add_flag("--graphviz", arguments_.graphviz, "Write a tree in Graphviz's DOT language");
  }

  // An option of an analysis, which the server checks. With no `value_name` it is a flag.
  void AddQuestion(CLI::App& command, const char* name, const char* key, const char* value_name,
                   const char* help) {
    if (value_name == nullptr) {
      command.add_flag_callback(name, [this, key] { arguments_.analysis[key] = "true"; }, help);
    } else {
      Each(command, name, value_name, help, std::bind_front(InsertInto(arguments_.analysis), key));
    }
  }

  // A command that takes [MODEL] DATA, and validates a recipe.
  CLI::App& AddStudy(const char* name, const char* help, const char* model_help, Command* run) {
    CLI::App& command = *app_.add_subcommand(name, help)->callback([this, name, run] {
      command_ = run;
      arguments_.name = name;
      if (arguments_.data.empty()) std::swap(arguments_.data, arguments_.model);
      if (arguments_.data.empty()) problem_.Update(Invalid("DATA is required"));
    });
    command.add_option("MODEL", arguments_.model, model_help)->type_name("");
    AddRecipe(command);
    AddQuestion(command, "--folds", "folds", "K", "How many folds");
    AddQuestion(command, "--holdout", "holdout", "SHARE", "Hold out this share once instead");
    AddQuestion(command, "--split", "split", "KIND", "random, stratified, group or time");
    AddQuestion(command, "--positive", "positive", "LABEL", "The one of two labels to be found");
    AddQuestion(command, "--seed", "seed", "N", "Another seed holds out other rows");
    AddData(command);
    command.get_option("DATA")->required(false);
    return command;
  }

  void AddAnalysisCommands() {
    const auto add = [this](const char* name, const char* help) -> CLI::App& {
      return *Add(app_, name, help, RunAnalysis).preparse_callback([this, name](size_t /*words*/) {
        arguments_.name = name;
      });
    };
    CLI::App& profile = add("profile", "Describe a table, and flag what would mislead a learner");
    AddColumnUse(profile);
    AddData(profile);

    constexpr char kInPlaceOfLearner[] = "A stored model, in place of --learner";
    CLI::App& cv = AddStudy("cv", "Estimate a learner's quality by cross-validation",
                            kInPlaceOfLearner, RunAnalysis);
    AddQuestion(cv, "--leave-one-out", "leave_one_out", nullptr, "A fold for each row or group");

    CLI::App& tune = AddStudy("tune", "Search for a learner's best parameters or threshold",
                              "Store the result as a new version of this", RunTune);
    Each(tune, "--search", "KEY=VALUES", "Values to try, as k=1,3,9 or c=0.1..100",
         [this](const std::string& dimension) {
           std::string& space = arguments_.analysis["space"];
           absl::StrAppend(&space, space.empty() ? "" : "; ", dimension);
           return absl::OkStatus();
         });
    AddQuestion(tune, "--method", "method", "NAME", "grid, random or halving");
    AddQuestion(tune, "--trials", "trials", "N", "The most settings to try");
    AddQuestion(tune, "--points", "points", "N", "How many values a grid takes from a range");
    AddQuestion(tune, "--path", "path", nullptr, "Show the coefficients at each value");
    AddQuestion(tune, "--threshold", "threshold", "GOAL", "See `learnctl learners tune`");
    AddLivePolicy(tune);

    CLI::App& diagnose = AddStudy("diagnose", "Say why a learner or a chain is no better",
                                  kInPlaceOfLearner, RunAnalysis);
    AddQuestion(diagnose, "--vary", "vary", "KEY=VALUES", "The validation curve's parameter");

    CLI::App& explain = add("explain", "Show what a model's predictions owe to each column");
    AddModel(explain);
    AddRoles(explain);
    AddQuestion(explain, "--rows", "rows", "N", "How many rows to explain; by default 5");
    AddQuestion(explain, "--positive", "positive", "LABEL", "The one of two labels to explain");
    AddData(explain);

    CLI::App& report = AddStudy("report", "Write one HTML page about the data and a model",
                                kInPlaceOfLearner, RunReport);
    report.add_option("-o,--output", arguments_.file, "By default report.html")->type_name("FILE");

    for (CLI::App* command : {&cv, &tune})
      AddQuestion(*command, "--test", "test", "SHARE", "Set this share aside for a final test");
    for (CLI::App* command : {&tune, &diagnose, &explain, &report})
      AddQuestion(*command, "--metric", "metric", "NAME", "By default log_loss or rmse");
    for (CLI::App* command : {&profile, &cv, &tune, &diagnose, &explain}) AddDetach(*command);
  }

  CLI::App& AddGroup(const char* name, const char* help) {
    return *app_.add_subcommand(name, help);
  }

  void AddDatasetCommands() {
    CLI::App& group = AddGroup("dataset", "Keep data on the server");
    CLI::App& put = Add(group, "put", "Store data, for use as dataset:NAME", RunDatasetPut);
    Positional(put, "NAME", arguments_.name, "A data set of this name is replaced");
    AddColumnUse(put);
    AddData(put);
    Add(group, "list", "List the data sets", RunDatasetList);
    Positional(Add(group, "delete", "Delete a data set", RunDatasetDelete), "NAME", arguments_.name,
               "A data set");
  }

  void AddModelCommands() {
    CLI::App& group = AddGroup("model", "Manage models, versions and aliases");
    Add(group, "list", "List the models", RunModelList);
    AddModel(Add(group, "show", "Show a model's versions, aliases and columns", RunModelShow));

    CLI::App& alias = Add(group, "alias", "Point an alias at a version", RunModelAlias);
    AddModel(alias);
    Positional(alias, "ALIAS", arguments_.name, "Such as production");

    CLI::App& save = Add(group, "export", "Write a model to a file", RunModelExport);
    AddModel(save);
    Positional(save, "FILE", arguments_.file, "A path, or - for standard output");

    CLI::App& load =
        Add(group, "import", "Add an exported, XGBoost or LightGBM model as a new version",
            RunModelImport);
    Positional(load, "MODEL", arguments_.model, "The name to add it to");
    Positional(load, "FILE", arguments_.file, "A path, or - for standard input");
    AddLivePolicy(load);

    CLI::App& chain =
        Add(group, "chain", "Join stored models, each feeding the next", RunModelChain);
    Positional(chain, "MODEL", arguments_.model, "The name to add it to");
    chain.add_option("STAGE", arguments_.stages, "COLUMN=MODEL for each but the last, then MODEL")
        ->required()
        ->type_name("");
    AddLivePolicy(chain);

    AddModel(Add(group, "delete", "Delete a model, one version or one alias", RunModelDelete));
    AddUndoCommands(group);
    AddPromotionCommands(group);
  }

  void AddUndoCommands(CLI::App& group) {
    CLI::App& watch = Add(app_, "watch", "Follow a model's quality and drift", RunWatch);
    AddModel(watch);
    watch.add_option("--every", arguments_.every_seconds, "By default 2")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.01, 1e6).description(""));
    watch.add_option("--count", arguments_.count, "Stop after this many lines")->type_name("N");

    const auto add = [&](const char* name, const char* help, Command* command) -> CLI::App& {
      CLI::App& added = Add(group, name, help, command);
      Positional(added, "MODEL", arguments_.model, "The model's name");
      return added;
    };
    add("history", "Show who changed what, and how far back one can go", RunModelHistory);
    add("freeze", "Add the live head's present state as a version", RunModelFreeze);

    CLI::App& rollback =
        add("rollback", "Rebuild the live head without some updates", RunModelRollback);
    RollbackOptions& options = arguments_.rollback;
    const auto add_moment = [&](const char* name, std::optional<Moment>& moment, const char* help) {
      Each(rollback, name, "POSITION|TIME", help,
           [&moment](const std::string& text) -> absl::Status {
             ASSIGN_OR_RETURN(moment, ParseMoment(text));
             return absl::OkStatus();
           })
          ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    };
    add_moment("--to", options.to, "Go back to the state as it was then");
    rollback.add_option("--without-producer", options.without_producer, "Leave out its rows")
        ->type_name("ID");
    rollback.add_option("--without-user", options.without_user, "Leave out their rows")
        ->type_name("NAME");
    // An empty name, as from an unset variable, would otherwise choose everybody's rows.
    for (const char* name : {"--without-producer", "--without-user"})
      rollback.get_option(name)->check(
          [](const std::string& text) { return text.empty() ? "the name is empty" : ""; });
    add_moment("--since", options.since, "Leave out only rows after this");
    add_moment("--until", options.until, "Leave out only rows before this");
    rollback.add_flag("--undo", options.undo, "Take back the latest rollback");
    rollback.add_flag("--preview", options.preview, "Store the result as a version instead");

    CLI::App& guard =
        add("guard", "Serve the last good state if the live head's loss rises", RunModelGuard);
    guard
        .add_option_function<double>(
            "--factor", [this](double factor) { arguments_.guard = factor; },
            "By how much; by default 2")
        ->type_name("X");
    guard.add_flag_callback(
             "--off", [this] { arguments_.guard = 0; }, "Remove the guard")
        ->excludes("--factor");
    guard
        .add_flag_callback(
            "--release", [this] { arguments_.guard.reset(); }, "Let the live head answer again")
        ->excludes("--factor", "--off");
  }

  void AddPromotionCommands(CLI::App& group) {
    CLI::App& split =
        Add(group, "split", "Give a version a share of an alias's calls", RunModelSplit);
    CLI::App& promote = Add(
        group, "promote", "Move an alias to a version that is shown to be better", RunModelPromote);
    for (CLI::App* command : {&split, &promote}) {
      Positional(*command, "MODEL", arguments_.model,
                 "The candidate: NAME@VERSION, or NAME for the latest");
      Positional(*command, "ALIAS", arguments_.name, "Such as production");
    }
    const auto add_share = [&](const char* name, bool shadow, const char* help) {
      const auto set = [this, shadow](double percent) {
        arguments_.percent = percent;
        arguments_.shadow = shadow;
      };
      return split.add_option_function<double>(name, set, help)->type_name("PERCENT");
    };
    add_share("--shadow", true, "It predicts these calls too, unseen");
    add_share("--canary", false, "It answers these calls")->excludes("--shadow");
    split.add_flag_callback(
             "--off", [this] { arguments_.percent = 0; }, "End the split")
        ->excludes("--shadow", "--canary");

    AddRoles(promote);
    promote.add_option("--confidence", arguments_.confidence, "By default 0.95")
        ->type_name("SHARE");
    AddData(promote);
    promote.get_option("DATA")->required(false)->description(
        "Labelled rows; by default the late labels of the split");
  }

  void AddSpamCommands() {
    CLI::App& group = AddGroup("spam", "Check mail, and teach the spam filter");
    group.preparse_callback([this](size_t /*words*/) { arguments_.model = kDefaultSpamModel; });
    CLI::App& check = Add(group, "check", "Print a verdict for each message", RunSpamCheck);
    CLI::App& learn = Add(group, "learn", "Learn messages as spam or as ham", RunSpamLearn);
    CLI::App& forget = Add(group, "forget", "Take back the learning of messages", RunSpamForget);
    CLI::App& replay =
        Add(group, "replay", "Score and then learn each message of an index", RunSpamReplay);
    for (CLI::App* command : {&check, &learn, &forget})
      command
          ->add_option("PATH", arguments_.paths,
                       "A message, an mbox or a folder; by default standard input")
          ->type_name("");
    Positional(replay, "INDEX", arguments_.data, "Lines of spam PATH or ham PATH");
    // These may come before the command's name too.
    for (CLI::App* command : {&group, &check, &learn, &forget, &replay}) {
      command->add_option("--model", arguments_.model, "By default spam")->type_name("NAME");
      command->add_option("--user", arguments_.user, "Whose mail it is")->type_name("NAME");
    }
    for (CLI::App* command : {&learn, &replay}) {
      EachPair(*command, "--set", "KEY=VALUE", "Set a parameter of a new model",
               InsertInto(arguments_.recipe.parameters));
    }
    check.add_flag("--explain", arguments_.predict.explain, "Show the words that counted most");
    learn.add_flag_callback(
        "--spam", [this] { arguments_.label = SpamLabel::kSpam; }, "They are spam");
    learn
        .add_flag_callback(
            "--ham", [this] { arguments_.label = SpamLabel::kHam; }, "They are not")
        ->excludes("--spam");
    replay.add_option("--scores", arguments_.file, "Write each probability of spam here")
        ->type_name("FILE");
  }

  void AddJobCommands() {
    CLI::App& group = AddGroup("job", "Follow and cancel trainings and analyses");
    Add(group, "list", "List the latest jobs", RunJobList);
    for (CLI::App* command : {&Add(group, "watch", "Wait for a job to end", RunJobWatch),
                              &Add(group, "cancel", "Stop a job", RunJobCancel)}) {
      command->add_option("ID", arguments_.job, "The job's number")
          ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
          ->required()
          ->type_name("");
    }
  }

  std::string server_ = kDefaultServer;
  absl::StatusOr<Client> client_;
};

}  // namespace
}  // namespace learnd::client

int main(int count, char** words) {
  // Blocks of about a megabyte come and go all the time. Returning each to the kernel would spend
  // more on page faults than on parsing.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  // Debian's Abseil would check the order of every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Shutting gRPC down would take a third of a short command's time.
  learnd::client::CommandLine command_line;
  const int code = command_line.Run(count, words);
  std::cout.flush();
  std::quick_exit(code);
}
