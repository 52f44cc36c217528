#include "client/process/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

namespace archmux {

void enable_huge_page_heap() {
  constexpr size_t kHugePageSize = size_t{2} << 20;
  constexpr int kHeapPadding = 32 << 20;
  static void* filler = nullptr;
  if (filler != nullptr) return;
  for (int option : {M_TOP_PAD, M_MMAP_THRESHOLD}) ::mallopt(option, kHeapPadding);
  ::mallopt(M_TRIM_THRESHOLD, 4 * kHeapPadding);
  // This unused block moves later allocations past the heap's first, partial huge page.
  filler = std::malloc(kHugePageSize);
  ::madvise(static_cast<char*>(::sbrk(0)) - kHeapPadding, kHeapPadding, MADV_HUGEPAGE);
}

}  // namespace archmux
