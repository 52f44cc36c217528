#include "proto/base/process_info.h"

#include <unistd.h>

#include <filesystem>

#include "proto/base/read_file.h"
#include "proto/base/strings.h"

namespace archmux {

std::optional<ProcessInfo> ProcessInfo::read(pid_t id) {
  std::string stat = read_file("/proc/" + std::to_string(id) + "/stat").value_or("");
  size_t name = stat.find('(') + 1;
  size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return std::nullopt;
  // proc(5) counts the fields from 1, and the state is the third.
  auto fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  auto field = [&](size_t number) {
    return number - 3 < fields.size() ? parse_leading_number(fields[number - 3]).value_or(0) : 0;
  };
  return ProcessInfo{.id = id,
                     .name = stat.substr(name, name_end - name),
                     .state = stat[name_end + 2],
                     .parent = static_cast<pid_t>(field(4)),
                     .cpu = convert_ticks(field(14) + field(15) + field(16) + field(17)),
                     .start_tick = field(22),
                     .resident = field(24) * ::sysconf(_SC_PAGESIZE)};
}

bool is_proc_in_own_namespace() {
  std::error_code missing;
  return std::filesystem::read_symlink("/proc/self", missing) == std::to_string(::getpid());
}

std::vector<pid_t> list_all_processes() {
  std::vector<pid_t> ids;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    if (auto id = parse_leading_number(get_base_name(entry.path().native())))
      ids.push_back(static_cast<pid_t>(*id));
  }
  return ids;
}

std::chrono::milliseconds convert_ticks(int64_t ticks) {
  return std::chrono::milliseconds(ticks * 1000 / ::sysconf(_SC_CLK_TCK));
}

}  // namespace archmux
