// The variables that archmux changes for a compiler's own processes. Each change is recorded in the
// environment, so that it can be undone for a program that it would disturb.
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// The linker defines it as the ELF header of the calling program or library.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace archmux {

// Prefixes of the variables that record an injected value and the original value of another variable.
inline constexpr char kInjectedPrefix[] = "ARCHMUX_INJECTED_";
inline constexpr char kOriginalPrefix[] = "ARCHMUX_ORIGINAL_";

// Whether the program at `path`, or its script interpreter, is for another CPU or C library. Its loader would
// reject the preloaded libraries. This allocates nothing, so it may run after vfork.
inline bool is_foreign_program(const char* path, int interpreter_depth = 0) {
  constexpr int kMaxInterpreterDepth = 4;
  struct {
    ElfW(Ehdr) header;
    // Linkers put the loader's path directly after the program headers.
    char rest[1536];
  } start{};
  long file = ::syscall(SYS_openat, long{AT_FDCWD}, path, long{O_RDONLY | O_CLOEXEC | O_NONBLOCK});
  if (file < 0) return false;
  ::syscall(SYS_pread64, file, &start, sizeof start - 1, 0L);
  ::syscall(SYS_close, file);
  char* text = reinterpret_cast<char*>(&start);
  if (std::memcmp(text, "#!", 2) == 0 && interpreter_depth < kMaxInterpreterDepth) {
    char* interpreter = text + 2 + std::strspn(text + 2, " \t");
    interpreter[std::strcspn(interpreter, " \t\n")] = '\0';
    return is_foreign_program(interpreter, interpreter_depth + 1);
  }
  return std::memcmp(text, ELFMAG, SELFMAG) == 0 &&
         (std::memcmp(text, __ehdr_start.e_ident, EI_VERSION) != 0 ||
          start.header.e_machine != __ehdr_start.e_machine ||
          ::memmem(text, sizeof start, "/ld-musl-", std::strlen("/ld-musl-")) != nullptr);
}

}  // namespace archmux
