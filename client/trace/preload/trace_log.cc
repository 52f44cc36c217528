#include "client/trace/preload/trace_log.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "client/trace/preload/trace_contents.h"

namespace archmux {
namespace {

constexpr int kMaxSleepCount = 25;

TraceHeader* log_header = nullptr;
bool has_tried_attach = false;
int32_t process_id = 0;
long initial_session = -1;
char program_path[PATH_MAX];
std::atomic<bool> has_recorded_volatile_input;

// Returns the mapped log, or null if a wrapper has closed or reused its descriptor: the run is then untraced.
TraceHeader* attach_log() {
  if (has_tried_attach || environ == nullptr) return log_header;
  has_tried_attach = true;
  ErrnoGuard guard;
  const char* number = find_variable(kTraceVariable);
  long descriptor = 0;
  for (; number != nullptr && *number != '\0'; ++number) descriptor = 10 * descriptor + (*number - '0');
  uint64_t start[2] = {};
  if (number == nullptr || ::syscall(SYS_pread64, descriptor, start, sizeof start, 0L) < 0 ||
      start[0] != kTraceMagic)
    return nullptr;
  long mapping =
      ::syscall(SYS_mmap, 0L, start[1], long{PROT_READ | PROT_WRITE}, long{MAP_SHARED}, descriptor, 0L);
  process_id = static_cast<int32_t>(::syscall(SYS_getpid));
  if (mapping != -1)
    log_header = reinterpret_cast<TraceHeader*>(mapping);  // NOLINT(performance-no-int-to-ptr)
  return log_header;
}

// Records the RPATH and RUNPATH of a loaded object.
void record_run_paths(const dl_phdr_info& object) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  const ElfW(Dyn)* entries = nullptr;
  for (int index = 0; index < object.dlpi_phnum; ++index) {
    if (object.dlpi_phdr[index].p_type == PT_DYNAMIC)
      entries = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + object.dlpi_phdr[index].p_vaddr);
  }
  if (entries == nullptr) return;
  ElfW(Addr) strings = 0;
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
  }
  // The loader leaves a read-only dynamic section unrelocated.
  if (strings < object.dlpi_addr) strings += object.dlpi_addr;
  for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
      record_event(Access::kLibraryPath, reinterpret_cast<const char*>(strings + entry->d_un.d_val));
  }
  // NOLINTEND(performance-no-int-to-ptr)
}

[[gnu::constructor]] void record_start(int argc, char** argv) {
  ErrnoGuard guard;
  initial_session = ::getsid(0);
  if (attach_log() == nullptr) return;
  if (::syscall(SYS_readlinkat, long{AT_FDCWD}, "/proc/self/exe", program_path, sizeof program_path - 1) <= 0)
    return;
  record_event(Access::kStarted,
               reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));  // NOLINT(performance-no-int-to-ptr)
  record_event(Access::kProgram, program_path, get_file_state(AT_FDCWD, "/proc/self/exe").fingerprint());
  for (int index = 1; index < argc; ++index) record_event(Access::kArgument, argv[index]);
  record_libraries();
}

// Records the libraries that were loaded with dlopen.
[[gnu::destructor]] void record_end() { record_libraries(); }

}  // namespace

void record_event(Access access, const char* text, uint64_t fingerprint) {
  if (attach_log() == nullptr || text == nullptr || log_header->is_closed) return;
  TraceRecord entry{fingerprint, process_id, static_cast<uint32_t>(std::strlen(text)), access};
  uint64_t offset = log_header->used.fetch_add(entry.size());
  if (offset + entry.size() > log_header->size) return;
  char* destination = reinterpret_cast<char*>(log_header) + offset;
  std::memcpy(destination + sizeof entry, text, entry.length);
  std::memcpy(destination, &entry, sizeof entry);
}

void record_volatile_input() {
  // Before `record_start`, only libraries initialize themselves.
  if (*program_path != '\0' && !has_recorded_volatile_input.exchange(true))
    record_event(Access::kVolatile, "");
}

void record_read(const char* path, int descriptor) {
  if (attach_log() == nullptr || log_header->is_closed) return;
  ErrnoGuard guard;
  has_recorded_volatile_input = false;
  StatData state = get_file_state(descriptor, "");
  bool may_wait = state.changed.tv_nsec != 0 && state.size != 0 && is_public_path(path);
  for (int sleep_count = 0; may_wait && sleep_count < kMaxSleepCount && state.is_fresh(); ++sleep_count) {
    timespec interval{.tv_nsec = 1'000'000};
    ::nanosleep(&interval, nullptr);
    state = get_file_state(descriptor, "");
  }
  // Any write to an empty file changes its size.
  record_event(Access::kRead, path,
               state.size != 0 && state.is_fresh() ? kNoFingerprint : state.fingerprint());
  record_unproven_contents(path, descriptor, state);
}

void record_libraries() {
  // A forked child has loaded nothing, and may have inherited the loader's lock.
  if (attach_log() == nullptr || process_id != ::syscall(SYS_getpid)) return;
  ErrnoGuard guard;
  record_event(Access::kLibraryPath, find_variable("LD_LIBRARY_PATH"));
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void*) {
        if (std::strchr(library->dlpi_name, '/') != nullptr)
          record_event(Access::kLibrary, library->dlpi_name,
                       get_file_state(AT_FDCWD, library->dlpi_name).fingerprint());
        record_run_paths(*library);
        return 0;
      },
      nullptr);
}

void record_listing(const char* path) {
  ErrnoGuard guard;
  StatData state = get_file_state(AT_FDCWD, path);
  record_event(Access::kListed, path, state.inode != 0 ? state.fingerprint() : kNoFingerprint);
}

bool is_public_path(const char* path) {
  if (attach_log() == nullptr || log_header->is_closed) return false;
  const char* prefix = log_header->private_prefix;
  size_t length = std::strlen(prefix);
  bool covers_subdirectories = length == 0 || prefix[length - 1] == '/';
  return std::strncmp(path, prefix, length) != 0 ||
         (!covers_subdirectories && std::strchr(path + length, '/') != nullptr);
}

bool is_detached() {
  return (initial_session >= 0 && initial_session != ::getsid(0)) ||
         (attach_log() != nullptr && log_header->is_closed);
}

const char* get_program_path() { return program_path; }

StatData get_file_state(long directory, const char* path) {
  struct stat info{};
  ::syscall(SYS_newfstatat, directory, path, &info, long{AT_EMPTY_PATH});
  return StatData::from_stat(info);
}

char* find_variable(const char* name) {
  size_t length = std::strlen(name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

}  // namespace archmux
