#include "toolchains/expand.h"

#include "proto/framing.h"
#include "toolchains/clang/plan.h"
#include "toolchains/nvcc/host_flags.h"
#include "toolchains/nvcc/plan.h"

namespace archmux {

OrReason<Plan> expand_listing(const Expand& request) {
  if (request.listing().size() > kMaxListing) return std::unexpected(LISTING_TOO_LARGE);
  auto plan_listing = [&](const auto& listing, auto... options) -> OrReason<Plan> {
    if (!listing) return std::unexpected(listing.error());
    return make_plan(*listing, request.early_host(), options...);
  };
  switch (request.toolchain()) {
    case CLANG:
      return plan_listing(clang::parse_listing(request.listing(), request.scratch()));
    case NVCC: {
      auto listing = nvcc::parse_listing(request.listing(), request.scratch());
      if (listing && request.has_hidden_host_flags()) nvcc::assume_hidden_host_flags(*listing);
      return plan_listing(listing, request.speculates_module_id());
    }
    default:
      return std::unexpected(UNKNOWN_LISTING);
  }
}

}  // namespace archmux
