#include "daemon/config.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <pwd.h>
#include <toml++/toml.h>

#include <filesystem>

#include "proto/base/read_file.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

constexpr int64_t kConfigFormat = 1;
constexpr size_t kMaxErrors = 10;

// The host defaults to the loopback address.
bool parse_http(const std::string& text, Config& config) {
  config.http = {};
  if (to_lower_case(text) == "off") return true;
  size_t colon = text.rfind(':');
  std::string host = colon == std::string::npos ? "" : text.substr(0, colon);
  auto port = parse_number_in_range(text.substr(colon + 1), 0, UINT16_MAX);
  bool is_v6 = host.starts_with('[') && host.ends_with(']');
  if (is_v6) host = host.substr(1, host.size() - 2);
  if (host.empty() || to_lower_case(host) == "localhost") host = "127.0.0.1";
  config.http = {host, static_cast<uint16_t>(port.value_or(0))};
  in6_addr address{};
  return port && ::inet_pton(is_v6 ? AF_INET6 : AF_INET, host.c_str(), &address) == 1;
}

bool parse_path(const std::string& text, std::string& path) {
  path = text;
  return !text.empty() && !text.starts_with('~');
}

constexpr Setting kSettings[] = {
    {"socket", "PATH", "Where to listen (default: this user's socket)", "a path with no ~",
     [](auto& text, Config& config) { return parse_path(text, config.socket); }},
    {"jobs", "N", "Steps that may run at once (default: the usable CPUs)", "a number from 1 to 65536",
     [](auto& text, Config& config) {
       return (config.budget.limits.slots = parse_number_in_range(text, 1, kMaxSlots).value_or(0)) != 0;
     }},
    {"memory", "SIZE", "Memory that running steps may hold (default: 90% of the usable memory)",
     "a size with a unit, such as 512M or 8G",
     [](auto& text, Config& config) {
       return (config.budget.limits.memory = parse_size(text).value_or(kAllMemory)) < kAllMemory;
     }},
    {"ignore-foreign-load", nullptr, "Use every slot, even while other programs keep CPUs busy",
     "true or false",
     [](auto& text, Config& config) {
       config.budget.ignore_foreign_load = is_true_value(to_lower_case(text));
       return config.budget.ignore_foreign_load || is_false_value(to_lower_case(text));
     }},
    {"http", "[HOST:]PORT",
     "Serve the dashboard and /metrics there; a bare port is on loopback (default: off)",
     "a port, an IP address with a port such as 127.0.0.1:9747, or off", parse_http},
    {"state-dir", "DIR", "Holds the counters, the history and the log (default: ~/.local/state/archmux)",
     "a path with no ~", [](auto& text, Config& config) { return parse_path(text, config.state_directory); }},
    {"idle-exit", "SECONDS", "Exit after this long with no request (default: never)", "a number of seconds",
     [](auto& text, Config& config) {
       return (config.idle_exit =
                   std::chrono::seconds(parse_number_in_range(text, 0, INT32_MAX).value_or(-1)))
                  .count() >= 0;
     }},
};

size_t compute_edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  for (size_t column = 0; column < row.size(); ++column) row[column] = column;
  for (char c : left) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      diagonal = std::exchange(row[column], std::min({row[column] + 1, row[column - 1] + 1,
                                                      diagonal + (c != right[column - 1] ? 1 : 0)}));
    }
  }
  return row.back();
}

void apply_setting(const Setting& setting, const std::string& text, const std::string& location,
                   Config& config) {
  if (!setting.parse(text, config))
    throw std::runtime_error(
        fmt::format("{}: expected {}, not '{}'", location, setting.expected, escape_unprintable(text)));
}

// Throws `message`, unless there is a list of `errors` to add it to.
void report_error(const std::string& message, Strings* errors) {
  if (errors == nullptr) throw std::runtime_error(message);
  errors->push_back(message);
}

// With `errors`, a line with a syntax error is blanked, and the rest is parsed again.
toml::table parse_toml(std::string text, const std::string& display_path, Strings* errors) {
  for (;;) {
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      auto lines = split_lines(text);
      size_t number = error.source().begin.line;
      std::string_view line = number - 1 < lines.size() ? lines[number - 1] : "";
      bool lacks_quotes = line.contains('=') && line.find_first_of("\"'") == std::string_view::npos;
      report_error(
          fmt::format(
              "{}:{}: {}{}", display_path, number, escape_unprintable(error.description()),
              lacks_quotes ? "; a size, an address or a path goes in quotes, as in memory = \"8G\"" : ""),
          errors);
      if (line.size() <= 1 || errors->size() >= kMaxErrors) return {};
      text.replace(line.data() - text.data(), line.size(), "\n");
    }
  }
}

