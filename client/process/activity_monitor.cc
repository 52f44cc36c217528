#include "client/process/activity_monitor.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "proto/base/process_info.h"
#include "proto/base/read_file.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

constexpr auto kMinSampleInterval = 500ms;

// Returns the children of `parent`, or all processes if the kernel lacks CONFIG_PROC_CHILDREN.
std::vector<pid_t> list_child_candidates(pid_t parent) {
  static const bool has_children_files = ::access("/proc/thread-self/children", R_OK) == 0;
  if (!has_children_files) return list_all_processes();
  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/" + std::to_string(parent) + "/task", error), end;
       !error && thread != end; thread.increment(error)) {
    std::string text = read_file(thread->path() / "children").value_or("");
    for (std::string_view id : split(text, ' '))
      children.push_back(static_cast<pid_t>(parse_leading_number(id).value_or(0)));
  }
  return children;
}

void append_descendants(pid_t parent, std::vector<ProcessInfo>& descendants) {
  for (pid_t id : list_child_candidates(parent)) {
    auto child = ProcessInfo::read(id);
    if (!child || child->parent != parent) continue;
    descendants.push_back(std::move(*child));
    append_descendants(id, descendants);
  }
}

}  // namespace

void ActivityMonitor::update() try {
  auto now = std::chrono::steady_clock::now();
  if (now - sample_time_ < kMinSampleInterval) return;
  auto elapsed = std::chrono::round<IdleTimer::Duration>(now - std::exchange(sample_time_, now));
  auto self = is_proc_in_own_namespace() ? ProcessInfo::read(::getpid()) : std::nullopt;
  if (!self) return;
  std::vector<ProcessInfo> descendants;
  append_descendants(self->id, descendants);
  auto total_cpu_time = self->cpu;
  bool is_any_runnable = false;
  bool is_any_stopped = false;
  for (const ProcessInfo& process : descendants) {
    total_cpu_time += process.cpu;
    is_any_runnable |= process.state == 'R' || process.state == 'D';
    is_any_stopped |= process.state == 'T' || process.state == 't';
  }
  idle_timer_.add_sample(elapsed, total_cpu_time - std::exchange(cpu_time_, total_cpu_time), is_any_runnable);
  has_descendants_ = !descendants.empty();
  is_stopped_ = is_any_stopped && !is_any_runnable;
} catch (const std::filesystem::filesystem_error&) {
  // Skips this sample.
  return;
}

}  // namespace archmux
