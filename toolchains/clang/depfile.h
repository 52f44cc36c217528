// Each of clang's passes overwrites the depfile, so a header that only one of them reads is lost.
#pragma once

#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux::clang {

// Returns `last_depfile` unchanged, plus the files that only `other_depfiles` list. With `phony_targets`,
// each added file also gets an empty rule.
std::string merge_depfiles(std::string_view last_depfile, const Strings& other_depfiles, bool phony_targets);

}  // namespace archmux::clang
