#include "client/trace/preload/jobs.h"

#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace {

// A job's thread only forks and waits, so a thread that runs for longer is not a job's.
constexpr time_t kJoinTimeoutSeconds = 10;

std::atomic<bool> has_listed = false;
// Whether a thread other than the main one has started a job, and has not been joined since.
std::atomic<bool> has_unjoined_job = false;
std::atomic<bool> has_join_timed_out = false;

// Guards `next_status` and the job list.
pthread_mutex_t job_mutex = PTHREAD_MUTEX_INITIALIZER;
char* next_status = nullptr;

bool is_main_thread() { return ::syscall(SYS_gettid) == ::getpid(); }

// Records the start of a job. Returns whether it is certain to follow the previous job in every run.
bool record_job_start() {
  bool is_concurrent = has_unjoined_job;
  if (!is_main_thread()) has_unjoined_job = true;
  return !is_concurrent && !has_join_timed_out;
}

// Before glibc 2.34 the thread functions are in libpthread, which the program may not have loaded.
template <typename Function>
Function* find_next_symbol(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

// The helper programs that hipcc starts are not intercepted.
bool is_clang() {
  char path[PATH_MAX] = {};
  return ::readlink("/proc/self/exe", path, sizeof path - 1) > 0 &&
         std::strncmp(std::strrchr(path, '/'), "/clang", 6) == 0;
}

bool append_job(const char* list, const char* program, char* const* argv) {
  // The launcher creates the file. It is not recreated here, because the earlier jobs would be missing.
  FILE* file = std::fopen(list, "r+e");
  if (file == nullptr) return false;
  std::fseek(file, 0, SEEK_END);
  if (!record_job_start()) std::fputs("unordered\n", file);
  // The driver puts a long job's arguments into a file, quoted as here.
  FILE* arguments =
      argv[1] != nullptr && argv[1][0] == '@' && argv[2] == nullptr ? std::fopen(argv[1] + 1, "re") : nullptr;
  for (int index = 0; argv[index] != nullptr && (arguments == nullptr || index == 0); ++index) {
    std::fputs(" \"", file);
    for (const char* cursor = index == 0 ? program : argv[index]; *cursor != '\0'; ++cursor) {
      if (std::strchr("\"\\$", *cursor) != nullptr) std::fputc('\\', file);
      std::fputc(*cursor, file);
    }
    std::fputc('"', file);
  }
  if (arguments != nullptr) {
    std::fputc(' ', file);
    for (int c = 0; (c = std::fgetc(arguments)) != EOF;) std::fputc(c, file);
    std::fclose(arguments);
  }
  std::fputc('\n', file);
  bool is_written = std::ferror(file) == 0;
  return std::fclose(file) == 0 && is_written;
}

[[noreturn]] void exit_with_status(int status) {
  if (status < 0) {
    rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(-status, SIG_DFL);
    std::raise(-status);
  }
  ::_exit(status);
}

}  // namespace

// The driver redirects the output of its other children: the GPU query and the crash reproducer.
extern "C" int posix_spawn(pid_t* child, const char* program, const posix_spawn_file_actions_t* redirections,
                           const posix_spawnattr_t* attributes, char* const* argv, char* const* environment) {
  if (redirections != nullptr || !is_clang()) {
    return ::posix_spawnp(child, program, redirections, attributes, argv, environment);
  }
  const char* list = std::getenv(archmux::kJobListVariable);
  ::pthread_mutex_lock(&job_mutex);
  bool is_listed = list != nullptr && append_job(list, program, argv);
  if (next_status == nullptr) next_status = std::getenv(archmux::kJobStatusesVariable);
  int status = next_status != nullptr ? static_cast<int>(std::strtol(next_status, &next_status, 10)) : 0;
  ::pthread_mutex_unlock(&job_mutex);
  if (list != nullptr && !is_listed) return EIO;
  if (is_listed) has_listed = true;
  *child = ::fork();
  if (*child == 0) exit_with_status(status);
  return *child < 0 ? errno : 0;
}

// Under -parallel-jobs, ROCm's driver runs each job in a thread that it detaches at once, and then picks the
// first job that is ready. Joining the thread instead gives the serial order.
extern "C" int pthread_detach(pthread_t thread) noexcept {
  if (is_main_thread() && !has_join_timed_out && is_clang()) {
    timespec deadline{.tv_sec = std::time(nullptr) + kJoinTimeoutSeconds};
    if (find_next_symbol<int(pthread_t, void**, const timespec*)>("pthread_timedjoin_np")(thread, nullptr,
                                                                                          &deadline) == 0) {
      has_unjoined_job = false;
      return 0;
    }
    has_join_timed_out = true;
  }
  return find_next_symbol<int(pthread_t)>("pthread_detach")(thread);
}

extern "C" int remove(const char* path) noexcept {
  const char* kept_path = std::getenv(archmux::kKeptFileVariable);
  if (has_listed || (kept_path != nullptr && std::strcmp(kept_path, path) == 0) || ::unlink(path) == 0)
    return 0;
  return errno == EISDIR ? ::rmdir(path) : -1;
}
