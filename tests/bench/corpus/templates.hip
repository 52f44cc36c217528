// The same kernel library, for HIP.
#include <hip/hip_runtime.h>

#define cudaMalloc (void)hipMalloc
#define cudaFree (void)hipFree
#define cudaMemcpy (void)hipMemcpy
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost

#include "templates.cu"
