#include <fmt/core.h>
#include <pwd.h>

#include <CLI/CLI.hpp>

#include "client/ctl/cache_report.h"
#include "client/ctl/daemon_client.h"
#include "client/ctl/daemon_reports.h"
#include "client/ctl/doctor.h"
#include "client/ctl/plan_report.h"
#include "client/ctl/slow_report.h"
#include "client/ctl/trace_report.h"
#include "client/ctl/why_report.h"
#include "client/process/files.h"
#include "client/process/signals.h"

namespace archmux {
namespace {

constexpr int kUsageError = 2;

uid_t parse_user(const std::string& name) {
  if (const passwd* user = ::getpwnam(name.c_str())) return user->pw_uid;
  if (auto id = parse_leading_number(name); id && std::to_string(static_cast<uid_t>(*id)) == name)
    return static_cast<uid_t>(*id);
  throw CLI::ValidationError("--user", "there is no user '" + escape_unprintable(name) + "'");
}

class ControlCommands {
 public:
  ControlCommands() {
    app_.set_version_flag("--version", "archmuxctl " ARCHMUX_VERSION);
    app_.require_subcommand(0, 1);
    add_status_commands();
    add_history_commands();
    add_cache_commands();
    add_control_commands();
  }

  int run(int argc, char** argv) {
    // CLI11 would parse brackets and commas in the compiler's arguments as list syntax.
    char** separator = std::find(argv, argv + argc, std::string_view("--"));
    command_.assign(std::min(separator + 1, argv + argc), argv + argc);
    CLI11_PARSE(app_, static_cast<int>(separator - argv), argv);
    if (!command_.empty() && !app_.got_subcommand("plan") && !app_.got_subcommand("why"))
      throw std::runtime_error("only plan and why take a command after --");
    if (app_.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app_.help());
      return kUsageError;
    }
    actions_.at(app_.get_subcommands().front())();
    return status_;
  }

 private:
  CLI::App* add_command(const char* name, const char* description, std::function<void()> action) {
    CLI::App* command = app_.add_subcommand(name, description);
    command->add_flag("--json", json_, "Print JSON");
    actions_[command] = std::move(action);
    return command;
  }

  void add_status_commands() {
    add_command("status", "Show the budget, the running steps, and why the other steps wait",
                [this] { print_status(json_); });
    add_command("top", "Show the status live, or once if the output is not a terminal",
                [this] { print_top(json_); });
    add_command("stats", "Show the counters, which persist across restarts", [this] {
      print_stats(json_, zero_);
    })->add_flag("--zero", zero_, "Reset them afterwards");
    CLI::App* plan = add_command("plan", "Show the steps of a command, or why it would not be split", [this] {
      if (command_.empty())
        throw std::runtime_error("plan needs a command: archmuxctl plan -- COMPILER ARGUMENT...");
      block_signals();
      status_ = print_plan(command_, json_  ? PlanFormat::kJson
                                     : dot_ ? PlanFormat::kGraphviz
                                            : PlanFormat::kTree);
    });
    plan->add_flag("--dot", dot_, "Print Graphviz")->excludes("--json");
    plan->footer("The command follows --, as in: archmuxctl plan -- nvcc -arch=all -c kernel.cu");
    add_command("doctor", "Check the daemon, the cache, the build and the compilers", [this] {
      block_signals();
      status_ = print_doctor_report(json_);
    });
  }

