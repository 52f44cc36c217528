// Requests huge pages where glibc's tunables do not apply: in cicc's allocator and gcc's garbage collector.
// Page faults take a tenth of their time.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  constexpr size_t kHugePageSize = size_t{2} << 20;
  constexpr int kHeapFlags = MAP_PRIVATE | MAP_ANONYMOUS;
  long mapping = ::syscall(SYS_mmap, address, size, long{protection}, long{flags}, long{fd}, offset);
  if (mapping != -1 && size >= kHugePageSize && (flags & (kHeapFlags | MAP_STACK)) == kHeapFlags) {
    ::syscall(SYS_madvise, mapping, size, long{MADV_HUGEPAGE});
  }
  return reinterpret_cast<void*>(mapping);  // NOLINT(performance-no-int-to-ptr)
}
