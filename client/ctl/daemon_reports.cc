#include "client/ctl/daemon_reports.h"

#include <poll.h>
#include <sys/ioctl.h>

#include <map>
#include <thread>

#include "client/ctl/daemon_client.h"
#include "client/ctl/json.h"
#include "client/ipc/remote_client.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

Strings get_running_steps(const control::Request& request) {
  return {request.running().begin(), request.running().end()};
}

Json to_json(const control::Status& status) {
  Json requests = Json::array();
  for (const control::Request& request : status.requests()) {
    Json waiting = Json::array();
    for (const control::WaitingStep& step : request.waiting())
      waiting.push_back({{"step", step.step()}, {"waits_for", step.waits_for()}});
    requests.push_back({{"id", request.id()},
                        {"uid", request.uid()},
                        {"label", request.label()},
                        {"seconds", request.seconds()},
                        {"running", get_running_steps(request)},
                        {"waiting", waiting}});
  }
  return {{"version", status.version()},
          {"pid", status.pid()},
          {"slots", status.slots()},
          {"running", status.running()},
          {"running_remotely", status.running_remotely()},
          {"peak_running", status.peak_running()},
          {"queue_depth", status.queue_depth()},
          {"foreign_load", status.foreign_load()},
          {"memory_budget", status.memory_budget()},
          {"memory_available", status.memory_available()},
          {"memory_held", status.memory_held()},
          {"draining", status.draining()},
          {"http", status.http()},
          {"requests", requests}};
}

std::string format_label(const control::Request& request) {
  return request.label().empty() ? "(another user's)" : escape_unprintable(request.label());
}

void print_request(const control::Request& request) {
  fmt::print("\n{} (request {}, user {}, {:.1f} s)\n", format_label(request), request.id(), request.uid(),
             request.seconds());
  if (!request.running().empty())
    fmt::print("  running: {}\n", escape_unprintable(join(get_running_steps(request), ", ")));
  std::map<std::string, Strings> waiting;
  for (const control::WaitingStep& step : request.waiting()) waiting[step.waits_for()].push_back(step.step());
  for (const auto& [cause, steps] : waiting)
    fmt::print("  waiting ({}): {}\n", escape_unprintable(cause), escape_unprintable(join(steps, ", ")));
}

Strings format_summary(const control::Status& status) {
  Strings lines{
      fmt::format(
          "archmuxd {}, process {}{}{}", escape_unprintable(status.version()), status.pid(),
          status.draining() ? ", draining" : "",
          status.http().empty() ? "" : ", dashboard at http://" + escape_unprintable(status.http()) + "/"),
      fmt::format("{} of {} slots in use (peak {}), {} steps waiting", status.running(), status.slots(),
                  status.peak_running(), status.queue_depth()),
      fmt::format("{} of {} MiB held", status.memory_held() >> 20, status.memory_budget() >> 20)};
  if (status.running_remotely() != 0)
    lines[1] += fmt::format("; {} on remote workers", status.running_remotely());
  if (status.foreign_load() != 0)
    lines[1] += fmt::format("; {} taken by other programs", status.foreign_load());
  if (status.memory_available() < status.memory_budget())
    lines[2] += fmt::format("; other programs leave {}", status.memory_available() >> 20);
  return lines;
}

std::string format_gauge(int64_t used, int64_t total) {
  constexpr int64_t kWidth = 20;
  return fmt::format(
      "[{:<{}}] ",
      std::string(std::clamp<int64_t>(kWidth * used / std::max<int64_t>(total, 1), 0, kWidth), '#'), kWidth);
}

