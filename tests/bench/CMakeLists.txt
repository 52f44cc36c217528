find_package(benchmark REQUIRED)

add_executable(bench_decisions decisions.cc)
target_link_libraries(bench_decisions PRIVATE archmux_scheduler benchmark::benchmark_main)

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE archmux_scheduler CLI11::CLI11 fmt::fmt)

add_executable(fill_history fill_history.cc)
target_link_libraries(fill_history PRIVATE archmux_launcher)
