#pragma once

#include "proto/names.h"

namespace archmux {

// Parses the listing in `request`, of any toolchain, and returns its plan.
OrReason<Plan> expand_listing(const Expand& request);

}  // namespace archmux
