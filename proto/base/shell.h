// Splits a simple shell command into words, without running or expanding it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archmux {

struct ShellWord {
  std::string value;  // Without its quotes.
  size_t begin = 0;   // Its span in the command.
  size_t end = 0;
  bool expands = false;     // The shell performs an expansion, so the tool does not receive `value`.
  bool multiplies = false;  // The expansion is unquoted, so it may yield several words.
};

// Returns nullopt unless `command` is one program with arguments: no pipe, list or redirection.
std::optional<std::vector<ShellWord>> split_shell_words(std::string_view command);

// Returns the names of the variables that the shell expands in `words`. Returns nullopt if the expansion
// depends on anything else, such as a command's output.
std::optional<std::vector<std::string>> find_expanded_variables(const std::vector<ShellWord>& words);

std::string quote_for_shell(std::string_view text);

// Whether /bin/sh may remove or reset the environment variable in `assignment`, which is NAME=value.
bool may_shell_change(std::string_view assignment);

}  // namespace archmux
