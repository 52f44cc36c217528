archmux_library(archmux_settings
  settings.cc)
target_link_libraries(archmux_settings PUBLIC archmux_process)
