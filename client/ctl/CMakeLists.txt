find_package(nlohmann_json REQUIRED)

add_executable(archmuxctl
  cache_report.cc
  daemon_client.cc
  daemon_reports.cc
  doctor.cc
  main.cc
  plan_report.cc
  slow_findings.cc
  slow_report.cc
  trace_report.cc
  why_report.cc)
archmux_expose_directory(archmuxctl PRIVATE)
target_link_libraries(archmuxctl PRIVATE archmux_launcher archmux_control CLI11::CLI11 fmt::fmt
                                         nlohmann_json::nlohmann_json)
