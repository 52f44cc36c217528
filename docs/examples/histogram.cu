#include "gpu.h"
#include "signal_stats.h"

__global__ void count_bins(const float* samples, int count, unsigned* counts, int bins, float low,
                           float high) {
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
    int bin = static_cast<int>(floorf((samples[at] - low) / (high - low) * bins));
    if (bin >= 0 && bin < bins) atomicAdd(&counts[bin], 1);
  }
}

std::vector<unsigned> histogram(const std::vector<float>& samples, int bins, float low, float high) {
  GpuArray<float> in(samples);
  GpuArray<unsigned> counts{std::vector<unsigned>(bins)};
  count_bins<<<64, kBlock>>>(in.data(), in.size(), counts.data(), bins, low, high);
  return counts.to_host();
}
