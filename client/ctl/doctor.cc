#include "client/ctl/doctor.h"

#include <sys/statvfs.h>

#include <deque>
#include <filesystem>
#include <set>

#include "client/ctl/cache_report.h"
#include "client/ctl/daemon_client.h"
#include "client/ctl/json.h"
#include "client/drivers/compiler_lookup.h"
#include "client/launcher/jobserver_client.h"
#include "client/process/files.h"
#include "client/process/subprocess.h"
#include "proto/endpoint.h"
#include "toolchains/detection.h"

namespace archmux {
namespace {

constexpr int64_t kMinMemoryBudget = 256 << 20;

std::string find_line_containing(std::string_view text, std::string_view part) {
  for (std::string_view line : split(text, '\n')) {
    if (line.contains(part)) return std::string(line);
  }
  return "";
}

Strings list_compilers(const std::string& search_path) {
  std::set<std::string> names;
  std::error_code missing;
  for (const std::string& directory : split_search_path(search_path)) {
    for (const auto& entry : std::filesystem::directory_iterator(directory, missing)) {
      std::string_view name = get_base_name(entry.path().native());
      if (is_compiler_name(name)) names.emplace(name);
    }
  }
  return {names.begin(), names.end()};
}

struct CompilerProbe {
  CompilerProbe(std::string program, Command version_command)
      : name(std::move(program)), command(std::move(version_command)), version(command, Streams::kPiped) {
    // Before clang 19, only `-cc1 -version` reports the build type and whether assertions are enabled.
    if (name.contains("clang"))
      build.emplace(Command{command.path, {name, "-cc1", "-version"}, command.environment}, Streams::kPiped);
  }

  std::string name;
  Command command;
  Subprocess version;
  std::optional<Subprocess> build;
};

class Doctor {
 public:
  Json run_checks() && {
    // The compiler probes are the slowest checks, so they run in the background.
    std::deque<CompilerProbe> probes;
    for (const std::string& name : list_compilers(environment_.get("PATH"))) {
      auto command = find_compiler({name, "--version"});
      // hipcc probes for GPUs unless it is given an architecture.
      if (command && name == "hipcc") command->argv.emplace_back("--offload-arch=gfx906");
      if (command) probes.emplace_back(name, *command);
    }
    check_daemon();
    check_libraries();
    check_cache();
    check_remote();
    check_build();
    for (CompilerProbe& probe : probes) check_compiler(probe);
    if (!has_gpu_compiler_)
      add_warning("compiler", "no nvcc, hipcc or clang++ is on PATH",
                  "Put it on PATH, or name it by its path after archmux.");
    return std::move(findings_);
  }

 private:
  void add_finding(const char* level, const char* check, const std::string& message,
                   const std::string& remedy) {
    findings_.push_back({{"check", check},
                         {"level", level},
                         {"message", message},
                         {"remedy", remedy.empty() ? Json() : Json(remedy)}});
  }
  void add_ok(const char* check, const std::string& message) { add_finding("ok", check, message, ""); }
  void add_warning(const char* check, const std::string& message, const std::string& remedy) {
    add_finding("warning", check, message, remedy);
  }
  void add_failure(const char* check, const std::string& message, const std::string& remedy) {
    add_finding("failure", check, message, remedy);
  }

