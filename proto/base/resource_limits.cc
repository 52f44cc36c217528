#include "proto/base/resource_limits.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "proto/base/read_file.h"

namespace archmux {
namespace {

// Returns nullopt for `max` and -1, which mean unlimited.
std::optional<int64_t> parse_positive_number(std::string_view text) {
  auto number = parse_leading_number(text);
  return number > 0 ? number : std::nullopt;
}

// Reads the file that cgroup v2 names `v2`, or else the one that cgroup v1 names `v1`.
std::string read_group_setting(const std::string& directory, const char* v2, const char* v1) {
  auto text = read_file(directory + v2);
  return text ? *text : read_file(directory + v1).value_or("");
}

std::optional<int64_t> read_memory_limit(const std::string& directory) {
  auto hard = parse_positive_number(read_group_setting(directory, "/memory.max", "/memory.limit_in_bytes"));
  // Above memory.high, the kernel throttles the group heavily.
  auto soft = parse_positive_number(read_file(directory + "/memory.high").value_or(""));
  return hard && soft ? std::min(hard, soft) : hard ? hard : soft;
}

// The key is the inode, because containers see the same group under different paths.
uint64_t get_group_key(const std::string& directory) {
  struct stat info{};
  ::stat(directory.c_str(), &info);
  return info.st_ino;
}

}  // namespace

ControlGroups::ControlGroups(std::string_view memberships, const std::string& root) {
  for (std::string_view line : split(memberships, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    auto controllers = split(line.substr(0, line.find(':')), ',');
    auto add = [&](const std::string& controller, Strings& directories) {
      if (!controllers.empty() && !contains(controllers, controller)) return;
      directories.push_back(controllers.empty() ? root : root + "/" + controller);
      for (std::string_view name : split(line.substr(line.find(':') + 1), '/')) {
        directories.push_back(directories.back() + "/" + std::string(name));
      }
    };
    add("cpu", cpu_directories_);
    add("memory", memory_directories_);
  }
}

ControlGroups ControlGroups::open_current() {
  return {read_file("/proc/self/cgroup").value_or(""), "/sys/fs/cgroup"};
}

void ControlGroups::apply_limits(ResourceLimits& resource_limits) const {
  for (const std::string& directory : cpu_directories_) {
    std::string text = read_group_setting(directory, "/cpu.max", "/cpu.cfs_quota_us");
    auto quota = parse_positive_number(text);
    if (!quota) continue;
    auto period =
        parse_positive_number(text.contains(' ') ? text.substr(text.find(' ') + 1)
                                                 : read_file(directory + "/cpu.cfs_period_us").value_or(""));
    int64_t cpus = period ? (*quota + *period - 1) / *period : resource_limits.cpus();
    if (cpus >= resource_limits.cpus()) continue;
    resource_limits.set_cpus(cpus);
    resource_limits.set_cpus_key(get_group_key(directory));
  }
  for (const std::string& directory : memory_directories_) {
    int64_t limit = read_memory_limit(directory).value_or(INT64_MAX);
    if (limit >= resource_limits.memory()) continue;
    resource_limits.set_memory(limit);
    resource_limits.set_memory_key(get_group_key(directory));
  }
}

int64_t ControlGroups::get_available_memory(int64_t upper_bound) const {
  for (const std::string& directory : memory_directories_) {
    auto limit = read_memory_limit(directory);
    auto used =
        limit
            ? parse_leading_number(read_group_setting(directory, "/memory.current", "/memory.usage_in_bytes"))
            : std::nullopt;
    if (!used || *limit - *used >= upper_bound) continue;
    std::string stat = read_file(directory + "/memory.stat").value_or("");
    for (std::string name : {"active_file", "inactive_file", "slab_reclaimable"}) {
      *used -= parse_named_number(stat, "total_" + name).value_or(parse_named_number(stat, name).value_or(0));
    }
    upper_bound = std::min(upper_bound, *limit - *used);
  }
  return upper_bound;
}

cpu_set_t get_own_affinity() {
  cpu_set_t affinity;
  // The call fails only on a host with more CPUs than cpu_set_t holds.
  if (::sched_getaffinity(0, sizeof affinity, &affinity) != 0) std::memset(&affinity, 0xff, sizeof affinity);
  return affinity;
}

ResourceLimits get_own_resource_limits() {
  cpu_set_t affinity = get_own_affinity();
  ResourceLimits resource_limits;
  resource_limits.set_cpus(CPU_COUNT(&affinity));
  resource_limits.set_cpus_key(
      compute_stable_hash({reinterpret_cast<const char*>(&affinity), sizeof affinity}));
  resource_limits.set_memory(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  ControlGroups::open_current().apply_limits(resource_limits);
  return resource_limits;
}

}  // namespace archmux
