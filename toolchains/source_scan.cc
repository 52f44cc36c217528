#include "toolchains/source_scan.h"

#include <cctype>
#include <cstring>

#include "proto/base/strings.h"
#include "toolchains/tool_names.h"

namespace archmux {
namespace {

bool is_identifier_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_';
}

// Whether `text` has the whole word `identifier` at a position for which `accepts(preceding_text)` holds.
template <typename Predicate>
bool has_identifier(std::string_view text, std::string_view identifier, Predicate accepts) {
  for (const char* next = text.begin(); next != text.end();) {
    const auto* match =
        static_cast<const char*>(::memmem(next, text.end() - next, identifier.data(), identifier.size()));
    if (match == nullptr) break;
    next = match + identifier.size();
    bool is_whole = (match == text.begin() || !is_identifier_character(match[-1])) &&
                    (next == text.end() || !is_identifier_character(*next));
    if (is_whole && accepts(std::string_view(text.begin(), match))) return true;
  }
  return false;
}

// Removes trailing spaces and line continuations from `text`.
std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\\\r\n") + 1);
}

// Shell arithmetic names a variable without a dollar sign.
bool expands_variable(std::string_view line, std::string_view name) {
  return has_identifier(line, name, [](std::string_view before) {
    return before.ends_with('$') || before.ends_with("${") || before.contains("((") ||
           before.contains("$[") || before.contains("let ") || before.contains(" -i ");
  });
}

bool has_volatile_input(std::string_view line, Interpreter interpreter) {
  auto has_any_text = [&](std::initializer_list<std::string_view> texts) {
    return std::ranges::any_of(texts, [&](std::string_view text) { return line.contains(text); });
  };
  if (interpreter == Interpreter::kPerl) return has_any_text({"$^T", "$BASETIME"});
  if (interpreter == Interpreter::kAwk)
    return has_any_text({"rand(", "rand (", "systime", "strftime", "PROCINFO"});
  constexpr std::string_view kVariables[] = {"RANDOM",  "SRANDOM", "EPOCHSECONDS", "EPOCHREALTIME",
                                             "SECONDS", "BASHPID", "PPID"};
  return has_any_text({"$$", "${$}", "$!", " -nt ", " -ot "}) ||
         std::ranges::any_of(kVariables, [&](std::string_view name) { return expands_variable(line, name); });
}

}  // namespace

Interpreter get_interpreter(std::string_view path) {
  std::string_view name = get_bare_name(path);
  if (is_any_of(name, {"sh", "dash", "bash", "ksh", "mksh", "zsh"})) return Interpreter::kShell;
  if (is_any_of(name, {"awk", "gawk", "mawk"})) return Interpreter::kAwk;
  return name == "perl" ? Interpreter::kPerl : Interpreter::kNone;
}

TimeDirectives find_time_directives(std::string_view source) {
  auto follows_namespace = [](std::string_view before) {
    return trim_end(before).ends_with("GCC") || trim_end(before).ends_with("clang");
  };
  auto follows_hash = [](std::string_view before) { return trim_end(before).ends_with('#'); };
  return {has_identifier(source, "dependency", follows_namespace),
          has_identifier(source, "import", follows_hash)};
}

ScriptInputs find_script_inputs(std::string_view script, Interpreter interpreter) {
  ScriptInputs inputs;
  for (std::string_view line : split(script, '\n')) {
    if (line.substr(std::min(line.find_first_not_of(" \t"), line.size())).starts_with('#')) continue;
    inputs.has_volatile_variable |= has_volatile_input(line, interpreter);
    inputs.has_host_name |= interpreter == Interpreter::kShell &&
                            (expands_variable(line, "HOSTNAME") || expands_variable(line, "HOST"));
  }
  return inputs;
}

}  // namespace archmux
