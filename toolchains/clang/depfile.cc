#include "toolchains/clang/depfile.h"

#include <unordered_set>

namespace archmux::clang {
namespace {

size_t find_unescaped(std::string_view text, std::string_view characters, size_t from) {
  size_t position = text.find_first_of(characters, from);
  while (position != std::string_view::npos && position != 0 && text[position - 1] == '\\')
    position = text.find_first_of(characters, position + 1);
  return std::min(position, text.size());
}

std::string_view get_first_rule(std::string_view depfile) {
  return depfile.substr(0, find_unescaped(depfile, "\n", 0));
}

// Returns the paths in `rule`, still escaped. They include the targets, which are the same in every pass.
std::vector<std::string_view> split_rule(std::string_view rule) {
  std::vector<std::string_view> paths;
  for (size_t position = 0; position < rule.size();) {
    size_t end = find_unescaped(rule, " ", position);
    std::string_view path = rule.substr(position, end - position);
    if (!path.empty() && path != "\\\n") paths.push_back(path);
    position = end + 1;
  }
  return paths;
}

}  // namespace

std::string merge_depfiles(std::string_view last_depfile, const Strings& other_depfiles, bool phony_targets) {
  std::string rule(get_first_rule(last_depfile));
  std::string rest(last_depfile.substr(rule.size()));
  std::vector<std::string_view> last_paths = split_rule(get_first_rule(last_depfile));
  std::unordered_set<std::string_view> seen(last_paths.begin(), last_paths.end());
  for (const std::string& other_depfile : other_depfiles) {
    for (std::string_view file : split_rule(get_first_rule(other_depfile))) {
      if (!seen.insert(file).second) continue;
      rule.append(" \\\n  ").append(file);
      if (phony_targets) rest.append(file).append(":\n");
    }
  }
  return rule + rest;
}

}  // namespace archmux::clang
