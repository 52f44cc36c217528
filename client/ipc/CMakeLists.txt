archmux_library(archmux_ipc
  daemon_socket.cc
  remote_client.cc)
target_link_libraries(archmux_ipc PUBLIC archmux_process)
