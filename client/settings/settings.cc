#include "client/settings/settings.h"

#include <cctype>

#include "client/process/files.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

class SettingsReader {
 public:
  explicit SettingsReader(const Environment& environment) : environment_(environment) {}

  Settings read() {
    settings_.log = environment_.get("ARCHMUX_LOG");
    settings_.keep_going = read_boolean("ARCHMUX_KEEP_GOING");
    settings_.verify = read_boolean("ARCHMUX_VERIFY");
    settings_.march_list = read_boolean("ARCHMUX_MARCH_LIST");
    for (const std::string& token : get_tokens("ARCHMUX_DIAGNOSTICS")) {
      settings_.raw_diagnostics = token == "raw";
      if (!is_any_of(token, {"raw", "merged"})) reject_value("ARCHMUX_DIAGNOSTICS", token, "raw or merged");
    }
    for (const std::string& token : get_tokens("ARCHMUX_DISABLE")) {
      if (token == "early-host") {
        settings_.early_host = false;
      } else if (token == "early-device") {
        settings_.early_device = false;
      } else if (token == "malloc") {
        settings_.memory_tuning = false;
      } else if (is_true_value(token)) {
        settings_.disabled = true;
      } else if (!is_false_value(token)) {
        reject_value("ARCHMUX_DISABLE", token, "1, early-host, early-device or malloc");
      }
    }
    read_cache_settings();
    return settings_;
  }

 private:
  void read_cache_settings() {
    if (std::string size = join(get_tokens("ARCHMUX_CACHE_SIZE"), " "); !size.empty()) {
      auto bytes = parse_size(size);
      if (!bytes) reject_value("ARCHMUX_CACHE_SIZE", size, "a size with a unit, such as 500M or 20G");
      settings_.cache_size = bytes.value_or(0);
    }
    if (!get_tokens("ARCHMUX_CACHE").empty() && !read_boolean("ARCHMUX_CACHE")) return;
    std::string& directory = settings_.cache_directory = environment_.get("ARCHMUX_CACHE_DIR");
    if (directory.starts_with('~') || directory.ends_with('\r'))
      reject_value("ARCHMUX_CACHE_DIR", directory, "a path with no ~ and no carriage return");
    if (directory.empty())
      directory = get_xdg_directory(environment_.get("XDG_CACHE_HOME"), environment_.get("HOME"), ".cache");
  }

  Strings get_tokens(const char* name) const {
    std::string value = to_lower_case(environment_.get(name));
    std::ranges::replace_if(value, [](unsigned char c) { return std::isspace(c) != 0; }, ',');
    auto tokens = split(value, ',');
    return {tokens.begin(), tokens.end()};
  }

  bool read_boolean(const char* name) {
    std::string token = join(get_tokens(name), ",");
    if (!token.empty() && !is_true_value(token) && !is_false_value(token))
      reject_value(name, token, "1 or 0, on or off");
    return is_true_value(token);
  }

  void reject_value(const std::string& name, const std::string& token, const std::string& expected) {
    print_error(name + " takes " + expected + ", not '" + escape_unprintable(token) +
                "'; running the plain compiler");
    settings_.disabled = true;
  }

  const Environment& environment_;
  Settings settings_;
};

}  // namespace

Settings Settings::read(const Environment& environment) { return SettingsReader(environment).read(); }

}  // namespace archmux
