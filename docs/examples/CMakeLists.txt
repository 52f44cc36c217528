# Signal statistics on the GPU, built for four architectures. Nothing here knows of archmux.
cmake_minimum_required(VERSION 3.25)
set(GPU_LANGUAGE CUDA CACHE STRING "CUDA or HIP")
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 89-real 90 CACHE STRING "NVIDIA architectures")
set(CMAKE_HIP_ARCHITECTURES gfx906 gfx908 gfx90a gfx1030 CACHE STRING "AMD architectures")
project(signal_stats LANGUAGES CXX ${GPU_LANGUAGE})

set(kernels filter.cu histogram.cu percentile.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE ${GPU_LANGUAGE})
add_library(signal STATIC ${kernels})

add_executable(signal_stats main.cc)
target_link_libraries(signal_stats PRIVATE signal)
