// A typical user of Thrust: most of the time goes into parsing headers, once per arch.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

float sortedPrefixTotal(const thrust::host_vector<float>& values) {
  thrust::device_vector<float> onDevice = values;
  thrust::sort(onDevice.begin(), onDevice.end());
  thrust::inclusive_scan(onDevice.begin(), onDevice.end(), onDevice.begin());
  return thrust::reduce(onDevice.begin(), onDevice.end());
}
