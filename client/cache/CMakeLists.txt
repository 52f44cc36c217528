archmux_library(archmux_cache
  cache.cc
  entry.cc
  in_flight_lock.cc
  local_storage.cc
  remote_storage.cc
  result_codec.cc
  statistics.cc
  storage.cc
  storage_layout.cc)
# By name, so that the launcher's -static picks the archive.
target_link_libraries(archmux_cache PUBLIC archmux_ipc archmux_settings archmux_trace PRIVATE zstd Threads::Threads)
