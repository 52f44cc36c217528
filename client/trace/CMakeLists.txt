archmux_library(archmux_trace
  conditions.cc
  dependency_collector.cc
  dependency_tracker.cc
  digest.cc
  file_digests.cc
  injection_failure.cc
  loader_search.cc
  trace_analysis.cc
  traced_run.cc
  validation.cc
  volatile_inputs.cc)
target_link_libraries(archmux_trace PUBLIC archmux_process archmux_toolchains)

add_subdirectory(preload)
