// The settings in the ARCHMUX_REMOTE variables.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

namespace archmux::remote {

using NameValuePair = std::pair<std::string, std::string>;

struct Config {
  // HOST:PORT.
  std::string target;
  bool uses_tls = true;
  std::string instance;
  std::set<NameValuePair> platform;
  // In PEM format. If `root_certificates` is empty, the system's are used.
  std::string root_certificates;
  std::string certificate;
  std::string key;
  std::string headers_file;
  bool is_write_enabled = false;
  unsigned job_limit = 64;
  // The limit for each response, and for each chunk of a transfer.
  std::chrono::seconds timeout{3};

  // Throws an error that names the invalid variable but omits its value, which may be a secret.
  static Config read_environment();
  // Reads `headers_file` on each call, because tokens expire. Throws if it is unreadable or invalid.
  std::vector<NameValuePair> read_headers() const;
};

}  // namespace archmux::remote
