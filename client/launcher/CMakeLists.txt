archmux_library(archmux_launcher
  build.cc
  cache_maintenance.cc
  checkout_sharing.cc
  command_cache.cc
  command_slots.cc
  cpu_reservation.cc
  daemon_connection.cc
  daemon_record.cc
  daemon_session.cc
  jobserver_client.cc
  log.cc
  output_file.cc
  output_publisher.cc
  piped_input.cc
  plain_run.cc
  plan_runner.cc
  plan_state_machine.cc
  request.cc
  slot_lease.cc
  split_result.cc
  verify.cc)
target_link_libraries(archmux_launcher PUBLIC archmux_drivers)

add_executable(archmux main.cc)
target_link_libraries(archmux PRIVATE archmux_launcher Threads::Threads)
set_target_properties(archmux PROPERTIES ARCHMUX_LITE ON)
# Loading shared libraries would take longer than all else that the launcher does.
if(NOT ARCHMUX_SANITIZE)
  target_link_options(archmux PRIVATE -static)
endif()
