find_package(Boost 1.81 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

foreach(file index.html dashboard.css dashboard.js)
  file(READ dashboard/${file} ${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dashboard/${file})
endforeach()
configure_file(dashboard_files.h.in ${PROJECT_BINARY_DIR}/generated/daemon/dashboard_files.h @ONLY)

archmux_library(archmux_daemon
  broker/broker.cc
  broker/broker_monitoring.cc
  broker/broker_status.cc
  broker/broker_steps.cc
  broker/host_monitor.cc
  broker/request.cc
  broker/scheduled_plan.cc
  storage/counters.cc
  storage/database.cc
  storage/history.cc
  storage/journal.cc
  storage/state_directory.cc
  telemetry/metrics.cc
  telemetry/recorder.cc
  telemetry/timeline.cc)
target_link_libraries(archmux_daemon PUBLIC archmux_toolchains archmux_scheduler archmux_control spdlog::spdlog
                                            Boost::headers
                                     PRIVATE nlohmann_json::nlohmann_json SQLite::SQLite3 PkgConfig::PROMETHEUS)

add_executable(archmuxd
  config.cc
  main.cc
  rpc/connection_server.cc
  rpc/control_server.cc
  rpc/http_server.cc
  rpc/socket_file.cc
  server.cc)
target_link_libraries(archmuxd PRIVATE archmux_daemon CLI11::CLI11 PkgConfig::SYSTEMD Threads::Threads
                                       tomlplusplus::tomlplusplus)
