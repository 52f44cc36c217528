#include <limits>

#include "gpu.h"
#include "signal_stats.h"

// One pass of a bitonic sort. `count` is a power of two.
__global__ void order_pairs(float* values, int count, int run, int distance) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  int partner = at ^ distance;
  if (at >= count || partner < at) return;
  float low = fminf(values[at], values[partner]);
  float high = fmaxf(values[at], values[partner]);
  bool ascending = (at & run) == 0;
  values[at] = ascending ? low : high;
  values[partner] = ascending ? high : low;
}

float percentile(const std::vector<float>& samples, double fraction) {
  std::vector<float> padded = samples;
  while ((padded.size() & (padded.size() - 1)) != 0) padded.push_back(std::numeric_limits<float>::infinity());
  GpuArray<float> values(padded);
  for (int run = 2; run <= values.size(); run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      order_pairs<<<blocks_for(values.size()), kBlock>>>(values.data(), values.size(), run, distance);
    }
  }
  return values.to_host()[static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1))];
}
