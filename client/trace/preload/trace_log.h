// Writes the trace, also in allocators' initialization and after vfork: it preserves errno and uses no heap.
#pragma once

#include <cerrno>

#include "client/trace/preload/trace.h"
#include "proto/base/stat_fingerprint.h"

namespace archmux {

struct ErrnoGuard {
  int value = errno;
  ~ErrnoGuard() { errno = value; }
};

void record_event(Access access, const char* text, uint64_t fingerprint = 0);
// Records kVolatile, unless it has been recorded since this process last opened a file for reading.
void record_volatile_input();
// Call after `path` has been opened for reading as `descriptor`.
void record_read(const char* path, int descriptor);
// Call before the directory `path` is listed.
void record_listing(const char* path);
// Records every library that is currently loaded.
void record_libraries();
// Like getenv, but records no event.
char* find_variable(const char* name);

// Whether `path` is a file that other processes may write, in a run whose result may be cached.
bool is_public_path(const char* path);
// Whether this process has left the compile: it has a new session, or the traced tool has ended.
bool is_detached();
// Returns the path of this process's executable, or an empty string if it is unknown.
const char* get_program_path();
// All fields are zero if the file is missing. With an empty `path`, `directory` is the file itself.
StatData get_file_state(long directory, const char* path);

}  // namespace archmux
