archmux_library(archmux_process
  activity_monitor.cc
  capture.cc
  command.cc
  detach.cc
  environment.cc
  file_status.cc
  files.cc
  heap.cc
  output_streams.cc
  paths.cc
  program.cc
  scratch.cc
  signals.cc
  subprocess.cc
  supervisor.cc
  warning.cc)
target_link_libraries(archmux_process PUBLIC archmux_proto)
