// Replaces the header that nvcc includes in every source. Parsing the real one, with libstdc++ and the math
// functions, takes most of the time of a small compile. This one declares only what a kernel and its launch
// need.
#pragma GCC system_header

#ifdef ARCHMUX_MINIMAL_CUDA_RUNTIME_H
// The source includes this header explicitly, as CMake's compiler check does.
#include <cuda_runtime_api.h>
#else
#define ARCHMUX_MINIMAL_CUDA_RUNTIME_H
#include <builtin_types.h>
#include <device_launch_parameters.h>

// The generated host code calls these.
extern "C" void exit(int) noexcept __attribute__((noreturn));
extern "C" __host__ __device__ unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, cudaStream_t = 0);
extern "C" cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);
#endif
