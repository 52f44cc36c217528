// Interposes the C library functions that read state other than files: the environment, clocks and the host.
#include <sys/utsname.h>

#include "client/trace/preload/interpose.h"

// Defines a function that records `access` and calls the C library's. It takes up to six arguments that are
// passed in integer registers.
#define INTERPOSE_RECORDED(symbol, access)                                  \
  INTERPOSE(long, symbol, long a, long b, long c, long d, long e, long f) { \
    record_event(access, (access) == Access::kOpaque ? #symbol : "");       \
    return REAL(symbol)(a, b, c, d, e, f);                                  \
  }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
namespace archmux {

// Records a plugin before it is unloaded. dlopen is not interposed, since it searches its caller's RUNPATH.
INTERPOSE(int, dlclose, void* library) {
  record_libraries();
  return REAL(dlclose)(library);
}

INTERPOSE(char*, getenv, const char* name) {
  record_event(Access::kVariable, name);
  return find_variable(name);
}
INTERPOSE_ALIAS(secure_getenv, getenv);
INTERPOSE_ALIAS(__secure_getenv, getenv);

INTERPOSE_RECORDED(getcwd, Access::kWorkingDirectory)
INTERPOSE_RECORDED(get_current_dir_name, Access::kWorkingDirectory)
// Compilers read the clock for many reasons, but convert it only to expand a time macro.
INTERPOSE_RECORDED(localtime, Access::kClock)
INTERPOSE_RECORDED(localtime_r, Access::kClock)
INTERPOSE_RECORDED(gethostname, Access::kHostIdentity)
INTERPOSE_RECORDED(__gethostname_chk, Access::kHostIdentity)
INTERPOSE_RECORDED(chdir, Access::kOpaque)
INTERPOSE_RECORDED(fchdir, Access::kOpaque)
INTERPOSE_RECORDED(connect, Access::kOpaque)
// These read directories or run programs through calls that cannot be interposed.
INTERPOSE_RECORDED(ftw, Access::kOpaque)
INTERPOSE_RECORDED(ftw64, Access::kOpaque)
INTERPOSE_RECORDED(nftw, Access::kOpaque)
INTERPOSE_RECORDED(nftw64, Access::kOpaque)
INTERPOSE_RECORDED(fts_open, Access::kOpaque)
INTERPOSE_RECORDED(fts64_open, Access::kOpaque)
INTERPOSE_RECORDED(wordexp, Access::kOpaque)
INTERPOSE_RECORDED(fexecve, Access::kOpaque)
INTERPOSE_RECORDED(execveat, Access::kOpaque)

INTERPOSE(int, uname, utsname* identity) {
  record_event(Access::kHostIdentity, "");
  return static_cast<int>(::syscall(SYS_uname, identity));
}

INTERPOSE(int, clock_gettime, int clock, timespec* time) {
  record_volatile_input();
  return static_cast<int>(::syscall(SYS_clock_gettime, long{clock}, time));
}
INTERPOSE(int, gettimeofday, void* time, void* zone) {
  record_volatile_input();
  return static_cast<int>(::syscall(SYS_gettimeofday, time, zone));
}
INTERPOSE(time_t, time, time_t* seconds) {
  timespec now{};
  traced_clock_gettime(CLOCK_REALTIME_COARSE, &now);
  if (seconds != nullptr) *seconds = now.tv_sec;
  return now.tv_sec;
}
INTERPOSE(long, getrandom, void* bytes, size_t size, unsigned flags) {
  record_volatile_input();
  return ::syscall(SYS_getrandom, bytes, size, long{flags});
}
INTERPOSE(int, getentropy, void* bytes, size_t size) { return traced_getrandom(bytes, size, 0) < 0 ? -1 : 0; }
INTERPOSE(int, getpid, void) {
  record_volatile_input();
  return static_cast<int>(::syscall(SYS_getpid));
}
INTERPOSE_RECORDED(arc4random, Access::kVolatile)
INTERPOSE_RECORDED(arc4random_buf, Access::kVolatile)
INTERPOSE_RECORDED(arc4random_uniform, Access::kVolatile)
INTERPOSE_RECORDED(timespec_get, Access::kVolatile)

}  // namespace archmux
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