Strings format_top_lines(control::Status status) {
  Strings lines = format_summary(status);
  lines[1].insert(0, format_gauge(status.running(), status.slots()));
  lines[2].insert(0, format_gauge(status.memory_held(), status.memory_budget()));
  constexpr const char* kRow = "{:>6} {:>7} {:>4} {:<16} {:<32} {}";
  lines.insert(lines.end(), {"", fmt::format(kRow, "USER", "SECONDS", "RUN", "READY", "COMMAND", "STEPS")});
  auto& requests = *status.mutable_requests();
  auto get_sort_key = [](const control::Request* request) {
    return std::pair(request->running().empty(), request->id());
  };
  std::sort(requests.pointer_begin(), requests.pointer_end(),
            [&](auto* left, auto* right) { return get_sort_key(left) < get_sort_key(right); });
  for (const control::Request& request : requests) {
    Strings causes;
    for (const control::WaitingStep& step : request.waiting()) {
      if (step.waits_for() != "inputs") causes.push_back(step.waits_for());
    }
    std::string label = format_label(request);
    // Keeps only the base name of the path, so that the label fits its column.
    if (size_t space = label.find(' '); label.contains('/'))
      label = label.substr(0, space + 1).append(get_base_name(label));
    lines.push_back(fmt::format(
        kRow, request.uid(), fmt::format("{:.1f}", request.seconds()), request.running_size(),
        causes.empty() ? "" : fmt::format("{} {}", causes.size(), escape_unprintable(causes.front())), label,
        escape_unprintable(join(get_running_steps(request), ", "))));
  }
  return lines;
}

// Changes no terminal mode, so nothing needs to be restored after Ctrl-C.
[[noreturn]] void run_top_loop() {
  for (fmt::print("\x1b[2J");; std::this_thread::sleep_for(500ms)) {
    Strings lines;
    try {
      lines = format_top_lines(get_status());
    } catch (const std::runtime_error& error) {
      lines = {escape_unprintable(error.what()), "Waiting for a daemon. Press Ctrl-C to exit."};
    }
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 2 || size.ws_col < 2) size = {24, 80};
    lines.resize(std::min<size_t>(lines.size(), size.ws_row - 1));
    for (std::string& line : lines) line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
    fmt::print("\x1b[H{}\x1b[K\n\x1b[J", join(lines, "\x1b[K\n"));
    std::fflush(stdout);
  }
}

}  // namespace

void print_status(bool json) {
  control::Status status = get_status();
  if (json) return print_json(to_json(status));
  fmt::print("{}\n", join(format_summary(status), "\n"));
  for (const control::Request& request : status.requests()) print_request(request);
}

void print_top(bool json) {
  if (json) return print_status(json);
  if (::isatty(STDOUT_FILENO) != 0) run_top_loop();
  fmt::print("{}\n", join(format_top_lines(get_status()), "\n"));
}

void change_budget(const control::SetRequest& request, bool json) {
  control::Status status = set_budget(request);
  if (json) return print_json(to_json(status));
  fmt::print("{} slots and {} MiB, until the daemon reloads or restarts\n", status.slots(),
             status.memory_budget() >> 20);
}

void print_stats(bool json, bool zero) {
  control::Stats stats = get_stats(zero);
  Json tree = {{"requests", Json::object()},
               {"steps", Json::object()},
               {"reasons", Json::object()},
               {"uncached", Json::object()}};
  for (const auto& [name, value] :
       std::map<std::string, uint64_t>(stats.counters().begin(), stats.counters().end())) {
    if (!json) fmt::print("{:<48} {:>10}\n", escape_unprintable(name), value);
    tree[Json::json_pointer("/" + replace_all(name, ".", "/"))] = value;
  }
  if (json) print_json(tree);
}

void stop_daemon(unsigned drain_seconds, bool json) {
  if (drain_seconds == 0) RemoteClient::stop_all();
  // This idle connection closes when the daemon exits. It is opened first, so that the daemon accepts it
  // before the stop request.
  auto exit_monitor = connect_to_daemon(IfAbsent::kFail);
  auto socket = connect_to_daemon(IfAbsent::kFail);
  if (!socket && drain_seconds != 0) throw std::runtime_error(socket.error());
  if (socket) request_stop(std::move(*socket), drain_seconds);
  if (drain_seconds != 0 && ::isatty(STDERR_FILENO) != 0)
    fmt::print(stderr, "Waiting up to {} s for the running compiles. Run archmuxctl stop to stop now.\n",
               drain_seconds);
  pollfd exited{exit_monitor ? exit_monitor->get() : -1, POLLIN, 0};
  if (socket && exit_monitor) ::poll(&exited, 1, -1);
  if (json) return print_json({{"stopped", socket.has_value()}});
  fmt::print("{}\n", socket ? "stopped" : escape_unprintable(socket.error()));
}

}  // namespace archmux
