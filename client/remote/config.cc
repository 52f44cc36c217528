#include "client/remote/config.h"

#include <fmt/core.h>

#include "proto/base/read_file.h"
#include "proto/base/strings.h"
#include "proto/endpoint.h"

namespace archmux::remote {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr int64_t kMaxNumber = 10'000;

std::string trim_whitespace(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpace) + 1));
}

std::string get_trimmed_variable(const char* name) { return trim_whitespace(get_environment_variable(name)); }

[[noreturn]] void throw_invalid_value(const std::string& name, const std::string& expected) {
  throw std::runtime_error(name + " must be " + expected);
}

int64_t parse_number_variable(const char* name, int64_t minimum, int64_t default_value) {
  std::string text = get_trimmed_variable(name);
  auto number = text.empty() ? default_value : parse_number_in_range(text, minimum, kMaxNumber);
  if (!number) throw_invalid_value(name, fmt::format("a number from {} to {}", minimum, kMaxNumber));
  return *number;
}

std::string read_config_file(const char* name, const std::string& path) {
  if (path.empty()) return "";
  // The error omits `path`, because the variable may hold the secret itself by mistake.
  if (!path.starts_with('/')) throw_invalid_value(name, "the absolute path of a file");
  auto text = read_file(path);
  if (!text) throw std::runtime_error(std::string("cannot read the file that ") + name + " names");
  return text->starts_with(kByteOrderMark) ? text->substr(kByteOrderMark.size()) : *text;
}

std::string read_pem_file(const char* name) {
  std::string text = read_config_file(name, get_trimmed_variable(name));
  if (!get_trimmed_variable(name).empty() && !text.contains("-----BEGIN "))
    throw_invalid_value(name, "a file in PEM format");
  return text;
}

void parse_server_url(Config& config) {
  std::string url = to_lower_case(get_trimmed_variable("ARCHMUX_REMOTE"));
  if (url.ends_with('/')) url.pop_back();
  config.uses_tls = url.starts_with("grpcs://");
  config.target = url.substr(url.find('/') + 2 <= url.size() ? url.find('/') + 2 : 0);
  bool is_host =
      !config.target.empty() &&
      config.target.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:[]") == std::string::npos;
  if (!starts_with_any(url, {"grpcs://", "grpc://"}) || !is_host)
    throw_invalid_value("ARCHMUX_REMOTE", "grpcs://HOST:PORT or grpc://HOST:PORT, with no user and no path");
  if (!config.target.contains(':') || config.target.ends_with(']'))
    config.target += config.uses_tls ? ":443" : ":80";
}

bool is_loopback(const std::string& target) {
  return starts_with_any(target, {"localhost:", "127.0.0.1:", "[::1]:"});
}

}  // namespace

Config Config::read_environment() {
  Config config;
  parse_server_url(config);
  std::string instance = get_trimmed_variable("ARCHMUX_REMOTE_INSTANCE");
  auto segments = split(instance, '/');
  config.instance = join({segments.begin(), segments.end()}, "/");
  std::string properties = get_trimmed_variable("ARCHMUX_REMOTE_PLATFORM");
  for (std::string_view property : split(properties, ',')) {
    size_t equals = property.find('=');
    if (equals == 0 || equals == std::string_view::npos)
      throw_invalid_value("ARCHMUX_REMOTE_PLATFORM", "comma-separated NAME=VALUE pairs");
    config.platform.emplace(trim_whitespace(property.substr(0, equals)),
                            trim_whitespace(property.substr(equals + 1)));
  }
  config.root_certificates = read_pem_file("ARCHMUX_REMOTE_CA");
  config.certificate = read_pem_file("ARCHMUX_REMOTE_CERT");
  config.key = read_pem_file("ARCHMUX_REMOTE_KEY");
  if (config.certificate.empty() != config.key.empty())
    throw std::runtime_error("ARCHMUX_REMOTE_CERT and ARCHMUX_REMOTE_KEY must be set together");
  config.headers_file = get_trimmed_variable("ARCHMUX_REMOTE_HEADERS_FILE");
  if (!config.uses_tls && (!config.root_certificates.empty() || !config.key.empty() ||
                           (!config.headers_file.empty() && !is_loopback(config.target))))
    throw std::runtime_error("certificates and headers need ARCHMUX_REMOTE to start with grpcs://");
  config.read_headers();
  std::string writes = to_lower_case(get_trimmed_variable("ARCHMUX_REMOTE_WRITE"));
  config.is_write_enabled = is_true_value(writes);
  if (!writes.empty() && !config.is_write_enabled && !is_false_value(writes))
    throw_invalid_value("ARCHMUX_REMOTE_WRITE", "1 or 0, on or off");
  config.job_limit = parse_number_variable("ARCHMUX_REMOTE_JOBS", 0, config.job_limit);
  config.timeout =
      std::chrono::seconds(parse_number_variable("ARCHMUX_REMOTE_TIMEOUT", 1, config.timeout.count()));
  return config;
}

std::vector<NameValuePair> Config::read_headers() const {
  std::vector<NameValuePair> headers;
  std::string text = read_config_file("ARCHMUX_REMOTE_HEADERS_FILE", headers_file);
  for (int line_number = 0; std::string_view raw : split_lines(text)) {
    ++line_number;
    std::string line = trim_whitespace(raw);
    if (line.empty() || line.starts_with('#')) continue;
    size_t colon = line.find(':');
    std::string name = to_lower_case(trim_whitespace(line.substr(0, colon)));
    std::string value = trim_whitespace(line.substr(colon + 1));
    // gRPC aborts the process if metadata contains any other character.
    if (colon == std::string::npos || name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
        escape_unprintable(value) != value)
      throw std::runtime_error(
          fmt::format("{}:{}: expected NAME: VALUE, in ASCII", headers_file, line_number));
    headers.emplace_back(name, value);
  }
  return headers;
}

}  // namespace archmux::remote
