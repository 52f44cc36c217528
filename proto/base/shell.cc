#include "proto/base/shell.h"

#include "proto/base/strings.h"

namespace archmux {
namespace {

constexpr std::string_view kNameCharacters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

bool is_character_in(char c, std::string_view characters) { return characters.contains(c); }

std::optional<ShellWord> read_word(std::string_view command, size_t position) {
  ShellWord word{.begin = position};
  char quote = 0;
  for (; position < command.size() && (quote != 0 || !is_character_in(command[position], " \t"));
       ++position) {
    char c = command[position];
    char next = position + 1 < command.size() ? command[position + 1] : '\0';
    if (quote != 0 && c == quote) {
      quote = 0;
    } else if (quote == '\'') {
      word.value += c;
    } else if (c == '\\' && next != 0 && (quote == 0 || is_character_in(next, "$`\"\\"))) {
      word.value += command[++position];
    } else if (quote == 0 && is_character_in(c, "\"'")) {
      quote = c;
    } else if (quote == 0 && (is_character_in(c, ";|&<>()\n") || (c == '#' && position == word.begin))) {
      return std::nullopt;
    } else {
      bool substitutes = is_character_in(c, "$`");
      word.multiplies |= quote == 0 && (substitutes || is_character_in(c, "*?["));
      word.expands |= substitutes || word.multiplies;
      word.value += c;
    }
  }
  if (quote != 0) return std::nullopt;
  word.end = position;
  return word;
}

}  // namespace

std::optional<std::vector<ShellWord>> split_shell_words(std::string_view command) {
  std::vector<ShellWord> words;
  for (size_t position = 0;
       (position = command.find_first_not_of(" \t", position)) != std::string_view::npos;) {
    auto word = read_word(command, position);
    if (!word) return std::nullopt;
    position = word->end;
    words.push_back(std::move(*word));
  }
  return words;
}

std::optional<Strings> find_expanded_variables(const std::vector<ShellWord>& words) {
  Strings names;
  for (const ShellWord& word : words) {
    if (word.value.starts_with('~')) names.emplace_back("HOME");
    if (!word.expands) continue;
    if (word.value.contains('`')) return std::nullopt;
    for (size_t position = 0; (position = word.value.find('$', position)) != std::string::npos;) {
      position += word.value[position + 1] == '{' ? 2 : 1;
      std::string name =
          word.value.substr(position, word.value.find_first_not_of(kNameCharacters, position) - position);
      // The shell computes these variables instead of reading them from the environment.
      if (name.empty() || name.ends_with("RANDOM") || starts_with_any(name, {"BASH", "EPOCH"}) ||
          is_any_of(name, {"SECONDS", "PPID", "PWD", "HOSTNAME", "UID", "EUID"}))
        return std::nullopt;
      names.push_back(std::move(name));
    }
  }
  return names;
}

std::string quote_for_shell(std::string_view text) { return "'" + replace_all(text, "'", "'\\''") + "'"; }

bool may_shell_change(std::string_view assignment) {
  std::string_view name = assignment.substr(0, assignment.find('='));
  return name.empty() || name == assignment ||
         name.find_first_not_of(kNameCharacters) != std::string_view::npos || parse_leading_number(name) ||
         is_any_of(name, {"IFS", "OPTIND", "PPID"});
}

}  // namespace archmux