  void check_daemon() try {
    if (settings_.disabled)
      add_failure("settings", "archmux is disabled",
                  "Unset ARCHMUX_DISABLE, and fix any variable that is named above.");
    bool has_explicit_socket = !environment_.get("ARCHMUX_SOCKET").empty();
    auto socket = connect_to_daemon(IfAbsent::kStart);
    std::string program = get_program_directory() + "/archmuxd";
    ProcessResult checked =
        Subprocess(Command{program, {program, "--check"}, environment_}, Streams::kPiped).wait();
    // A daemon that starts on demand ignores invalid configuration lines, so only --check reports them.
    if (!has_explicit_socket && checked.status == 1)
      add_failure("settings", find_line_containing(checked.err, ""),
                  "Correct it, and restart your daemon with: archmuxctl drain");
    if (!socket) {
      return add_failure("socket", socket.error(),
                         has_explicit_socket ? "Start archmuxd there, or unset ARCHMUX_SOCKET."
                                             : "Run archmuxd by hand to see why it does not start.");
    }
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    ::getpeername(socket->get(), reinterpret_cast<sockaddr*>(&address), &size);
    std::string path = address.sun_path;
    if (path.ends_with('~')) path.pop_back();
    add_ok("socket", path);
    if (!has_explicit_socket && path != kSystemSocket && get_lstat(kSystemSocket)) {
      add_warning("socket",
                  std::string(kSystemSocket) + " does not respond, so your builds use a separate budget",
                  "Run: sudo systemctl enable --now archmuxd.socket");
    }
    check_status(get_status());
  } catch (const std::runtime_error& error) {
    add_failure("daemon", error.what(), "Restart it; its log is archmuxd.log in its state directory.");
  }

  void check_status(const control::Status& status) {
    slots_ = status.slots();
    add_ok("daemon", fmt::format("archmuxd {} with {} slots and {}", status.version(), slots_,
                                 format_size(status.memory_budget())));
    if (status.version() != ARCHMUX_VERSION)
      add_warning("daemon", "these programs are version " ARCHMUX_VERSION,
                  "Restart the daemon with: archmuxctl drain");
    if (!status.http_error().empty())
      add_warning("daemon", status.http_error(), "Free the port, or change the setting and reload.");
    if (status.memory_budget() < kMinMemoryBudget)
      add_warning("daemon", "its memory budget fits only one step at a time",
                  "Raise it with: archmuxctl set --memory SIZE");
    if (status.draining())
      add_warning("daemon", "it is draining, so new compiles wait",
                  "Let the running compiles finish, or run: archmuxctl stop");
    control::RecordsRequest latest;
    latest.set_builds_ago(1);
    for (const control::Record& record : get_records(latest))
      last_job_limit_ = std::max(last_job_limit_, record.allowance());
  }

  void check_libraries() {
    if (std::ranges::all_of(std::array{"jobs", "trace", "hugepages"},
                            [](const char* name) { return Environment().preload(name); }))
      return add_ok("libraries", get_parent_directory(get_program_directory()) + "/lib/archmux");
    add_failure("libraries", "lib/archmux cannot be preloaded, so nothing is cached and clang is not split",
                "Install it beside bin/, at a path with no space, colon or dollar sign.");
  }

  void check_cache() try {
    auto cache = open_cache_or_throw(settings_, environment_);
    cache::LocalStorage& store = cache->get_local_storage();
    int64_t bytes = store.get_statistics().read()[cache::CacheStatistics::kBytes];
    add_ok("cache", fmt::format("{} holds {} of {}", store.get_directory(), format_size(bytes),
                                format_size(store.get_size_limit())));
    struct statvfs disk{};
    if (::access(store.get_directory().c_str(), W_OK) != 0 ||
        ::statvfs(store.get_directory().c_str(), &disk) != 0) {
      add_warning("cache", "it is read-only, so nothing new is stored",
                  "Set ARCHMUX_CACHE_DIR to a writable directory.");
    } else if (auto free = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
               free < store.get_size_limit() - bytes) {
      add_warning("cache", "its disk has only " + format_size(free) + " free",
                  "Lower ARCHMUX_CACHE_SIZE, or move it with ARCHMUX_CACHE_DIR.");
    }
  } catch (const std::runtime_error& error) {
    add_warning("cache", error.what(),
                "Unset ARCHMUX_CACHE, and set ARCHMUX_CACHE_DIR to a directory that you own.");
  }

