#pragma once

#include <vector>

// Each of these throws if there is no usable GPU.

// The mean of each sample and its neighbours up to `radius` away. The radius is 1, 2, 4 or 8.
std::vector<float> smooth(const std::vector<float>& samples, int radius);
// Counts in equal bins from `low` to `high`.
std::vector<unsigned> histogram(const std::vector<float>& samples, int bins, float low, float high);
float percentile(const std::vector<float>& samples, double fraction);
