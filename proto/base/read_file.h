#pragma once

#include <optional>
#include <string>

namespace archmux {

// Returns nullopt unless `path` is a readable regular file, so a FIFO is never drained.
std::optional<std::string> read_file(const std::string& path);

}  // namespace archmux
