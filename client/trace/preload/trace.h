// The format of the log in which archmux-trace.so, preloaded into a tool and its descendants, records their
// accesses. It is shared memory, so a record needs no system call and a full disk cannot affect the tool.
#pragma once

#include <atomic>
#include <cstdint>

namespace archmux {

// Holds the number of the log's descriptor.
inline constexpr const char* kTraceVariable = "ARCHMUX_TRACE";
// Holds the number of worker threads that may run at once: see thread_limit.cc.
inline constexpr const char* kThreadLimitVariable = "ARCHMUX_THREAD_LIMIT";
inline constexpr uint64_t kTraceMagic = 0x3265636172747861;

struct TraceHeader {
  uint64_t magic;
  uint64_t size;
  // Exceeds `size` if records were lost.
  std::atomic<uint64_t> used;
  // Set when the tool has ended. A process that outlives it records nothing more.
  std::atomic<bool> is_closed;
  // The path prefix of the tools' private files, which are not checksummed: a directory with its final slash,
  // or the start of a file name. If it is empty, all files are private.
  char private_prefix[1024];
};

enum class Access : uint32_t {
  kUnfinished,
  // The text is a path.
  kMissing,
  kFound,
  kRead,
  kListed,
  kResolved,
  kCreated,
  kUpdated,
  kRemoved,
  kExecuting,
  kNotExecuted,
  kStarted,  // The path by which this process was run.
  kProgram,  // Its ELF executable: the interpreter, for a script.
  kLibrary,
  // `fingerprint` is the low half of the contents' XXH3-128: as the tool read them (kChecksum), or as it
  // wrote them while no other process could access the file (kWritten).
  kChecksum,
  kWritten,
  // The text is a variable's name or an argument.
  kVariable,
  kArgument,
  // Directories where the loader searches, with $ORIGIN unexpanded. It follows the object that names them.
  kLibraryPath,
  kWorkingDirectory,  // Read the working directory.
  kClock,             // Converted a time to a date.
  kVolatile,          // Read a clock, a random number or its process id.
  kHostIdentity,
  kOpaque,  // An operation whose effect the log cannot represent.
  kWriteFailed,
};

// Followed by its text, which is padded to the record's alignment.
struct TraceRecord {
  uint64_t fingerprint;
  int32_t process;
  uint32_t length;
  Access access;

  uint64_t size() const { return (sizeof *this + length + alignof(TraceRecord) - 1) & -alignof(TraceRecord); }
};

}  // namespace archmux
