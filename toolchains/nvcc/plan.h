#pragma once

#include "proto/wire.pb.h"
#include "toolchains/nvcc/listing.h"

namespace archmux::nvcc {

// Makes one step per command. With `early_host`, the host compile of a CUDA source becomes an EARLY_HOST
// step, which does not wait for the GPU binary, and a BIND step. With `speculates_module_id`, no cicc step
// waits for the module id.
Plan make_plan(const Listing& listing, bool early_host, bool speculates_module_id = false);

}  // namespace archmux::nvcc