  void check_remote() {
    auto client = RemoteClient::create(environment_);
    if (!client) return;
    if (settings_.cache_directory.empty())
      return add_warning("remote", "it is not used, since the cache is off", "Unset ARCHMUX_CACHE.");
    const remote::State& state = client->get_state();
    if (!state.error().empty())
      add_warning("remote", state.error(),
                  "Compiles continue without it. Fix the cause, then run archmuxctl stop to retry.");
    if (!state.can_read()) return;
    std::string execution = fmt::format("up to {} steps run remotely, with a {} ms round trip",
                                        state.pool().slots(), state.pool().round_trip_ms());
    if (state.pool().slots() == 0) execution = "no steps run remotely";
    std::string access = state.can_write() ? "read and written" : "read only";
    add_ok("remote", "the shared cache is " + access + "; " + execution);
  }

  void check_jobs(const std::string& setting, int64_t jobs) {
    if (jobs <= 0 || jobs >= slots_) return;
    add_warning(
        "jobs",
        fmt::format("{} is {}, which leaves {} of {} slots idle", setting, jobs, slots_ - jobs, slots_),
        fmt::format("Raise it to {}. The daemon enforces the memory budget.", slots_));
  }

  void check_build() {
    BuildFlags flags = BuildFlags::parse_makeflags(environment_.get("MAKEFLAGS"));
    if (flags.jobserver.empty()) {
      add_ok("jobserver", "none here; run archmuxctl doctor from a recipe to check make's");
    } else if (JobserverClient(Build::find_current(environment_.get("MAKEFLAGS")), 1).get_descriptor() >= 0) {
      add_ok("jobserver", flags.jobserver);
    } else {
      add_warning(
          "jobserver", flags.jobserver + " cannot be reached, so only make's -j limits steps",
          "Start the recipe with +, or use make 4.4. Do not keep --jobserver-auth in a saved MAKEFLAGS.");
    }
    check_jobs("the -j in MAKEFLAGS", flags.jobs.value_or(0));
    for (const char* name : {"CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"})
      check_jobs(name, parse_leading_number(environment_.get(name)).value_or(0));
    check_jobs("the -j of your last build", last_job_limit_);
  }

  void check_compiler(CompilerProbe& probe) {
    const std::string& name = probe.name;
    const Command& command = probe.command;
    ProcessResult version = probe.version.wait();
    if (!version.succeeded())
      return add_warning("compiler", command.path + " fails: " + find_line_containing(version.err, ""),
                         "Reinstall it.");
    has_gpu_compiler_ |= name != "g++";
    std::string summary = command.path + ": " + find_line_containing(version.out, get_version_keyword(name));
    auto toolchain = detect_toolchain(command);
    if (name == "g++" ? get_real_path(command.path).ends_with("ccache") : !toolchain) {
      add_warning("compiler", summary + "; it is behind a wrapper, so it is neither split nor cached",
                  "Remove the wrapper's directory from PATH, or name the real compiler.");
    } else {
      add_ok("compiler", summary);
    }
    std::string build = probe.build ? version.out + probe.build->wait().out : "";
    if (reports_debug_build(build)) {
      add_warning("compiler", command.path + " is a debug or assertions build, which can be 40 times slower",
                  "Use one built with CMAKE_BUILD_TYPE=Release and LLVM_ENABLE_ASSERTIONS=OFF.");
    }
  }

  Environment environment_ = Environment::current();
  Settings settings_ = Settings::read(environment_);
  Json findings_ = Json::array();
  int64_t slots_ = 0;
  uint32_t last_job_limit_ = 0;
  bool has_gpu_compiler_ = false;
};

}  // namespace

int print_doctor_report(bool json) {
  Json findings = Doctor().run_checks();
  if (json) print_json({{"findings", findings}});
  for (const Json& finding : json ? Json::array() : findings) {
    auto text = [&](const char* key) { return escape_unprintable(finding[key].get<std::string>()); };
    fmt::print("{:<8} {:<10} {}\n", text("level"), text("check"), text("message"));
    if (!finding["remedy"].is_null()) fmt::print("{:<19} {}\n", "", text("remedy"));
  }
  return std::ranges::any_of(findings, [](const Json& finding) { return finding["level"] == "failure"; });
}

}  // namespace archmux
