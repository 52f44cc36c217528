# For `cmake -C`: makes CMake's HIP language use Debian 12's clang 19 and ROCm packages.
# CMake 3.25 looks for the HIP package under ROOT/lib/cmake only, so this script creates such a root.
file(GLOB package_directory /usr/lib/*/cmake/hip-lang)
file(GLOB device_libraries /usr/lib/*/amdgcn/bitcode)
file(WRITE ${CMAKE_BINARY_DIR}/rocm/lib/cmake/hip-lang/hip-lang-config.cmake
     "list(APPEND CMAKE_PREFIX_PATH ${package_directory}/..)
      include(${package_directory}/hip-lang-config.cmake)
      # These targets would add -isystem /usr/include, which breaks #include_next.
      set_property(TARGET hip-lang::amdhip64 hip-lang::device PROPERTY INTERFACE_INCLUDE_DIRECTORIES)")
set(CMAKE_HIP_COMPILER_ROCM_ROOT ${CMAKE_BINARY_DIR}/rocm CACHE PATH "")
set(CMAKE_HIP_COMPILER clang++-19 CACHE STRING "")
set(CMAKE_HIP_FLAGS "--rocm-path=/usr --rocm-device-lib-path=${device_libraries}" CACHE STRING "")
