"""The clang commands that the tests run, and sources for them."""

from pathlib import Path

from harness import MINIMAL_HEADERS, TOOLCHAINS, USES_REAL_HEADERS

DEVICE_LIBS = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
ROCM = f"--rocm-path=/usr --rocm-device-lib-path={DEVICE_LIBS}"
AMD = "--offload-arch=gfx906 --offload-arch=gfx90a:xnack+"
NVIDIA = "--offload-arch=sm_80 --offload-arch=sm_86"


def get_cuda_flags(version):
    return f"--cuda-path={TOOLCHAINS}/cuda-{version}/for-clang -Wno-unknown-cuda-version"


HEADER_FLAGS = "" if USES_REAL_HEADERS else f"-nogpuinc -I{MINIMAL_HEADERS} -include clang_runtime.h"
# A REAL_ command always includes the toolkit's headers.
REAL_HIP = f"clang++-19 {ROCM} {AMD}"
HIP = f"{REAL_HIP} {HEADER_FLAGS}"
HIP22 = f"clang++-22 -nogpuinc -nogpulib {AMD}"
HIP23 = f"{TOOLCHAINS}/clang-23/bin/clang++-23 -nogpuinc -nogpulib"
HIPCC = f"hipcc {AMD}"
REAL_CUDA19 = f"clang++-19 {get_cuda_flags('12.9')} {NVIDIA}"
REAL_CUDA22 = f"clang++-22 {get_cuda_flags('13.0')} {NVIDIA}"
CUDA19 = f"{REAL_CUDA19} {HEADER_FLAGS}"
CUDA22 = f"{REAL_CUDA22} {HEADER_FLAGS}"
OPENMP_AMD = f"clang-19 -fopenmp {ROCM} --offload-arch=gfx906,gfx90a"
OPENMP_FOR_NVIDIA = (
    f"clang-19 -fopenmp {get_cuda_flags('12.9')} --libomptarget-nvptx-bc-path=/usr/lib/llvm-19/lib"
)
OPENMP_NVIDIA = f"{OPENMP_FOR_NVIDIA} {NVIDIA}"
OPENMP_HOST = "clang-19 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu"

# All that a kernel needs of HIP's headers, which take a second for each pass to read.
PRELUDE = """
#ifndef __global__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, struct ihipStream_t*);
#endif
"""
BARE_HIP = f"clang++-19 -nogpuinc -nogpulib {AMD}"
KERNEL = PRELUDE + "__global__ void k(float*p){*p=*p*p[1]+p[2];}\n"
REAL_KERNEL = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void k(float*p){p[threadIdx.x]=sqrtf(*p)*p[1]+p[2];}
void run(){k<<<1,1>>>(0);}
"""
# Calls the device's bitcode library, and compiles with HEADER_FLAGS.
LIBRARY_KERNEL = """
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__global__ void k(float*p){*p=coshf(*p)*p[1]+p[2];}
void run(){k<<<1,1>>>(0);}
"""
OPENMP_SUM = """
int printf(const char*, ...);
int main(){
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+:sum) map(tofrom:sum)
  for (int i = 1; i <= 100; i++) sum += i;
  printf("%d\\n", sum);
}
"""
