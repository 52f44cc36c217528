// The daemon's settings. Each can be given as a flag, an environment variable or a key of the config file, in
// decreasing precedence.
#pragma once

#include <chrono>
#include <map>
#include <span>
#include <string>

#include "daemon/broker/broker.h"

namespace archmux {

struct HttpAddress {
  std::string host;  // Empty if HTTP is off.
  uint16_t port = 0;

  bool operator==(const HttpAddress&) const = default;
};

struct Config {
  std::string socket;  // Empty for the user's default socket.
  std::string state_directory;
  Budget budget;
  HttpAddress http;
  std::chrono::seconds idle_exit{};  // Zero disables the idle timeout.
};

struct Setting {
  const char* name;
  // Null for a flag that takes no value.
  const char* value_name;
  const char* help;
  // Describes the valid values, for the error message when `parse` returns false.
  const char* expected;
  bool (*parse)(const std::string& text, Config& config);

  std::string get_variable_name() const;
};

std::span<const Setting> get_all_settings();

struct ConfigSources {
  // Empty for the default config file, which need not exist.
  std::string file;
  std::map<std::string, std::string> flags;

  // Throws, naming the flag, the variable, or the file and line. With `file_errors`, invalid lines of the
  // file are skipped instead, and their messages are appended there.
  Config load(Strings* file_errors = nullptr) const;
};

}  // namespace archmux
