// Analyzes the records of a build's commands to find why it is slow. The results point into the records.
#pragma once

#include <string_view>
#include <vector>

#include "client/ctl/daemon_client.h"
#include "proto/base/strings.h"

namespace archmux {

// For a cached `step`, these return the usage of its last real run, which is what a rebuild would cost.
int64_t get_uncached_cpu_ms(const control::Record::Step& step);
int64_t get_uncached_peak_memory(const control::Record::Step& step);

struct ResourceTotal {
  std::string_view name;
  int64_t cpu_ms = 0;
  int64_t peak_memory = 0;
  int64_t steps = 0;
};

struct StepReference {
  const control::Record* record;
  const control::Record::Step* step;
};

// Architectures with identical PTX, which a single cicc run could produce.
struct DuplicatePtx {
  Strings arches;
  std::vector<std::string_view> sources;
  int64_t saved_cpu_ms = 0;
};

// Each list is sorted by decreasing cost.
struct SlowFindings {
  ResourceTotal all;
  int64_t wall_us = 0;
  std::vector<ResourceTotal> files;
  std::vector<ResourceTotal> arches;
  std::vector<ResourceTotal> kinds;
  std::vector<StepReference> longest_steps;
  std::vector<StepReference> largest_steps;
  std::vector<StepReference> slower_steps;
  // The longest chain of dependent steps, in execution order.
  std::vector<StepReference> critical_path;
  std::vector<DuplicatePtx> duplicate_ptx;
};

SlowFindings analyze_build(const Records& records, size_t limit);
bool has_toolchain_changed(const control::Record::Step& step);

}  // namespace archmux
