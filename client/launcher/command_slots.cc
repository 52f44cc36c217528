#include "client/launcher/command_slots.h"

#include <unistd.h>

#include <memory>

#include "client/drivers/compiler_lookup.h"
#include "client/launcher/cpu_reservation.h"
#include "client/launcher/jobserver_client.h"
#include "client/launcher/piped_input.h"
#include "proto/plan_state.h"

namespace archmux {
namespace {

// A server that a command leaves behind has a session of its own, and serves other requests too.
std::string make_session_prefix() { return "session " + std::to_string(::getsid(0)) + " request "; }

// Keeps a command's own parallelism within its slots, for as long as this object exists.
class ParallelismLimit {
 public:
  ParallelismLimit(const RequestState& request, Command& command, unsigned slot_count) {
    const CommandThreads& threads = request.threads;
    if (threads.has_lto_jobs) slot_count = tokens_.emplace(request.build, 1).cover_slots(slot_count);
    threads.limit_count(command, slot_count);
    threads.limit_lto_jobs(command, slot_count);
    bool has_slot_per_thread = slot_count == threads.count && !threads.argument_index;
    if (threads.needs_cpu_limit && !has_slot_per_thread) cpus_.emplace(slot_count).apply();
  }

 private:
  std::optional<JobserverClient> tokens_;
  std::optional<CpuReservation> cpus_;
};

// Returns null if processes or descriptors have run out. The command then runs as it was given.
std::shared_ptr<ParallelismLimit> limit_parallelism(const RequestState& request, Command& command,
                                                    unsigned slot_count) try {
  return std::make_shared<ParallelismLimit>(request, command, slot_count);
} catch (const std::system_error&) {
  return nullptr;
}

}  // namespace

std::function<void()> acquire_command_slots(RequestState& request, Command& command, Reason reason) {
  if (reason == DISABLED) return [] {};
  DaemonConnection& daemon = request.daemon;
  wait_for_piped_input(command);
  Acquire purpose;
  purpose.set_whole_command(true);
  purpose.set_extra_slots(count_extra_slots(request.threads.count));
  auto acquired = daemon.acquire_slots(purpose);
  if (daemon.get_disconnect_reason() != NO_DAEMON)
    request.outcome.set_unsplit(daemon.get_disconnect_reason());
  unsigned slot_count = std::max(daemon.get_slot_count(), 1U);
  // A compiler works on while its children do. A wrapper only waits for them.
  if (acquired && (reason == WRAPPED_COMPILER || reason == OTHER_COMPILER))
    command.environment.set(kNestedVariable, make_session_prefix() + std::to_string(acquired->request()));
  return [&daemon, limit = limit_parallelism(request, command, slot_count)] { daemon.run_heartbeat(); };
}

uint64_t parse_parent_request(std::string_view nested_value) {
  std::string prefix = make_session_prefix();
  return nested_value.starts_with(prefix)
             ? parse_leading_number(nested_value.substr(prefix.size())).value_or(0)
             : 0;
}

}  // namespace archmux
