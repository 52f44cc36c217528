// Normalizes the host sources that nvcc's frontends generate, by removing what an edit to device code
// changes: the device function bodies, which remain inside `#if 0`, and the line numbers after them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace archmux::nvcc {

// Whether the code in `text` can query its own line or column number.
bool uses_line_numbers(std::string_view text);

// The results for two texts are equal only if gcc compiles them to the same code and, with `keep_lines`, the
// same debug info. Diagnostics may differ. Returns nullopt if `text` has a form that the frontends do not
// write.
std::optional<std::string> normalize_host_source(std::string_view text, bool keep_lines);

}  // namespace archmux::nvcc
