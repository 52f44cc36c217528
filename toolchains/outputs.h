// Which output files a cached compiler command may have.
#pragma once

#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// Whether a compiler run with `arguments`, response files expanded, may write `path`: a named output, or a
// file that is named after an output or a source and lies beside an output or in the working directory.
// A result from a shared cache is untrusted, so each of its paths must pass this check.
bool may_write_output(const Strings& arguments, const std::string& path);

// False if `contents` are a precompiled header or module of clang, which records its sources' timestamps.
bool is_cacheable_output(std::string_view contents);

// Returns `text`, which a plain compiler with the id `process` wrote, with the temporary names of a split
// compile.
std::string normalize_temp_names(std::string_view text, int process);

}  // namespace archmux
