# One program holds every target, since they share all their libraries. A variable picks the target.
add_executable(fuzz targets.cc)
archmux_expose_directory(fuzz PRIVATE)
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE archmux_daemon archmux_launcher)
