#include "client/launcher/cpu_reservation.h"

#include <cstddef>

#include "proto/base/resource_limits.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

// The lock is a name in the abstract socket namespace, which all users share and which needs no cleanup.
// Nothing listens on it. Returns an empty descriptor if `cpu` is reserved already.
Fd try_lock_cpu(int cpu) {
  std::string name = std::string(1, '\0') + "archmux-cpu-" + std::to_string(cpu);
  sockaddr_un address = make_socket_address(name);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  socklen_t size = offsetof(sockaddr_un, sun_path) + name.size();
  if (socket && ::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) socket.reset();
  return socket;
}

}  // namespace

CpuReservation::CpuReservation(unsigned cpu_count) {
  cpu_set_t allowed = get_own_affinity();
  if (std::cmp_greater_equal(cpu_count, CPU_COUNT(&allowed))) {
    cpus_ = allowed;
    return;
  }
  int first_cpu = std::max(::sched_getcpu(), 0);
  for (bool requires_lock : {true, false}) {
    for (int index = 0; index < CPU_SETSIZE && std::cmp_less(CPU_COUNT(&cpus_), cpu_count); ++index) {
      int cpu = (first_cpu + index) % CPU_SETSIZE;
      if (!CPU_ISSET(cpu, &allowed)) continue;
      if (requires_lock) {
        Fd lock = try_lock_cpu(cpu);
        if (!lock) continue;
        locks_.push_back(std::move(lock));
      }
      CPU_SET(cpu, &cpus_);
    }
  }
}

void CpuReservation::apply() const { ::sched_setaffinity(0, sizeof cpus_, &cpus_); }

}  // namespace archmux
