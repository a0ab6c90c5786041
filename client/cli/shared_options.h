#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace learnd::client {

// Declares the options that several commands share, and holds what was typed.
class SharedOptions {
 protected:
  using Setter = std::function<absl::Status(const std::string&)>;
  using PairSetter = std::function<absl::Status(const std::string&, const std::string&)>;

  CLI::App& Add(CLI::App& parent, const char* name, const char* help, Command* command);
  static void Positional(CLI::App& command, const char* name, std::string& value, const char* help);
  // An option that takes one value, and may be repeated.
  CLI::Option* Each(CLI::App& command, const char* name, const char* value_name, const char* help,
                    const Setter& set);
  CLI::Option* EachPair(CLI::App& command, const char* name, const char* value_name,
                        const char* help, const PairSetter& set);
  static Setter AppendTo(std::vector<std::string>& list);
  static PairSetter InsertInto(std::map<std::string, std::string>& map);
  static Setter SetMark(std::optional<char>& mark, absl::string_view allowed);
  void AddConnectOptions();
  void AddModel(CLI::App& command);
  void AddData(CLI::App& command);
  void AddRoles(CLI::App& command);
  void AddColumnUse(CLI::App& command);
  void AddRecipe(CLI::App& command);
  void AddLivePolicy(CLI::App& command);
  void AddDetach(CLI::App& command);

  CLI::App app_{"Trains, queries and manages the models of a learnd server.", "learnctl"};
  ConnectOptions connect_;
  Arguments arguments_;
  Command* command_ = nullptr;
  absl::Status problem_;
};

}  // namespace learnd::client
