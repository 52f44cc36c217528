#pragma once

#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// The environment variables of a child process.
class Environment {
 public:
  static Environment current();

  // Returns the value of `name`, or an empty string if it is unset.
  std::string get(std::string_view name) const;
  bool has(std::string_view name) const { return find_assignment(name) != nullptr; }
  void set(std::string_view name, std::string_view value);
  // Returns PWD if it names the working directory, as compilers and shells do, and otherwise the real path.
  std::string get_logical_working_directory() const;
  std::string get_temp_directory() const { return get("TMPDIR").empty() ? "/tmp" : get("TMPDIR"); }
  // `assignment` has the form NAME=value.
  void assign(std::string assignment);

  // Like `set`, for a change that only a compiler's own processes may see: see client/process/injection.h.
  void inject(const std::string& name, const std::string& value);
  // Undoes every `inject` and `preload`.
  void remove_injections();
  // Adds archmux-`library`.so to LD_PRELOAD. Returns false if it is missing or its path is invalid there.
  bool preload(std::string_view library);

  const Strings& assignments() const { return assignments_; }

 private:
  const std::string* find_assignment(std::string_view name) const;

  void unset(const std::string& name);

  Strings assignments_;
};

// Whether `text` contains the path of a library that `Environment::preload` adds.
bool mentions_preloaded_library(std::string_view text);

}  // namespace archmux