  void add_history_commands() {
    CLI::App* slow = add_command("slow", "Show which files, architectures and steps make a build slow",
                                 [this] { print_slow_report(get_records(records_), limit_, json_); });
    CLI::App* trace = add_command("trace", "Write the trace of a build for Perfetto", [this] {
      const Records& records = get_records(records_);
      if (records.empty()) throw std::runtime_error("the daemon has no record of that build");
      path_.empty() ? fmt::print("{}", format_trace(records)) : write_file(path_, format_trace(records));
    });
    records_.set_builds_ago(1);
    for (CLI::App* command : {slow, trace}) {
      command
          ->add_option_function<unsigned>(
              "--build", [this](unsigned ago) { records_.set_builds_ago(ago); },
              "1 is your latest build, and the default; 2 the one before")
          ->check(CLI::Range(1, INT_MAX).description(""))
          ->type_name("N");
      command
          ->add_option_function<std::string>(
              "--user", [this](const std::string& user) { records_.set_user(parse_user(user)); },
              "Select USER's build; only root and the daemon's user may")
          ->type_name("USER");
    }
    slow->add_flag_callback(
            "--all", [this] { records_.set_builds_ago(0); },
            "Use the latest compile of each file, from all builds")
        ->excludes("--build");
    slow->add_option("--limit", limit_, "Maximum entries in each list (default: 10)")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("N");
    trace->add_option("-o,--output", path_, "Output file (default: standard output)")->type_name("FILE");
  }

  void add_cache_commands() {
    CLI::App* why = add_command(
        "why", "Show what has changed since the last compile, and which steps must rerun", [this] {
          if (command_.empty() == path_.empty())
            throw std::runtime_error("why needs either a source, or a command after --");
          print_why_report(command_, path_, json_);
        });
    why->add_option("source", path_, "A source that was compiled before");
    why->footer("Or give a command after --, as in: archmuxctl why -- nvcc -arch=all -c kernel.cu");
    CLI::App* cache = add_command("cache", "Show the cache's size and hit rates",
                                  [this] { print_cache(cache_actions_, json_); });
    cache->add_flag("--trim", cache_actions_.trim, "First trim it to ARCHMUX_CACHE_SIZE");
    cache->add_flag("--clear", cache_actions_.clear, "First remove every entry");
    cache->add_flag("--zero", cache_actions_.zero, "Then reset the hit rates");
  }

  void add_control_commands() {
    CLI::App* set = add_command("set", "Change the budget, until the daemon reloads or restarts", [this] {
      if (budget_.slots() == 0 && budget_.memory() == 0)
        throw std::runtime_error("set needs --jobs, --memory or both");
      change_budget(budget_, json_);
    });
    set->add_option_function<unsigned>(
           "--jobs", [this](unsigned jobs) { budget_.set_slots(jobs); }, "Maximum number of concurrent steps")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("N");
    auto set_memory = [this](const std::string& text) {
      auto bytes = parse_size(text);
      if (!bytes)
        throw CLI::ValidationError("--memory", "expected a size with a unit, such as 512M or 8G, not '" +
                                                   escape_unprintable(text) + "'");
      budget_.set_memory(*bytes);
    };
    set->add_option_function<std::string>("--memory", set_memory, "Memory budget for all running steps")
        ->type_name("SIZE");
    add_command("drain", "Let the running compiles finish, then stop the daemon; new compiles wait",
                [this] { stop_daemon(drain_seconds_, json_); })
        ->add_option("--timeout", drain_seconds_, "Maximum time to wait (default: 600)")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("SECONDS");
    add_command("stop", "Stop the daemon and your remote helpers now; running compiles continue",
                [this] { stop_daemon(0, json_); });
  }

  CLI::App app_{"Inspects and controls the archmux daemon that ARCHMUX_SOCKET selects.", "archmuxctl"};
  std::map<const CLI::App*, std::function<void()>> actions_;
  int status_ = 0;

  bool json_ = false;
  bool zero_ = false;
  bool dot_ = false;
  size_t limit_ = 10;
  unsigned drain_seconds_ = 600;
  std::string path_;
  Strings command_;
  CacheActions cache_actions_;
  control::RecordsRequest records_;
  control::SetRequest budget_;
};

}  // namespace
}  // namespace archmux

int main(int argc, char** argv) try {
  int status = archmux::ControlCommands().run(argc, argv);
  archmux::check_syscall(std::fflush(stdout) != 0 || std::ferror(stdout) != 0 ? -1 : 0,
                         "cannot write to standard output");
  return status;
} catch (const archmux::Interrupted& interrupted) {
  archmux::exit_by_signal(interrupted.signal);
} catch (const std::exception& error) {
  std::fprintf(stderr, "archmuxctl: %s\n", archmux::escape_unprintable(error.what()).c_str());
  return 1;
}
