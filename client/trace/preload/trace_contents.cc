#include "client/trace/preload/trace_contents.h"

#define XXH_INLINE_ALL
#define XXH_NO_STDLIB
#include <fcntl.h>
#include <sys/mman.h>
#include <xxhash.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <optional>

#include "client/trace/preload/trace_log.h"
#include "toolchains/tool_names.h"

namespace archmux {
namespace {

// The cache stores no larger output.
constexpr int64_t kMaxOutputSize = int64_t{1} << 30;
// Larger inputs are a linker's, which may open each many times.
constexpr int64_t kMaxInputSize = int64_t{64} << 20;

struct PrivateOutput {
  // Zero until the other fields are set.
  std::atomic<long> process;
  long real_file;
  long private_file;
  struct stat real_status;
  // The descriptor of the tool's first open, or -1 once that is closed.
  int first_descriptor;
  // BFD closes and reopens its output when it has too many open files, so later closes publish nothing.
  bool is_reopened;
  char path[PATH_MAX];
};

PrivateOutput private_outputs[32];
std::atomic<size_t> private_output_count;

long open_file(const char* path, long flags) {
  return ::syscall(SYS_openat, long{AT_FDCWD}, path, flags | O_CLOEXEC, long{S_IRUSR | S_IWUSR});
}

// Returns whether `path` (not followed), or `directory` if `path` is empty, is a regular file.
bool stat_regular_file(long directory, const char* path, struct stat& info) {
  return ::syscall(SYS_newfstatat, directory, path, &info, long{AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW}) == 0 &&
         S_ISREG(info.st_mode);
}

// Returns the checksum of the first `size` bytes of `source`, and writes them to `copy` unless that is -1.
std::optional<uint64_t> compute_checksum(long source, int64_t size, long copy = -1) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  char buffer[32768];
  for (long offset = 0, count = 0; offset < size; offset += count) {
    count = ::syscall(SYS_pread64, source, buffer, sizeof buffer, offset);
    if (count <= 0 || (copy >= 0 && ::syscall(SYS_pwrite64, copy, buffer, count, offset) != count))
      return std::nullopt;
    XXH3_128bits_update(&state, buffer, count);
  }
  return XXH3_128bits_digest(&state).low64;
}

// Records nothing unless `descriptor` is a readable regular file of at most `max_size` bytes.
void record_checksum(Access access, const char* path, long descriptor, int64_t max_size) {
  struct stat info{};
  if (!stat_regular_file(descriptor, "", info) || info.st_size > max_size) return;
  if (auto checksum = compute_checksum(descriptor, info.st_size)) record_event(access, path, *checksum);
}

// Records the checksum of the file at `source` under the name `path`.
void record_path_checksum(Access access, const char* path, const char* source, int64_t max_size) {
  struct stat info{};
  // Opening a FIFO or a device has effects.
  long file = stat_regular_file(AT_FDCWD, source, info) ? open_file(source, O_RDONLY) : -1;
  if (file < 0) return;
  record_checksum(access, path, file, max_size);
  ::syscall(SYS_close, file);
}

// Creates an unnamed file in the directory of `path`, or a memfd without O_TMPFILE. Returns -1 on failure.
long create_private_file(const char* path) {
  const char* slash = std::strrchr(path, '/');
  char directory[PATH_MAX];
  std::snprintf(directory, sizeof directory, "%.*s.",
                slash != nullptr ? static_cast<int>(slash - path + 1) : 0, path);
  long file = open_file(directory, O_RDWR | O_TMPFILE);
  return file >= 0 ? file : ::syscall(SYS_memfd_create, "archmux-output", long{MFD_CLOEXEC});
}

// Makes `descriptor` a new open of `output.private_file`, with the same access mode.
bool redirect_descriptor(const PrivateOutput& output, int descriptor, bool is_truncated) {
  char path[32];
  std::snprintf(path, sizeof path, "/proc/self/fd/%ld", output.private_file);
  long flags = ::syscall(SYS_fcntl, long{descriptor}, long{F_GETFL}) & (O_ACCMODE | O_APPEND);
  long file = open_file(path, flags | (is_truncated ? O_TRUNC : 0));
  if (file < 0) return false;
  bool closes_on_exec = (::syscall(SYS_fcntl, long{descriptor}, long{F_GETFD}) & FD_CLOEXEC) != 0;
  ::syscall(SYS_dup3, file, long{descriptor}, long{closes_on_exec ? O_CLOEXEC : 0});
  ::syscall(SYS_close, file);
  return true;
}

// A forked child does not own its parent's outputs.
bool is_own_output(const PrivateOutput& output) {
  return output.process != 0 && output.process == ::syscall(SYS_getpid);
}

void publish_file(const PrivateOutput& output) {
  ErrnoGuard guard;
  struct stat info{};
  stat_regular_file(output.private_file, "", info);
  if ((info.st_mode & ALLPERMS) != ((output.real_status.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR))
    ::syscall(SYS_fchmod, output.real_file, long{info.st_mode & ALLPERMS});
  auto checksum = compute_checksum(output.private_file, info.st_size, output.real_file);
  // NFS reports a failed write when any descriptor of the file is closed.
  bool is_written = checksum && ::syscall(SYS_ftruncate, output.real_file, info.st_size) == 0 &&
                    ::syscall(SYS_close, ::syscall(SYS_dup, output.real_file)) == 0;
  is_written ? record_event(Access::kWritten, output.path, *checksum)
             : record_event(Access::kWriteFailed, "");
}

}  // namespace

void record_unproven_contents(const char* path, int descriptor, const StatData& state) {
  // Only tmpfs has seals, and there a write through mmap never updates a time.
  if (is_public_path(path) &&
      (state.may_be_dirty() || ::syscall(SYS_fcntl, long{descriptor}, long{F_GET_SEALS}) >= 0))
    record_checksum(Access::kChecksum, path, descriptor, kMaxInputSize);
}

void record_replaced_contents(const char* path) {
  ErrnoGuard guard;
  if (is_public_path(path) && get_file_state(AT_FDCWD, path).may_be_dirty())
    record_path_checksum(Access::kChecksum, path, path, kMaxInputSize);
}

void record_renamed_contents(const char* source, const char* target) {
  ErrnoGuard guard;
  publish_all_outputs();
  if (is_public_path(target) && writes_compiler_outputs(get_program_path()))
    record_path_checksum(Access::kWritten, target, source, kMaxOutputSize);
}

void make_output_private(const char* path, int descriptor, bool is_truncated) {
  ErrnoGuard guard;
  struct stat info{};
  // A script may use the file as a lock, or hand the descriptor to its children.
  if (!is_public_path(path) || !writes_compiler_outputs(get_program_path()) ||
      !stat_regular_file(descriptor, "", info))
    return;
  for (PrivateOutput& output : private_outputs) {
    if (!is_own_output(output) || output.real_status.st_dev != info.st_dev ||
        output.real_status.st_ino != info.st_ino)
      continue;
    output.is_reopened = true;
    if (!redirect_descriptor(output, descriptor, is_truncated)) record_event(Access::kWriteFailed, "");
    return;
  }
  size_t index = is_truncated ? private_output_count++ : SIZE_MAX;
  if (index >= std::size(private_outputs)) return;
  PrivateOutput& output = private_outputs[index];
  output.real_file = ::syscall(SYS_fcntl, long{descriptor}, long{F_DUPFD_CLOEXEC}, long{STDERR_FILENO + 1});
  output.private_file = create_private_file(path);
  output.real_status = info;
  output.first_descriptor = descriptor;
  std::snprintf(output.path, sizeof output.path, "%s", path);
  ::syscall(SYS_fchmod, output.private_file, long{(info.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR});
  // Otherwise the tool writes the real file, and no checksum is recorded.
  if (output.real_file >= 0 && output.private_file >= 0 && redirect_descriptor(output, descriptor, true))
    output.process = ::syscall(SYS_getpid);
}

void publish_output(int descriptor) {
  for (PrivateOutput& output : private_outputs) {
    if (output.first_descriptor != descriptor || !is_own_output(output)) continue;
    output.first_descriptor = -1;
    publish_file(output);
  }
}

void publish_all_outputs() {
  for (const PrivateOutput& output : private_outputs) {
    if (is_own_output(output) && (output.first_descriptor >= 0 || output.is_reopened)) publish_file(output);
  }
}

}  // namespace archmux
