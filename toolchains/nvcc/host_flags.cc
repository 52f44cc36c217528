#include "toolchains/nvcc/host_flags.h"

#include <ranges>

#include "toolchains/gnu/options.h"
#include "toolchains/gnu/prefix_map.h"

namespace archmux::nvcc {
namespace {

bool takes_value(std::string_view flag) { return gnu::has_property(flag, gnu::kTakesValue); }

// Unlike `!is_movable(flag)`, this is false for an unknown flag.
bool is_known_unmovable(std::string_view flag) {
  // Any option may follow the macro in `-Wp,-DX,…`.
  constexpr std::string_view kPreprocessorPrefix = "-Wp,";
  return gnu::has_property(flag, gnu::kUnmovable) ||
         (flag.starts_with(kPreprocessorPrefix) && flag.substr(kPreprocessorPrefix.size()).contains(','));
}

bool is_movable(std::string_view flag) {
  return gnu::has_property(flag, gnu::kMovable) && !is_known_unmovable(flag);
}

HostFlags classify_listed_host_flags(const Command& command) {
  HostFlags flags;
  for (size_t index = 1; index < command.words.size(); ++index) {
    const ShellWord& word = command.words[index];
    bool is_value = takes_value(command.words[index - 1].value);
    bool is_source = index + 2 == command.result->word_index;
    if (word.multiplies) flags.movable = false;
    if (is_value || is_source) continue;
    // `-g -g0` counts too, as `contradicts_listing` cannot tell the order of flags from several sources.
    if (gnu::has_property(word.value, gnu::kDebugInfo)) flags.debug_info = true;
    if (!is_movable(word.value)) flags.movable = false;
  }
  return flags;
}

}  // namespace

HostFlags classify_host_flags(const Command& command) {
  return command.has_hidden_flags ? HostFlags{.movable = false, .debug_info = true}
                                  : classify_listed_host_flags(command);
}

void assume_hidden_host_flags(Listing& listing) {
  for (Command& command : listing.commands) command.has_hidden_flags = command.kind == HOST_COMPILE;
}

bool contradicts_listing(const Command& command, const Strings& driver_arguments,
                         const Strings& other_options) {
  HostFlags listed_flags = classify_listed_host_flags(command);
  auto contradicts = [&](const std::string& flag, bool is_unmovable) {
    return (is_unmovable && listed_flags.movable) ||
           (gnu::has_property(flag, gnu::kDebugInfo) && !listed_flags.debug_info);
  };
  for (size_t index = 0; index < driver_arguments.size(); ++index) {
    const std::string& argument = driver_arguments[index];
    if (starts_with_any(argument, {"-", "@"}) && contradicts(argument, !is_movable(argument))) return true;
    if (takes_value(argument)) ++index;
  }
  return std::ranges::any_of(other_options,
                             [&](auto& option) { return contradicts(option, is_known_unmovable(option)); });
}

std::string map_debug_path(const Command& command, const std::string& path) {
  for (const ShellWord& word : std::views::reverse(command.words)) {
    auto map = PrefixMap::parse(word.value);
    if (map && map->kind != "macro" && path.starts_with(map->from))
      return map->to + path.substr(map->from.size());
  }
  return path;
}

}  // namespace archmux::nvcc
