// Lets only as many of cicc's and ptxas's worker threads run as the step has slots. The tools still create
// all their threads and partition their work for that number, so the code stays the same. The surplus threads
// start as others end, and then find the pool's queue empty.
#include <pthread.h>
#include <semaphore.h>

#include <cstdlib>
#include <ctime>

#include "client/trace/preload/interpose.h"
#include "toolchains/tool_names.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
namespace archmux {
namespace {

using Routine = void* (*)(void*);

// If the process uses under kMinProgressNs of CPU time in this interval, it is waiting for a surplus thread.
constexpr long kStallIntervalNs = 200'000'000;
constexpr int64_t kMinProgressNs = 1'000'000;

struct ThreadStart {
  Routine routine;
  void* argument;
  // Posted once the new thread no longer needs this object.
  sem_t copied;
};

sem_t free_slots;
// Held by the one waiting thread that checks for a stall.
pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;

// Returns whether this process has a limit.
bool initialize_limit() {
  const char* limit = find_variable(kThreadLimitVariable);
  std::string_view tool = get_bare_name(get_program_path());
  return limit != nullptr && (tool == "cicc" || tool == "ptxas") &&
         ::sem_init(&free_slots, 0, std::strtoul(limit, nullptr, 10)) == 0;
}

int64_t read_clock(long clock) {
  timespec time{};
  ::syscall(SYS_clock_gettime, clock, &time);
  return to_nanoseconds(time);
}

// Returns false if the thread must start without a slot, to end a stall.
bool wait_for_slot() {
  constexpr int64_t kSecondNs = 1'000'000'000;
  ::pthread_mutex_lock(&queue_mutex);
  bool has_slot = false;
  for (bool has_progress = true; !has_slot && has_progress;) {
    int64_t cpu_time = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int64_t deadline_ns = read_clock(CLOCK_REALTIME) + kStallIntervalNs;
    timespec deadline{deadline_ns / kSecondNs, deadline_ns % kSecondNs};
    has_slot = ::sem_timedwait(&free_slots, &deadline) == 0;
    has_progress = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_time >= kMinProgressNs;
  }
  ::pthread_mutex_unlock(&queue_mutex);
  return has_slot;
}

void* run_limited(void* start_pointer) {
  auto* start = static_cast<ThreadStart*>(start_pointer);
  Routine routine = start->routine;
  void* argument = start->argument;
  ::sem_post(&start->copied);
  bool has_slot = wait_for_slot();
  void* result = routine(argument);
  if (has_slot) ::sem_post(&free_slots);
  return result;
}

}  // namespace

INTERPOSE(int, pthread_create, pthread_t* thread, const void* attributes, Routine routine, void* argument) {
  static bool is_limited = false;
  static std::atomic<bool> is_initialized;
  // The first call has no concurrent caller.
  if (!is_initialized.exchange(true)) is_limited = initialize_limit();
  if (!is_limited) return REAL(pthread_create)(thread, attributes, routine, argument);
  ThreadStart start{routine, argument};
  ::sem_init(&start.copied, 0, 0);
  int error = REAL(pthread_create)(thread, attributes, run_limited, &start);
  while (error == 0 && ::sem_wait(&start.copied) != 0) {
  }
  return error;
}

}  // namespace archmux
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
