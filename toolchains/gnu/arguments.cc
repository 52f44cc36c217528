#include "toolchains/gnu/arguments.h"

#include "toolchains/gnu/options.h"
#include "toolchains/source_files.h"
#include "toolchains/tool_traits.h"

namespace archmux {
namespace {

// `auto`, `jobserver`, `thin` and `all` mean one job per CPU.
unsigned parse_job_count(std::string_view option) {
  return parse_number_in_range(option.substr(option.rfind('=') + 1), 0, UINT16_MAX).value_or(0);
}

}  // namespace

Strings append_response_files(std::span<const std::string> arguments,
                              std::optional<std::string> (*read_response_file)(const std::string& path)) {
  constexpr size_t kMaxResponseFiles = 1000;
  Strings expanded(arguments.begin(), arguments.end());
  for (size_t index = 0, file_count = 0; index < expanded.size() && file_count < kMaxResponseFiles; ++index) {
    if (!expanded[index].starts_with('@')) continue;
    ++file_count;
    std::ranges::move(split_options_text(read_response_file(expanded[index].substr(1)).value_or("")),
                      std::back_inserter(expanded));
  }
  return expanded;
}

DriverMode classify_arguments(const Strings& arguments) {
  gnu::Properties properties = gnu::collect_properties(arguments);
  bool uses_stream = contains(arguments, "-") || contains(arguments, "-o-");
  if (uses_stream || (properties & (gnu::kQuery | gnu::kPreprocessOnly)) != 0) return DriverMode::kOther;
  if ((properties & gnu::kCompileOnly) != 0) return DriverMode::kCompile;
  bool links = contains(arguments, "-o") && std::ranges::none_of(arguments, looks_like_source);
  return links ? DriverMode::kLink : DriverMode::kOther;
}

std::string_view get_option_value(std::string_view argument) {
  if (!argument.starts_with('-')) return argument;
  if (argument.contains('=')) return argument.substr(argument.find('=') + 1);
  return argument.substr(argument.starts_with("-o") ? 2 : std::min(argument.find('/'), argument.size()));
}

std::string find_output_path(const Strings& arguments) {
  auto option = std::ranges::find(arguments, "-o");
  return arguments.end() - option > 1 ? option[1] : "";
}

bool names_standard_input(std::span<const std::string> arguments) {
  for (std::string_view previous; const std::string& argument : arguments) {
    if (is_any_of(argument, {"-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}) &&
        !gnu::has_property(previous, gnu::kValueIsNoInput))
      return true;
    previous = argument;
  }
  return false;
}

bool allows_piped_source(std::span<const std::string> arguments) {
  return gnu::has_option(arguments, gnu::kAllowsPipedSource);
}

bool may_link(const Strings& arguments) { return !gnu::has_option(arguments, gnu::kSkipsLink); }

unsigned count_lto_jobs(const Strings& arguments, bool has_jobserver) {
  if (!may_link(arguments)) return 1;
  unsigned job_count = 1;
  std::optional<unsigned> thin_job_count;
  for (std::string_view argument : arguments) {
    if (argument.starts_with("-Xcompiler=")) argument.remove_prefix(argument.find('=') + 1);
    for (std::string_view option : split(argument, ',')) {
      if (is_any_of(option, {"-fno-lto", "-flto=full"})) {
        job_count = 1;
      } else if (option == "-flto") {
        if (job_count == 1 && has_jobserver) job_count = 0;
      } else if (option.starts_with("-flto=")) {
        job_count = parse_job_count(option);
      } else if (gnu::has_property(option, gnu::kSetsLtoThreads)) {
        thin_job_count = parse_job_count(option);
      }
    }
  }
  return thin_job_count.value_or(job_count);
}

}  // namespace archmux
