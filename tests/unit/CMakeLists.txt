find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_executable(unit_tests cache_test.cc clang_test.cc daemon_test.cc diagnostics_test.cc gnu_options_test.cc nvcc_test.cc scheduler_test.cc
               executor_test.cc names_test.cc nvcc_job_test.cc plan_runner_test.cc plan_state_machine_test.cc scratch_test.cc source_scan_test.cc strings_test.cc diagnostic_merger_test.cc
               toolchain_detection_test.cc)
archmux_expose_directory(unit_tests PRIVATE)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE archmux_daemon archmux_launcher GTest::gmock GTest::gtest_main rapidcheck)
