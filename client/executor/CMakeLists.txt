archmux_library(archmux_executor
  caching_executor.cc
  executor.cc
  job_cache.cc
  local_executor.cc
  memory_tuning.cc
  remote_action.cc
  remote_executor.cc
  two_stage_executor.cc)
target_link_libraries(archmux_executor PUBLIC archmux_cache)
