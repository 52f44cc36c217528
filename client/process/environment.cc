#include "client/process/environment.h"

#include <unistd.h>

#include "client/process/files.h"
#include "client/process/injection.h"

namespace archmux {
namespace {

// The start of a preloaded library's path, relative to the installation prefix.
constexpr std::string_view kLibraryPrefix = "/lib/archmux/archmux-";

}  // namespace

Environment Environment::current() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.assignments_.emplace_back(*entry);
  return environment;
}

const std::string* Environment::find_assignment(std::string_view name) const {
  auto found = std::ranges::find_if(
      assignments_, [&](auto& entry) { return entry.starts_with(name) && entry[name.size()] == '='; });
  return found == assignments_.end() ? nullptr : &*found;
}

std::string Environment::get(std::string_view name) const {
  const std::string* assignment = find_assignment(name);
  return assignment != nullptr ? assignment->substr(name.size() + 1) : "";
}

std::string Environment::get_logical_working_directory() const {
  std::string logical = get("PWD");
  std::string real = get_working_directory();
  return logical != real && logical.starts_with('/') && get_real_path(logical) == real ? logical : real;
}

void Environment::set(std::string_view name, std::string_view value) {
  assign(std::string(name).append("=").append(value));
}

void Environment::unset(const std::string& name) {
  std::string prefix = name + "=";
  std::erase_if(assignments_, [&](auto& entry) { return entry.starts_with(prefix); });
}

void Environment::assign(std::string assignment) {
  unset(assignment.substr(0, assignment.find('=')));
  assignments_.push_back(std::move(assignment));
}

void Environment::inject(const std::string& name, const std::string& value) {
  if (has(name) && !has(kInjectedPrefix + name)) set(kOriginalPrefix + name, get(name));
  set(kInjectedPrefix + name, value);
  set(name, value);
}

void Environment::remove_injections() {
  for (const std::string& assignment : Strings(assignments_)) {
    if (!assignment.starts_with(kInjectedPrefix)) continue;
    std::string name = assignment.substr(0, assignment.find('=')).substr(std::strlen(kInjectedPrefix));
    has(kOriginalPrefix + name) ? set(name, get(kOriginalPrefix + name)) : unset(name);
    unset(kInjectedPrefix + name);
    unset(kOriginalPrefix + name);
  }
}

bool Environment::preload(std::string_view library) {
  std::string path =
      get_parent_directory(get_program_directory()).append(kLibraryPrefix).append(library).append(".so");
  if (path.find_first_of(" :$") != std::string::npos || ::access(path.c_str(), R_OK) != 0) return false;
  auto append_once = [&](const std::string& name, const std::string& entry) {
    std::string list = get(name);
    if (!contains(split(list, ':'), entry)) inject(name, list.empty() ? entry : list + ":" + entry);
  };
  append_once("LD_PRELOAD", path);
  // Otherwise a tool that was built with AddressSanitizer refuses to start.
  append_once("ASAN_OPTIONS", "verify_asan_link_order=0");
  return true;
}

bool mentions_preloaded_library(std::string_view text) { return contains_substring(text, kLibraryPrefix); }

}  // namespace archmux
