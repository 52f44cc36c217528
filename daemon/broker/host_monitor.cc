#include "daemon/broker/host_monitor.h"

#include <unordered_set>

#include "proto/base/read_file.h"

namespace archmux {
namespace {

struct TreeUsage {
  Bytes resident = 0;
  Duration cpu{};
  bool is_runnable = false;
  bool has_launcher = false;
};

// Sums the resource usage of each launcher's process tree.
class ProcessTreeWalker {
 public:
  ProcessTreeWalker(const std::multimap<pid_t, ProcessInfo>& children, const std::set<pid_t>& launchers,
                    HostSample& sample)
      : children_(children), launchers_(launchers), sample_(sample) {}

  TreeUsage visit_process(const ProcessInfo& process) {
    bool is_launcher = launchers_.contains(process.id);
    TreeUsage tree{process.resident, process.cpu, process.state == 'R' || process.state == 'D'};
    HostSample::Launcher launcher;
    for (auto [child, end] = children_.equal_range(process.id); child != end; ++child) {
      TreeUsage subtree = visit_process(child->second);
      tree = {tree.resident + subtree.resident, tree.cpu + subtree.cpu,
              tree.is_runnable || subtree.is_runnable, tree.has_launcher || subtree.has_launcher};
      std::string_view name = child->second.name;
      auto step = is_launcher && name.starts_with(kSupervisorName)
                      ? parse_leading_number(name.substr(kSupervisorName.size()))
                      : std::nullopt;
      if (step) launcher.resident_by_step[*step] = subtree.resident;
    }
    visited.insert(process.id);
    if (!is_launcher) return tree;
    launcher.stopped = process.state == 'T' && !tree.is_runnable;
    launcher.is_runnable = tree.is_runnable;
    launcher.resident = std::exchange(tree.resident, 0);
    launcher.cpu = tree.cpu;
    launcher.has_nested = std::exchange(tree.has_launcher, true);
    sample_.launchers[process.id] = std::move(launcher);
    return tree;
  }

  std::unordered_set<pid_t> visited;

 private:
  const std::multimap<pid_t, ProcessInfo>& children_;
  const std::set<pid_t>& launchers_;
  HostSample& sample_;
};

}  // namespace

HostSample HostMonitor::take_sample(const std::set<pid_t>& launchers) {
  auto now = std::chrono::steady_clock::now();
  Duration busy = read_busy_time();
  HostSample sample{.elapsed = std::chrono::round<Duration>(now - std::exchange(last_time_, now)),
                    .busy = busy - std::exchange(last_busy_, busy)};
  if (auto kibibytes = parse_named_number(read_file("/proc/meminfo").value_or(""), "MemAvailable:")) {
    sample.available_memory = groups_.get_available_memory(*kibibytes * 1024);
  }

  std::vector<pid_t> process_ids =
      launchers.empty() || !is_proc_in_own_namespace() ? std::vector<pid_t>() : list_all_processes();
  sample.sees_other_users = contains(process_ids, 1);
  invalidate_unrelated_processes(launchers);
  std::map<pid_t, ProcessInfo> processes;
  std::multimap<pid_t, ProcessInfo> children;
  for (pid_t id : process_ids) {
    auto process = unrelated_processes_.contains(id) ? std::nullopt : ProcessInfo::read(id);
    if (!process) continue;
    children.emplace(process->parent, *process);
    processes.emplace(id, std::move(*process));
  }
  ProcessTreeWalker walker(children, launchers, sample);
  for (const auto& [id, process] : processes) {
    if (!launchers.contains(id)) continue;
    auto ancestor = processes.find(process.parent);
    while (ancestor != processes.end() && !launchers.contains(ancestor->first))
      ancestor = processes.find(ancestor->second.parent);
    if (ancestor != processes.end()) continue;
    walker.visit_process(process);
    sample.launchers[id].is_nested = false;
  }
  std::unordered_map<pid_t, pid_t> unrelated;
  for (pid_t id : process_ids) {
    if (auto known = unrelated_processes_.extract(id)) {
      unrelated.insert(std::move(known));
    } else if (auto process = processes.find(id);
               process != processes.end() && !walker.visited.contains(id)) {
      unrelated.emplace(id, process->second.parent);
    }
  }
  unrelated_processes_ = std::move(unrelated);
  return sample;
}

// A launcher that reconnects was classified as unrelated until now, and so were its steps.
void HostMonitor::invalidate_unrelated_processes(const std::set<pid_t>& launchers) {
  std::vector<pid_t> pending;
  std::ranges::copy_if(launchers, std::back_inserter(pending),
                       [&](pid_t id) { return unrelated_processes_.contains(id); });
  if (pending.empty()) return;
  std::unordered_multimap<pid_t, pid_t> children;
  for (auto [id, parent] : unrelated_processes_) children.emplace(parent, id);
  while (!pending.empty()) {
    pid_t id = pending.back();
    pending.pop_back();
    unrelated_processes_.erase(id);
    while (auto child = children.extract(id)) pending.push_back(child.mapped());
  }
}

Duration HostMonitor::read_busy_time() const {
  // The other columns are idle, iowait and steal time.
  constexpr size_t kBusyColumns[] = {1, 2, 3, 6, 7};
  std::string stat = read_file("/proc/stat").value_or("");
  int64_t ticks = 0;
  for (std::string_view line : split(stat, '\n')) {
    auto cpu = line.starts_with("cpu") ? parse_leading_number(line.substr(3)) : std::nullopt;
    if (!cpu || !CPU_ISSET(*cpu, &affinity_)) continue;
    auto columns = split(line, ' ');
    for (size_t column : kBusyColumns)
      ticks += column < columns.size() ? parse_leading_number(columns[column]).value_or(0) : 0;
  }
  return convert_ticks(ticks);
}

}  // namespace archmux
