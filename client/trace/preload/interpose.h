// Macros by which archmux-trace.so interposes C library functions. Wrappers of a single system call make that
// call directly, since dlsym may allocate and allocators call them.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/trace/preload/trace_log.h"

// Defines `symbol` as traced_`symbol`, so that the headers' declarations and redirections do not apply.
#define INTERPOSE(Result, symbol, ...)                                             \
  [[gnu::visibility("default")]] Result traced_##symbol(__VA_ARGS__) asm(#symbol); \
  Result traced_##symbol(__VA_ARGS__)
#define INTERPOSE_ALIAS(other, symbol) \
  [[gnu::visibility("default"), gnu::alias(#symbol)]] decltype(traced_##symbol) traced_##other asm(#other)
#define REAL(symbol) (find_real_function<&traced_##symbol>(#symbol))

namespace archmux {

using Path = const char*;

template <auto Interposer>
auto find_real_function(const char* symbol) {
  static void* function = nullptr;
  if (function == nullptr) function = ::dlsym(RTLD_NEXT, symbol);
  return reinterpret_cast<decltype(Interposer)>(function);
}

inline void record_at(int directory, Access access, Path path, uint64_t fingerprint = kNoFingerprint) {
  if (path == nullptr || *path == '\0') return;
  record_event(directory == AT_FDCWD || *path == '/' ? access : Access::kOpaque, path, fingerprint);
}

template <typename Result>
Result record_lookup(int directory, Path path, Result result, bool succeeded) {
  record_at(directory, succeeded || (errno != ENOENT && errno != ENOTDIR) ? Access::kFound : Access::kMissing,
            path, succeeded ? kExistsFingerprint : kNoFingerprint);
  return result;
}

inline int record_lookup(int directory, Path path, long result) {
  return record_lookup(directory, path, static_cast<int>(result), result >= 0);
}

}  // namespace archmux
