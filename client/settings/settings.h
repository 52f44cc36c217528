#pragma once

#include <string>

#include "client/process/environment.h"

namespace archmux {

// The values of the ARCHMUX_ environment variables.
struct Settings {
  bool disabled = false;
  bool early_host = true;
  bool early_device = true;
  bool memory_tuning = true;
  bool keep_going = false;
  bool raw_diagnostics = false;
  bool verify = false;
  bool march_list = false;
  // Set by the launcher, not by a variable, once a host compiler has received flags that the dry run omits.
  bool has_hidden_host_flags = false;
  std::string log;
  // Empty if the cache is off.
  std::string cache_directory;
  int64_t cache_size = int64_t{10} << 30;

  // An invalid value is reported and sets `disabled`, because it must not fail a build.
  static Settings read(const Environment& environment);
};

}  // namespace archmux
