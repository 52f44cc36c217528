#pragma once

#include <memory>

#include "client/cache/cache.h"

namespace archmux {

// Opens the cache as a compile would. Throws an error that names the cause if it is disabled or unusable.
std::unique_ptr<cache::Cache> open_cache_or_throw(const Settings& settings, const Environment& environment);

struct CacheActions {
  bool trim = false;
  bool clear = false;
  bool zero = false;
};

// Performs `actions`, and prints the cache's size and hit rates. Needs no daemon.
void print_cache(const CacheActions& actions, bool json);

}  // namespace archmux
