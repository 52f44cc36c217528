# Puts archmux in front of every compile and link command that has no launcher yet, for the targets defined later:
#   find_package(archmux QUIET)
# or, with no change to the project:
#   cmake -DCMAKE_PROJECT_INCLUDE=PREFIX/share/cmake/archmux/archmux-config.cmake
if(NOT ARCHMUX_EXECUTABLE)
  get_filename_component(ARCHMUX_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/../../../bin/archmux" ABSOLUTE)
  if(NOT EXISTS "${ARCHMUX_EXECUTABLE}")
    message(FATAL_ERROR "${ARCHMUX_EXECUTABLE} is missing. Install archmux, or name its launcher in -DARCHMUX_EXECUTABLE.")
  endif()
endif()
foreach(_archmux_action CUDA_COMPILER HIP_COMPILER C_COMPILER CXX_COMPILER C_LINKER CXX_LINKER)
  if(NOT CMAKE_${_archmux_action}_LAUNCHER)
    set(CMAKE_${_archmux_action}_LAUNCHER "${ARCHMUX_EXECUTABLE}")
  endif()
endforeach()

# CMake has no launcher variable for device linking, and before 4.1 none for any CUDA or HIP linking.
# So archmux is prepended to the link rules.
foreach(_archmux_language CUDA HIP)
  foreach(_archmux_action LINK_EXECUTABLE CREATE_SHARED_LIBRARY CREATE_SHARED_MODULE DEVICE_LINK_EXECUTABLE DEVICE_LINK_LIBRARY)
    set(_archmux_rule CMAKE_${_archmux_language}_${_archmux_action})
    if("${${_archmux_rule}}" MATCHES "^<CMAKE_(CUDA|HIP)_"
       AND (_archmux_action MATCHES "^DEVICE" OR NOT CMAKE_${_archmux_language}_LINKER_LAUNCHER))
      string(PREPEND ${_archmux_rule} "\"${ARCHMUX_EXECUTABLE}\" ")
    endif()
  endforeach()
endforeach()
unset(_archmux_action)
unset(_archmux_language)
unset(_archmux_rule)
