#include "gpu.h"
#include "signal_stats.h"

template <int Radius>
__global__ void box_filter(const float* in, float* out, int count) {
  __shared__ float tile[kBlock + 2 * Radius];
  int first = static_cast<int>(blockIdx.x) * kBlock;
  for (int at = threadIdx.x; at < kBlock + 2 * Radius; at += kBlock) {
    tile[at] = in[min(max(first + at - Radius, 0), count - 1)];
  }
  __syncthreads();
  float sum = 0;
  for (int tap = 0; tap <= 2 * Radius; ++tap) sum += tile[threadIdx.x + tap];
  if (first + threadIdx.x < count) out[first + threadIdx.x] = sum / (2 * Radius + 1);
}

std::vector<float> smooth(const std::vector<float>& samples, int radius) {
  auto* kernel = radius == 1   ? box_filter<1>
                 : radius == 2 ? box_filter<2>
                 : radius == 4 ? box_filter<4>
                 : radius == 8 ? box_filter<8>
                               : throw std::invalid_argument("the radius must be 1, 2, 4 or 8");
  GpuArray<float> in(samples);
  GpuArray<float> out(samples);
  kernel<<<blocks_for(in.size()), kBlock>>>(in.data(), out.data(), in.size());
  return out.to_host();
}
