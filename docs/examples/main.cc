#include <cmath>
#include <cstdio>
#include <exception>

#include "signal_stats.h"

int main() try {
  std::vector<float> wave(1 << 20);
  for (size_t at = 0; at < wave.size(); ++at) wave[at] = std::sin(static_cast<float>(at) / 50);
  std::vector<float> smoothed = smooth(wave, 4);
  std::printf("90th percentile: %.3f\n", percentile(smoothed, 0.9));
  for (unsigned count : histogram(smoothed, 8, -1, 1)) std::printf("%u\n", count);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "signal_stats: %s\n", error.what());
  return 1;
}
