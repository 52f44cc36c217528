#include "client/launcher/daemon_record.h"

#include <filesystem>

#include "client/process/files.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

constexpr const char* kUnresponsiveField = "unresponsive";
constexpr const char* kSlotsField = "slots";

}  // namespace

DaemonRecord DaemonRecord::locate() try {
  std::string socket = get_environment_variable("ARCHMUX_SOCKET");
  bool is_default = socket.empty() || socket == kSystemSocket || is_user_socket(socket);
  std::string name = is_default ? "default"
                                : std::to_string(compute_stable_hash(
                                      std::filesystem::absolute(socket).lexically_normal().native()));
  DaemonRecord record;
  record.prefix_ = get_parent_directory(get_user_socket()) + "/budget-" + name + ".";
  return record;
} catch (const std::runtime_error&) {
  return {};
}

bool DaemonRecord::is_unresponsive() const { return get_lstat(get_path(kUnresponsiveField)).has_value(); }

void DaemonRecord::set_unresponsive(bool is_unresponsive) const {
  std::string path = get_path(kUnresponsiveField);
  std::error_code ignored;
  if (is_unresponsive) {
    std::filesystem::create_symlink("true", path, ignored);
  } else {
    std::filesystem::remove(path, ignored);
  }
}

std::optional<unsigned> DaemonRecord::get_host_slots() const {
  std::error_code missing;
  return parse_number_in_range(std::filesystem::read_symlink(get_path(kSlotsField), missing).native(), 1,
                               INT32_MAX);
}

void DaemonRecord::set_host_slots(unsigned slot_count) const {
  if (prefix_.empty() || slot_count == 0 || get_host_slots() == slot_count) return;
  std::string path = get_path(kSlotsField);
  std::string temporary = path + "." + std::to_string(::getpid());
  std::error_code ignored;
  std::filesystem::create_symlink(std::to_string(slot_count), temporary, ignored);
  std::filesystem::rename(temporary, path, ignored);
}

}  // namespace archmux
