#pragma once

#include "proto/wire.pb.h"
#include "toolchains/clang/listing.h"

namespace archmux::clang {

// Makes one step per job. With `early_host`, a host compile that embeds a GPU binary becomes an EARLY_HOST
// step, which does not wait for that binary, and a BIND step.
Plan make_plan(const Listing& listing, bool early_host);

}  // namespace archmux::clang
