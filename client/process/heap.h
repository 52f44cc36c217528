#pragma once

namespace archmux {

// Puts the heap's next 32 MiB on huge pages. For a short-lived program, the page faults of a few large
// buffers take a fifth of its time.
void enable_huge_page_heap();

}  // namespace archmux
