// Checksums the bytes that a tool read and wrote, where stat data cannot identify them. Two builds may write
// one path at once, so a compiler writes a private file, which is checksummed as it is copied there.
#pragma once

#include "proto/base/stat_fingerprint.h"

namespace archmux {

// Records the checksum of the file that is open as `descriptor`, if it could change with `state` unchanged.
void record_unproven_contents(const char* path, int descriptor, const StatData& state);
// Call before `path` is truncated. An earlier tool of this run may have written it, and this one read it.
void record_replaced_contents(const char* path);
// Call before the complete file `source` is renamed to `target`.
void record_renamed_contents(const char* source, const char* target);

// Redirects `descriptor`, which a compiler's tool has just opened for writing `path`, to a private file. That
// happens if the open has truncated the file, or if this process has redirected the file before.
void make_output_private(const char* path, int descriptor, bool is_truncated);
// Call before `descriptor` is closed. Copies its private file, if it has one, into the real file.
void publish_output(int descriptor);
// Copies each private file that may have changed since it was last published.
void publish_all_outputs();

}  // namespace archmux
