#include "toolchains/clang/options.h"

#include <map>

#include "toolchains/gnu/options.h"
#include "toolchains/source_files.h"
#include "toolchains/tool_traits.h"

namespace archmux::clang {
namespace {

constexpr std::string_view kMarch = "-march=";

// Maps each `-Xopenmp-target` option with more than one `-march` to the indices of those in `arguments`.
std::map<std::string, std::vector<size_t>> find_repeated_marches(std::span<const std::string> arguments) {
  std::map<std::string, std::vector<size_t>> indices;
  for (size_t index = 1; index < arguments.size(); ++index) {
    if (arguments[index - 1].starts_with("-Xopenmp-target") && arguments[index].starts_with(kMarch)) {
      indices[arguments[index - 1]].push_back(index);
    }
  }
  std::erase_if(indices, [](const auto& target) { return target.second.size() < 2; });
  return indices;
}

bool may_add_jobs(std::string_view argument) {
  return is_any_of(argument, {"hip", "cuda"}) || argument.ends_with(".cu") || argument.ends_with(".hip") ||
         gnu::has_property(argument, gnu::kMayAddJobs);
}

}  // namespace

bool is_driver(std::string_view program) {
  return is_any_of(strip_version(program), {"clang", "clang++", "amdllvm"});
}

bool is_hipcc(std::string_view program) { return program == "hipcc"; }

Reason get_unsplit_reason(std::span<const std::string> arguments, bool uses_hipcc) {
  for (const std::string& argument : arguments) {
    gnu::Properties properties = gnu::get_properties(argument);
    if ((properties & gnu::kQuery) != 0 || argument.starts_with("-fproc-stat-report")) return QUERY;
    if ((properties & gnu::kPreprocessOnly) != 0) return PREPROCESS_ONLY;
    if (argument == "-") return STANDARD_INPUT;
  }
  bool may_have_jobs = uses_hipcc || std::ranges::any_of(arguments, may_add_jobs) ||
                       std::ranges::count_if(arguments, looks_like_source) > 1;
  return may_have_jobs ? NO_REASON : ONE_JOB;
}

bool writes_database(std::span<const std::string> arguments) {
  return std::ranges::any_of(arguments,
                             [](const std::string& argument) { return argument.starts_with("-MJ"); });
}

Strings find_dropped_marches(std::span<const std::string> arguments) {
  Strings dropped;
  for (const auto& [target, indices] : find_repeated_marches(arguments)) {
    for (size_t index : indices) {
      if (arguments[index] != arguments[indices.back()])
        dropped.push_back(arguments[index].substr(kMarch.size()));
    }
  }
  return dropped;
}

Strings expand_march_lists(Strings argv) {
  for (const auto& [target, indices] : find_repeated_marches(argv)) {
    for (size_t index : indices) argv[index].replace(0, kMarch.size(), "--offload-arch=");
  }
  return argv;
}

}  // namespace archmux::clang
