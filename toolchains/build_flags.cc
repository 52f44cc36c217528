#include "toolchains/build_flags.h"

namespace archmux {
namespace {

unsigned parse_job_limit(std::string_view text) {
  return std::clamp<int64_t>(parse_leading_number(text).value_or(0), 0, UINT16_MAX);
}

// `options_with_values` lists the tool's short options, other than -j, that take a value.
BuildFlags parse_build_flags(std::span<const std::string> args, std::string_view options_with_values) {
  BuildFlags flags;
  for (size_t index = 0; index < args.size() && args[index] != "--"; ++index) {
    std::string_view arg = args[index];
    std::string_view next = index + 1 < args.size() ? std::string_view(args[index + 1]) : "";
    std::string_view value = arg.substr(arg.find('=') + 1);
    if (starts_with_any(arg, {"--jobserver-auth=", "--jobserver-fds="})) flags.jobserver = value;
    if (arg == "--jobs" || arg.starts_with("--jobs="))
      flags.jobs = parse_job_limit(arg.contains('=') ? value : next);
    if (!arg.starts_with('-') || arg.starts_with("--")) continue;
    size_t letter = arg.find_first_of(std::string(options_with_values) + 'j');
    if (letter != std::string_view::npos && arg[letter] == 'j')
      flags.jobs = parse_job_limit(letter + 1 < arg.size() ? arg.substr(letter + 1) : next);
  }
  return flags;
}

}  // namespace

BuildFlags BuildFlags::parse_make_arguments(std::span<const std::string> args) {
  return parse_build_flags(args, "CEIOWflo");
}

BuildFlags BuildFlags::parse_ninja_arguments(std::span<const std::string> args) {
  return parse_build_flags(args, "Cdfkltw");
}

BuildFlags BuildFlags::parse_makeflags(std::string_view text) {
  Strings arguments(1);
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == ' ') {
      arguments.emplace_back();
    } else {
      arguments.back() += text[index] == '\\' && index + 1 < text.size() ? text[++index] : text[index];
    }
  }
  std::erase(arguments, "");
  return parse_make_arguments(arguments);
}

}  // namespace archmux
