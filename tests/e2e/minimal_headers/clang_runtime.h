// Replaces the CUDA and HIP headers that clang includes in every source, which take seconds to parse in each
// pass. It declares only what the tests' kernels and their launches need.
#pragma clang system_header

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

#ifdef __HIP__
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, struct ihipStream_t*);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, struct ihipStream_t* = 0);
#define DEVICE_LIBRARY_FUNCTION(name) __ocml_##name##_f32
#else
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, struct CUstream_st*);
extern "C" int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, struct CUstream_st* = 0);
#define DEVICE_LIBRARY_FUNCTION(name) __nv_##name##f
#endif

extern "C" __device__ float DEVICE_LIBRARY_FUNCTION(cosh)(float);
static inline __device__ float coshf(float value) { return DEVICE_LIBRARY_FUNCTION(cosh)(value); }
