#include <malloc.h>
#include <spdlog/cfg/env.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "daemon/server.h"
#include "daemon/storage/state_directory.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

constexpr size_t kLogBytes = size_t{1} << 20;

// A daemon started on demand has no standard error, so it also logs to its state directory.
void start_logging(const std::string& state_directory) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("archmuxd"));
  spdlog::cfg::load_env_levels();
  spdlog::flush_on(spdlog::level::debug);
  try {
    std::filesystem::create_directories(state_directory);
    spdlog::default_logger()->sinks().push_back(std::make_shared<spdlog::sinks::rotating_file_sink_mt>(
        state_directory + "/archmuxd.log", kLogBytes, 1));
  } catch (const std::exception& error) {
    spdlog::warn("cannot log to {}: {}", state_directory, error.what());
  }
}

// Each waiting launcher uses a descriptor, and the `ulimit` of the launcher that started the daemon must not
// apply to it.
void raise_resource_limits() {
  for (auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

int run(int argc, char** argv) {
  ConfigSources sources{get_environment_variable("ARCHMUX_CONFIG")};
  CLI::App app("Schedules the steps of all archmux compiles on this host. Runs in the foreground.",
               "archmuxd");
  app.set_version_flag("--version", "archmuxd " ARCHMUX_VERSION);
  for (const Setting& setting : get_all_settings()) {
    std::string flag = std::string("--") + setting.name;
    auto store_flag = [&](const std::string& text) { sources.flags[setting.name] = text; };
    if (setting.value_name != nullptr) {
      app.add_option_function<std::string>(flag, store_flag, setting.help)->type_name(setting.value_name);
    } else {
      app.add_flag_callback(flag, [store_flag] { store_flag("true"); }, setting.help);
    }
  }
  app.add_option("--config", sources.file, "The config file (default: ~/.config/archmux/archmuxd.toml)")
      ->type_name("FILE");
  bool only_check = false;
  app.add_flag("--check", only_check, "Check the settings, and exit");
  app.footer(
      "A setting is also a variable, such as ARCHMUX_STATE_DIR, and a key of the config file, such as "
      "state-dir.\nFlags win over variables, and variables over the file. SIGHUP reads the file again.");
  CLI11_PARSE(app, argc, argv);

  Strings config_errors;
  Config config =
      sources.load(get_environment_variable(kOnDemandVariable).empty() ? nullptr : &config_errors);
  if (only_check) return 0;
  raise_resource_limits();
  for (std::string& error : config_errors) {
    error += "; archmuxd runs without that setting";
    std::puts(error.c_str());
  }
  std::fflush(stdout);
  // The journal holds users' paths.
  ::umask(S_IRWXG | S_IRWXO);
  // Blocks these signals until the server handles them, so that a stop after the socket appears is always
  // clean.
  sigset_t stop_signals{};
  for (int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&stop_signals, signal);
  ::sigprocmask(SIG_BLOCK, &stop_signals, nullptr);
  SocketFile socket(config.socket);
  StateDirectory state(config.state_directory.empty() ? socket.get_path() + ".state"
                                                      : config.state_directory);
  // Otherwise each gRPC thread would have its own malloc arena.
  ::mallopt(M_ARENA_MAX, 1);
  start_logging(state.get_path());
  for (const std::string& error : config_errors) spdlog::error("{}", error);
  run_server(sources, config, socket, state.get_path());
  return 0;
}

}  // namespace
}  // namespace archmux

int main(int argc, char** argv) try { return archmux::run(argc, argv); } catch (const std::exception& error) {
  std::fprintf(stderr, "archmuxd: %s\n", error.what());
  return 1;
}
