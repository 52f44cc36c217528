#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace archmux {

// Returns the largest per-user limit with which the users' `sizes` total at most `capacity`, so that only the
// largest users lose entries.
inline int64_t compute_fair_limit(std::vector<int64_t> sizes, int64_t capacity) {
  std::ranges::sort(sizes);
  for (int64_t remaining_users = std::ssize(sizes); int64_t size : sizes) {
    if (size * remaining_users > capacity) return capacity / remaining_users;
    capacity -= size;
    --remaining_users;
  }
  return INT64_MAX;
}

}  // namespace archmux
