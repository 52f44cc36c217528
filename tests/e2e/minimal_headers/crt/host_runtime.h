// nvcc's generated host stub includes this header. Forwards to the real one, without the math functions and
// with the launch function that ../cuda_runtime.h declares.
#pragma GCC system_header

#define __COMMON_FUNCTIONS_H__
#define __NV_LEGACY_LAUNCH
#include_next <crt/host_runtime.h>