void apply_key(const toml::key& key, const toml::node& node, const std::string& location, Config& config) {
  if (key == "version") {
    if (node.value<int64_t>() != kConfigFormat)
      throw std::runtime_error(
          fmt::format("{}: this archmuxd reads only version = {}, with no quotes", location, kConfigFormat));
    return;
  }
  std::string name = to_lower_case(key.str());
  const Setting& nearest = *std::ranges::min_element(
      kSettings, {}, [&](auto& setting) { return compute_edit_distance(name, setting.name); });
  if (node.is_table())
    throw std::runtime_error(fmt::format("{}: there are no sections such as [{}]; all keys are top-level",
                                         location, escape_unprintable(key.str())));
  if (key != nearest.name)
    throw std::runtime_error(fmt::format("{}: unknown key '{}'; did you mean '{}'?", location,
                                         escape_unprintable(key.str()), nearest.name));
  std::ostringstream formatted;
  formatted << toml::toml_formatter(node);
  apply_setting(nearest, node.value_exact<std::string>().value_or(formatted.str()),
                location + ": " + nearest.name, config);
}

void apply_file(const std::string& path, Config& config, Strings* errors) {
  auto text = read_file(path);
  if (!text) return report_error("cannot read the config file " + escape_unprintable(path), errors);
  for (const auto& [key, node] : parse_toml(*text, escape_unprintable(path), errors)) {
    try {
      // A setting's parser may leave an invalid value behind.
      Config updated = config;
      apply_key(key, node, fmt::format("{}:{}", escape_unprintable(path), key.source().begin.line), updated);
      config = std::move(updated);
    } catch (const std::runtime_error& error) {
      report_error(error.what(), errors);
    }
  }
}

// One daemon serves all of a user's sessions, so its settings must not depend on whether the first has HOME.
std::string get_home_directory() {
  std::string home = get_environment_variable("HOME");
  const passwd* account = home.empty() ? ::getpwuid(::geteuid()) : nullptr;
  return account != nullptr ? account->pw_dir : home;
}

std::string get_default_directory(const char* xdg, const char* under_home) {
  std::string configured = get_environment_variable(xdg);
  return get_xdg_directory(configured, configured.starts_with('/') ? "" : get_home_directory(), under_home);
}

}  // namespace

std::string Setting::get_variable_name() const {
  std::string upper = "ARCHMUX_" + replace_all(name, "-", "_");
  for (char& c : upper) c = static_cast<char>(std::toupper(c));
  return upper;
}

std::span<const Setting> get_all_settings() { return kSettings; }

Config ConfigSources::load(Strings* file_errors) const {
  ResourceLimits host = get_own_resource_limits();
  cpu_set_t affinity = get_own_affinity();
  Config config{.state_directory = get_default_directory("XDG_STATE_HOME", ".local/state"),
                .budget = {{host.cpus(), get_usable_memory(host.memory())},
                           host,
                           static_cast<unsigned>(CPU_COUNT(&affinity))}};
  std::string default_path = get_default_directory("XDG_CONFIG_HOME", ".config") + "/archmuxd.toml";
  std::error_code unreadable;
  // An inaccessible home directory counts as having no config file. An inaccessible archmux directory counts
  // as having one, so that the error is reported.
  bool exists =
      std::filesystem::exists(default_path, unreadable) ||
      (unreadable && std::filesystem::exists(std::filesystem::path(default_path).parent_path(), unreadable));
  if (!file.empty() || exists) apply_file(file.empty() ? default_path : file, config, file_errors);
  for (const Setting& setting : kSettings) {
    if (std::string text = get_environment_variable(setting.get_variable_name().c_str()); !text.empty())
      apply_setting(setting, text, setting.get_variable_name(), config);
    if (auto flag = flags.find(setting.name); flag != flags.end())
      apply_setting(setting, flag->second, "--" + flag->first, config);
  }
  return config;
}

}  // namespace archmux
